"""Variables and goal together, and the goal's value at rows of designs and outputs."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, Self, TypeVar

import numpy as np

from sciml_opt.arrays import Array, Mask
from sciml_opt.errors import InputError, suggest
from sciml_opt.problem.expressions import (
    Comparison,
    Expression,
    Statistic,
    Values,
    parse_comparisons,
    parse_expression,
)
from sciml_opt.problem.robust import Term, check_statistics, copula
from sciml_opt.problem.schema import GoalTable
from sciml_opt.problem.variables import Value, Variable, parse_variable

MAX_VARIABLES, MAX_OBJECTIVES, MAX_OUTPUTS = 100, 10, 100
_MEAN = re.compile(r"\bmean\s*\(\s*(\w+)\s*\)")
_T = TypeVar("_T")


@dataclass(frozen=True)
class Objective:
    text: str
    expression: Expression
    # 1 to minimise and -1 to maximise. Inside the package every objective is minimised.
    sign: float

    def minimised(self, values: Values) -> Array:
        return self.sign * self.expression(values)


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
    # In a robust problem, what the goal is stated in; and the Cholesky factor of the copula, if there is one.
    statistics: tuple[Statistic, ...] = ()
    mixing: Array | None = field(default=None, compare=False)

    @classmethod
    def parse(
        cls, given: Mapping[str, Any], goal: GoalTable, correlation: Any = None, noisy: bool = False
    ) -> Self:
        if not isinstance(given, Mapping) or not given:
            raise InputError("variables must name at least one variable, as in x = { bounds = [0, 1] }.")
        _limit(len(given), MAX_VARIABLES, "variables")
        variables = tuple(parse_variable(name, table) for name, table in given.items())
        names = frozenset(given)
        if noisy and any(variable.uncertain for variable in variables):
            raise InputError(
                "noisy = true cannot be combined with scatter, tolerances or random variables: a call could not tell "
                "the two apart. Draw the random inputs inside the model, or pass its seed as a variable."
            )

        def each(key: str, parse: Callable[[str, frozenset[str]], _T]) -> list[tuple[str, _T]]:
            try:
                # Under noise an output stands for its mean, so mean(y) is y.
                return [
                    (text, parse(_MEAN.sub(r"\1", text) if noisy else text, names))
                    for text in getattr(goal, key)
                ]
            except InputError as error:
                raise InputError(f"goal.{key}: {error}") from None

        signs = {"minimize": 1.0, "maximize": -1.0}
        objectives = [
            Objective(*pair, sign) for key, sign in signs.items() for pair in each(key, parse_expression)
        ]
        constraints = [
            Constraint(text, part) for text, chain in each("subject_to", parse_comparisons) for part in chain
        ]
        terms = [Term(o.text, (o.expression,), False) for o in objectives]
        terms += [Term(c.text, (c.comparison.small, c.comparison.large), c.equality) for c in constraints]
        used = [(term.text, term.leaves) for term in terms]
        _check_goal(objectives, used, variables)
        outputs = tuple(dict.fromkeys(name for _, some in used for name in some if name not in names))
        for term in (term for term in terms if noisy and term.statistics):
            raise InputError(
                f"goal: {term.text!r}: in a noisy study each output stands for its mean, and mean() takes one output. "
                "Let the model return any other quantity whose mean you want."
            )
        statistics = check_statistics(terms, variables)
        if not outputs:
            raise InputError("goal uses no output of the model. Give outputs other names than the variables.")
        _limit(len(outputs), MAX_OUTPUTS, "outputs")
        exact = tuple(c for c in constraints if names.issuperset(c.names))
        modelled = tuple(c for c in constraints if c not in exact)
        return cls(
            variables, tuple(objectives), modelled, exact, outputs, statistics, copula(correlation, variables)
        )

    @cached_property
    def quantities(self) -> tuple[str, ...]:
        """The columns that `terms` takes: the outputs, or in a robust problem their statistics."""
        return tuple(name for statistic in self.statistics for name in statistic.columns) or self.outputs

    @cached_property
    def kinds(self) -> tuple[str, ...]:
        """What the statistics range over."""
        return tuple(dict.fromkeys(statistic.over for statistic in self.statistics))

    @cached_property
    def signs(self) -> Array:
        return np.array([objective.sign for objective in self.objectives])

    @cached_property
    def equalities(self) -> Mask:
        return np.array([constraint.equality for constraint in self.constraints], dtype=bool)

    @property
    def size(self) -> float:
        """The number of distinct designs."""
        return math.prod(variable.count for variable in self.variables)

    def columns_of(self, names: Iterable[str]) -> set[int]:
        """The positions in y of those names that are outputs."""
        return {self.outputs.index(name) for name in names if name in self.outputs}

    def design(self, codes: Array) -> dict[str, Value]:
        """The values that are the user's to choose."""
        return {
            v.name: v.value(code) for v, code in zip(self.variables, codes.tolist(), strict=True) if v.chosen
        }

    def inputs(self, codes: Array) -> dict[str, Value]:
        """What the model is called with."""
        pairs = zip(self.variables, codes.tolist(), strict=True)
        return {v.name: code if v.uncertain else v.value(code) for v, code in pairs}

    def codes(self, design: Mapping[str, Value]) -> list[float]:
        return [variable.code(design[variable.name]) for variable in self.variables]

    def values(self, x: Array, y: Array | None = None) -> dict[str, Array]:
        values = {variable.name: x[..., j] for j, variable in enumerate(self.variables)}
        return values if y is None else values | {name: y[..., k] for k, name in enumerate(self.outputs)}

    def terms(self, x: Array, y: Array) -> Array:
        """The minimised objectives, then the residuals of `constraints`. Leading axes broadcast."""
        values = self.values(x) | {name: y[..., k] for k, name in enumerate(self.quantities)}

        def unfavourable(term: Callable[[Values], Array], names: tuple[str, ...]) -> Array:
            ranges = {s.name: s.columns for s in self.statistics if s.kind == "worst" and s.name in names}
            cases = (
                values | {name: values[end] for name, end in zip(ranges, ends, strict=True)}
                for ends in itertools.product(*ranges.values())
            )
            return reduce(np.maximum, map(term, cases))

        parts = [unfavourable(o.minimised, o.expression.names) for o in self.objectives]
        parts += [unfavourable(c.residual, c.names) for c in self.constraints]
        return np.stack(np.broadcast_arrays(*parts, x[..., 0], y[..., 0])[:-2], axis=-1)

    def term_range(self, x: Array, values: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """The lowest and highest of each term (designs, terms), over the corners of the quantities' intervals."""
        names = [o.expression.names for o in self.objectives] + [c.names for c in self.constraints]
        owner = np.array([s.name for s in self.statistics for _ in s.columns] or self.outputs)
        least = np.where(np.char.startswith(owner, "std("), 0, -np.inf)
        found = []
        for t, some in enumerate(names):
            own = np.reshape(
                [owner == name for name in dict.fromkeys(some) if name in owner], (-1, len(owner))
            )
            if len(own) > 10:  # too many corners, so the two that the slopes point to stand for them
                slopes = self.terms(x, values + own[:, None] * high)[..., t] - self.terms(x, values)[:, t]
                corners = np.vstack([np.sign(slopes.T), -np.sign(slopes.T)])
            else:
                corners = np.array(list(itertools.product((-1, 1), repeat=len(own))))
            # Both ends of a worst case move together, and then apart.
            apart = np.where(np.char.startswith(self.quantities, "lowest("), -1, 1)
            signs = np.vstack([0 * apart, corners @ own, corners @ own * apart])[:, None]
            with np.errstate(invalid="ignore"):
                moved = np.maximum(values + np.where(signs > 0, high, np.where(signs < 0, low, 0)), least)
            terms = self.terms(x, moved)[..., t]
            unknown = np.isnan(terms).any(axis=0)
            found.append(
                [np.where(unknown, -np.inf, terms.min(axis=0)), np.where(unknown, np.inf, terms.max(axis=0))]
            )
        lower, upper = np.transpose(found, (1, 2, 0))
        return lower, upper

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
