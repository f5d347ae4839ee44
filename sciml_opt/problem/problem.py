"""Variables and goal together, and the goal's value at rows of designs and outputs."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.errors import InputError, suggest
from sciml_opt.problem.expressions import Comparison, Expression, Values, parse_comparisons, parse_expression
from sciml_opt.problem.schema import GoalTable
from sciml_opt.problem.variables import Value, Variable, parse_variable

MAX_VARIABLES, MAX_OBJECTIVES, MAX_OUTPUTS = 100, 10, 100
_T = TypeVar("_T")


@dataclass(frozen=True)
class Objective:
    text: str
    expression: Expression
    # 1 to minimise and -1 to maximise. Inside the package every objective is minimised.
    sign: float


@dataclass(frozen=True)
class Constraint:
    text: str
    comparison: Comparison

    @property
    def names(self) -> tuple[str, ...]:
        return self.comparison.small.names + self.comparison.large.names

    @property
    def equality(self) -> bool:
        return self.comparison.equality

    def residual(self, values: Values) -> Array:
        """An inequality holds where this is <= 0, and an equality where it is 0."""
        with np.errstate(all="ignore"):
            gap = self.comparison.small(values) - self.comparison.large(values)
        return np.nextafter(gap, np.inf) if self.comparison.strict else gap


@dataclass(frozen=True)
class Problem:
    """Arrays are x (designs, variables) in codes, and y (designs, outputs)."""

    variables: tuple[Variable, ...]
    objectives: tuple[Objective, ...]
    # Constraints that involve the model's outputs, and those on the design variables alone.
    constraints: tuple[Constraint, ...]
    exact: tuple[Constraint, ...]
    outputs: tuple[str, ...]

    @classmethod
    def parse(cls, given: Mapping[str, Any], goal: GoalTable) -> Self:
        if not isinstance(given, Mapping) or not given:
            raise InputError("variables must name at least one variable, as in x = { bounds = [0, 1] }.")
        _limit(len(given), MAX_VARIABLES, "variables")
        variables = tuple(parse_variable(name, table) for name, table in given.items())
        names = frozenset(given)

        def each(key: str, parse: Callable[[str, frozenset[str]], _T]) -> list[tuple[str, _T]]:
            try:
                return [(text, parse(text, names)) for text in getattr(goal, key)]
            except InputError as error:
                raise InputError(f"goal.{key}: {error}") from None

        signs = {"minimize": 1.0, "maximize": -1.0}
        objectives = [
            Objective(*pair, sign) for key, sign in signs.items() for pair in each(key, parse_expression)
        ]
        constraints = [
            Constraint(text, part) for text, chain in each("subject_to", parse_comparisons) for part in chain
        ]
        used = [(o.text, o.expression.names) for o in objectives] + [(c.text, c.names) for c in constraints]
        _check_goal(objectives, used, variables)
        outputs = tuple(dict.fromkeys(name for _, some in used for name in some if name not in names))
        if not outputs:
            raise InputError("goal uses no output of the model. Give outputs other names than the variables.")
        _limit(len(outputs), MAX_OUTPUTS, "outputs")
        exact = tuple(c for c in constraints if names.issuperset(c.names))
        return cls(
            variables, tuple(objectives), tuple(c for c in constraints if c not in exact), exact, outputs
        )

    @cached_property
    def signs(self) -> Array:
        return np.array([objective.sign for objective in self.objectives])

    @cached_property
    def equalities(self) -> Array:
        return np.array([constraint.equality for constraint in self.constraints], dtype=bool)

    @property
    def size(self) -> float:
        """The number of distinct designs."""
        return math.prod(variable.count for variable in self.variables)

    def columns_of(self, names: Iterable[str]) -> set[int]:
        """The positions in y of those names that are outputs."""
        return {self.outputs.index(name) for name in names if name in self.outputs}

    def design(self, codes: Array) -> dict[str, Value]:
        return {v.name: v.value(code) for v, code in zip(self.variables, codes.tolist(), strict=True)}

    def codes(self, design: Mapping[str, Value]) -> list[float]:
        return [variable.code(design[variable.name]) for variable in self.variables]

    def values(self, x: Array, y: Array | None = None) -> dict[str, Array]:
        values = {variable.name: x[..., j] for j, variable in enumerate(self.variables)}
        return values if y is None else values | {name: y[..., k] for k, name in enumerate(self.outputs)}

    def terms(self, x: Array, y: Array) -> Array:
        """The minimised objectives, then the residuals of `constraints`. Leading axes broadcast."""
        values = self.values(x, y)
        parts = [o.sign * o.expression(values) for o in self.objectives] + [
            c.residual(values) for c in self.constraints
        ]
        return np.stack(np.broadcast_arrays(*parts, x[..., 0], y[..., 0])[:-2], axis=-1)

    def exact_breach(self, x: Array) -> Array:
        """One column for each of `exact`: it holds where the value is <= 0, an equality to round-off."""
        values, breach = self.values(x), np.empty((len(x), len(self.exact)))
        for j, constraint in enumerate(self.exact):
            breach[:, j] = constraint.residual(values)
            if constraint.equality:
                terms = [
                    np.abs(constraint.comparison.small(values)),
                    *(np.abs(values[n]) for n in constraint.names),
                ]
                breach[:, j] = np.abs(breach[:, j]) - 1e-12 * sum(terms)
        return np.where(np.isnan(breach), np.inf, breach)

    def require_outputs(self, returned: Iterable[str]) -> None:
        """Raise unless the model returns every output that the goal uses."""
        returned = list(returned)
        for name in self.outputs:
            if name not in returned:
                known = [*returned, *(variable.name for variable in self.variables)]
                raise InputError(
                    f"goal uses {name!r}, which is no variable and no output of the model "
                    f"(it returns {', '.join(returned) or 'nothing'}). {suggest(name, known)}"
                )


def _limit(count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(f"The study has {count} {what}, past the limit of {most}.")


def _check_goal(
    objectives: list[Objective], used: list[tuple[str, tuple[str, ...]]], variables: tuple[Variable, ...]
) -> None:
    texts = [objective.text for objective in objectives]
    if not texts:
        raise InputError("goal needs minimize or maximize.")
    _limit(len(texts), MAX_OBJECTIVES, "objectives")
    categorical = {variable.name for variable in variables if variable.categorical}
    for text, names in used:
        if texts.count(text) > 1:
            raise InputError(f"goal lists the objective {text!r} twice.")
        if not names:
            raise InputError(f"goal: {text!r} uses no variable or output.")
        if clash := sorted(categorical.intersection(names)):
            raise InputError(
                f"goal: {text!r} does arithmetic on {clash[0]!r}, which is a category. "
                "Let the model return the number that you mean."
            )
