"""Design variables. Inside the package a design is a row of codes: the value itself for a number, and the
position in the list for a category."""

import keyword
import math
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.errors import InputError
from sciml_opt.problem.schema import Table, validate

MAX_CATEGORIES = 100
Value = float | int | str | bool


@dataclass(frozen=True)
class Variable:
    """The search runs from `lower` to `upper`: over values, or over positions where `values` lists them."""

    name: str
    lower: float
    upper: float
    integer: bool = False
    values: tuple[Value, ...] = ()

    @property
    def categorical(self) -> bool:
        return bool(self.values) and isinstance(self.values[0], str)

    @property
    def fixed(self) -> bool:
        return self.lower == self.upper

    @property
    def count(self) -> float:
        """How many values it can take."""
        return self.upper - self.lower + 1 if self.integer or self.fixed else math.inf

    def codes(self, searched: Array) -> Array:
        if self.values and not self.categorical:
            return np.array(self.values, dtype=float)[searched.astype(int)]
        return searched

    def searched(self, codes: Array) -> Array:
        if self.values and not self.categorical:
            return np.searchsorted(np.array(self.values, dtype=float), codes).astype(float)
        return codes

    def value(self, code: float) -> Value:
        """What the model and the results see."""
        if self.values:
            return self.values[int(self.searched(np.array(code)))]
        return int(code) if self.integer else float(code)

    def code(self, value: Value) -> float:
        return float(self.values.index(value) if self.categorical else value)


class VariableTable(Table):
    bounds: list[float] | None = None
    integer: bool = False
    values: list[Any] | None = None


def check_name(name: object) -> str:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise InputError(
            f"variables: {name!r} cannot be a name. It becomes an argument of the model, so use letters, "
            "digits and underscores, and no Python keyword."
        )
    if name != (read := unicodedata.normalize("NFKC", name)):
        raise InputError(f"variables: Python reads the name {name!r} as {read!r}, so write it that way.")
    return name


def parse_variable(name: str, given: Any) -> Variable:
    key = f"variables.{check_name(name)}"
    if not isinstance(given, Mapping):
        raise InputError(
            f"{key} should be a table such as {{ bounds = [0, 1] }} or {{ values = [3, 5, 8] }}."
        )
    table = validate(VariableTable, given, key)
    if table.values is not None and table.bounds is None:
        return _listed(name, table.values, table.integer)
    if table.bounds is None or table.values is not None:
        raise InputError(f"{key} needs either bounds or values, and not both.")
    lower, upper = check_range(table.bounds, f"{key}.bounds")
    if table.integer and not (lower.is_integer() and upper.is_integer() and max(-lower, upper) < 2**52):
        raise InputError(f"{key}.bounds must be whole numbers below 2^52, since integer = true.")
    return Variable(name, lower, upper, table.integer)


def check_range(pair: list[float], key: str) -> tuple[float, float]:
    if len(pair) != 2 or not 0 <= pair[1] - pair[0] < math.inf:
        raise InputError(f"{key} must be two finite numbers, the lower one first, not {pair}.")
    return float(pair[0]), float(pair[1])


def _listed(name: str, values: list[Any], integer: bool) -> Variable:
    key = f"variables.{name}.values"
    numbers = all(isinstance(value, int | float) and math.isfinite(value) for value in values)
    if not values or not (numbers or all(isinstance(value, str) for value in values)):
        raise InputError(f"{key} must list finite numbers, or else strings, not {values}.")
    if len(set(values)) < len(values):
        raise InputError(f"{key} lists {next(v for v in values if values.count(v) > 1)!r} twice.")
    if integer and not all(isinstance(value, int) for value in values):
        raise InputError(f"{key} must be whole numbers, since integer = true.")
    if not numbers and len(values) > MAX_CATEGORIES:
        raise InputError(f"{key} has {len(values)} categories, past the limit of {MAX_CATEGORIES}.")
    return Variable(name, 0, len(values) - 1, True, tuple(sorted(values) if numbers else values))
