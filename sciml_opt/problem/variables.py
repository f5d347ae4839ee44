"""Variables. Inside the package a design is a row of codes: the value itself for a number, and the
position in the list for a category."""

import keyword
import math
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.errors import InputError
from sciml_opt.problem.distributions import DistributionTable, Law, parse_law
from sciml_opt.problem.schema import Label, Positive, check_range, validate
from sciml_opt.sampling.marginals import Marginal, is_distribution

MAX_CATEGORIES = 100
# The model is never called further into a tail than this normal score, which leaves out 3 in a million.
FARTHEST = 4.5
Value = float | int | str | bool


@dataclass(frozen=True)
class Variable:
    """The search runs from `lower` to `upper`: over values, or over positions where `values` lists them."""

    name: str
    lower: float
    upper: float
    integer: bool = False
    values: tuple[Value, ...] = ()
    # Scatter round the value, how far it may be off for worst(), and what neither may pass.
    law: Law | None = None
    radius: float = 0.0
    limits: tuple[float, float] | None = None
    # False for a random variable or an interval. The search holds it at its centre.
    chosen: bool = True
    label: Label = field(default_factory=Label)

    @property
    def uncertain(self) -> bool:
        return self.law is not None or self.radius > 0

    def shifted(self, centre: Array, b: Array) -> Array:
        return np.clip(centre + self.radius * b, *self.limits or (-np.inf, np.inf))

    def scattered(self, centre: Array, z: Array) -> Array:
        return centre if self.law is None else self.law.at(centre, z, self.limits)

    def typical(self) -> Marginal:
        """The scatter in the middle of the range."""
        assert self.law is not None
        marginal = self.law.marginal(np.mean(self.ends))
        return replace(marginal, limits=marginal.limits or self.limits) if not self.chosen else marginal

    @property
    def ends(self) -> Array:
        return self.codes(np.array([self.lower, self.upper], dtype=float))

    @property
    def reach(self) -> tuple[float, float]:
        """The lowest and highest codes at which the model may be called."""
        low, high = self.shifted(self.ends, np.array([-1.0, 1.0]))
        centres = np.linspace(low, high, 17)
        seen = self.scattered(centres, np.array([[-FARTHEST], [FARTHEST]]))
        return float(seen.min()), float(seen.max())

    def nearest(self, codes: Array, nominal: bool = False) -> Array:
        """The nearest codes at which the model may be called or, if `nominal`, that a design may have."""
        if self.uncertain and not nominal:
            return np.clip(codes, *self.reach)
        if self.values and not self.categorical:
            listed = np.array(self.values, dtype=float)
            return listed[np.searchsorted((listed[1:] + listed[:-1]) / 2, codes)]
        return np.clip(np.round(codes) if self.integer else codes, self.lower, self.upper)

    def describe(self) -> dict[str, Any]:
        """What a journal records, to notice a change."""
        some = self.scattered(self.ends, np.array([[-2.0], [0.0], [1.0]])).ravel()[: 6 * bool(self.law)]
        return vars(self) | {"law": [f"{value:.7g}" for value in some], "label": None}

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


class VariableTable(DistributionTable, Label):
    integer: bool = False
    values: list[Any] | None = None
    scatter: Any = None
    tolerance: Positive | None = None
    interval: list[float] | None = None
    limits: list[Any] | None = None


_KEYS = {
    "design": {"bounds", "integer", "values", "scatter", "tolerance", "limits"},
    "dist": {*DistributionTable.model_fields, "limits"},
    "interval": {"interval"},
}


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
    given = _as_table(given)
    if not isinstance(given, Mapping):
        raise InputError(
            f"{key} should be a table such as {{ bounds = [0, 1] }} or {{ values = [3, 5, 8] }}."
        )
    table = validate(VariableTable, given, key)
    kind = next((kind for kind in ("interval", "dist") if getattr(table, kind) is not None), "design")
    if stray := sorted(given.keys() - _KEYS[kind] - Label.model_fields.keys()):
        advice = {
            "design": "A random variable needs dist; a design variable takes scatter = { dist = ..., std = ... }.",
            "dist": "For a design variable with scatter, write bounds and scatter = { dist = ..., std = ... }.",
            "interval": "An interval stands alone.",
        }
        raise InputError(f"{key} cannot take {stray[0]} here. {advice[kind]}")
    label = Label(label=table.label, unit=table.unit)
    limits = None if table.limits is None else _limits(table.limits, f"{key}.limits")
    if table.interval is not None:
        low, high = check_range(table.interval, f"{key}.interval", wide=True)
        middle = (low + high) / 2
        return Variable(
            name, middle, middle, radius=high - middle, limits=(low, high), chosen=False, label=label
        )
    if kind == "dist":
        law = parse_law(table, key)
        variable = Variable(name, law.origin, law.origin, law=law, chosen=False)
    else:
        variable = replace(_design(name, table), radius=table.tolerance or 0.0)
    if (table.scatter is not None or table.tolerance) and variable.categorical:
        raise InputError(f"{key} is a category, which can have no scatter or tolerance.")
    if limits is not None and not (limits[0] <= variable.ends[0] and variable.ends[1] <= limits[1]):
        raise InputError(f"{key}.limits must include {'the bounds' if variable.chosen else 'the mean'}.")
    variable = replace(variable, limits=limits, label=label)
    if table.scatter is not None:
        stated = validate(DistributionTable, _as_table(table.scatter), key, "scatter")
        variable = replace(variable, law=parse_law(stated, f"{key}.scatter", variable.reach))
    return variable


def _as_table(given: Any) -> Any:
    """A distribution on its own, or as a journal has recorded it."""
    return (
        {"dist": given}
        if is_distribution(given) or (isinstance(given, dict) and "quantiles" in given)
        else given
    )


def _limits(pair: list[Any], key: str) -> tuple[float, float]:
    """Unlike bounds, either may be infinite."""
    if len(pair) != 2 or not all(isinstance(end, int | float) for end in pair) or not pair[0] < pair[1]:
        raise InputError(f"{key} must be two numbers, the lower one first, not {pair}.")
    return float(pair[0]), float(pair[1])


def _design(name: str, table: VariableTable) -> Variable:
    key = f"variables.{name}"
    if table.values is not None and table.bounds is None:
        return _listed(name, table.values, table.integer)
    if table.bounds is None or table.values is not None:
        raise InputError(f"{key} needs either bounds or values, and not both.")
    lower, upper = check_range(table.bounds, f"{key}.bounds")
    if table.integer and not (lower.is_integer() and upper.is_integer() and max(-lower, upper) < 2**52):
        raise InputError(f"{key}.bounds must be whole numbers below 2^52, since integer = true.")
    return Variable(name, lower, upper, table.integer)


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
