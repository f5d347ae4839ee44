"""The rules for a goal under uncertainty, and the correlations between random inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.errors import InputError, suggest
from sciml_opt.problem.expressions import Expression, Statistic
from sciml_opt.problem.variables import Variable
from sciml_opt.sampling.marginals import copula_factor

# A term is evaluated at every combination of its statistics' ends.
MAX_IN_TERM = 8


@dataclass(frozen=True)
class Term:
    """An objective, or the two sides of a constraint."""

    text: str
    sides: tuple[Expression, ...]
    equality: bool

    @property
    def statistics(self) -> dict[str, Statistic]:
        return {statistic.name: statistic for side in self.sides for statistic in side.statistics}

    @property
    def leaves(self) -> tuple[str, ...]:
        """Every variable and output in it, at any depth."""
        inner = (leaf for statistic in self.statistics.values() for leaf in statistic.leaves)
        return tuple(name for part in (*self.sides, *inner) for name in part.names if "(" not in name)


def check_statistics(terms: Sequence[Term], variables: Sequence[Variable]) -> tuple[Statistic, ...]:
    """The goal's distinct statistics, once each term has been found to be a definite number."""
    random, boxed = any(v.law for v in variables), any(v.radius for v in variables)
    chosen, given = {v.name for v in variables if v.chosen}, {v.name: v for v in variables}
    for term in terms:
        where, statistics = f"goal: {term.text!r}", term.statistics.values()
        if len(statistics) > MAX_IN_TERM:
            raise InputError(f"{where} has {len(statistics)} statistics, past the limit of {MAX_IN_TERM}.")
        for statistic in statistics:
            if statistic.over != "box" and not random:
                other = f", or write worst({statistic.text})" * (boxed and statistic.kind != "worst")
                raise InputError(
                    f"{where}: mean() and std() need a variable with dist or scatter. Add one{other}."
                )
            if statistic.over != "scatter" and not boxed:
                other = f", or write mean({statistic.text}) + 3*std({statistic.text})" * (
                    random and statistic.over == "box"
                )
                raise InputError(
                    f"{where}: worst() needs a variable with a tolerance or an interval. Add one{other}."
                )
            loose = [name for name in statistic.inner.names if "(" not in name and name not in given]
            if statistic.over == "both" and loose:
                raise InputError(
                    f"{where}: beside mean() or std(), write mean({loose[0]}) in place of {loose[0]}."
                )
            if term.equality and statistic.kind == "worst":
                raise InputError(f"{where}: worst() has no unfavourable end in an equality. Use <= or >=.")
        for name in (n for side in term.sides for n in side.names if "(" not in n and n not in chosen):
            if random or boxed:
                is_random = random and (name not in given or given[name].law is not None)
                forms = [f"mean({name}), mean({name}) + 3*std({name})"] * is_random
                forms += [f"worst({name})"] * (boxed and (name not in given or not is_random))
                raise InputError(
                    f"{where}: {name} is uncertain, so it is not one number. Write {' or '.join(forms)}."
                )
    return tuple({name: statistic for term in terms for name, statistic in term.statistics.items()}.values())


def copula(given: Any, variables: Sequence[Variable]) -> Array | None:
    """From {a: {b: correlation}}, the Cholesky factor over the variables that have a distribution."""
    if not given:
        return None
    if not isinstance(given, Mapping) or not all(isinstance(row, Mapping) for row in given.values()):
        raise InputError(
            "correlation should pair variables, as in load.wind = 0.5 or {'load': {'wind': 0.5}}."
        )
    names = [variable.name for variable in variables if variable.law]
    matrix = np.eye(len(names))
    for a, b, value in ((a, b, value) for a, row in given.items() for b, value in row.items()):
        for name in (a, b):
            if name not in names:
                raise InputError(
                    f"correlation: {name!r} is no variable with dist or scatter. {suggest(name, names)}"
                )
        i, j = names.index(a), names.index(b)
        if (
            i == j
            or not isinstance(value, int | float)
            or not -1 < value < 1
            or matrix[i, j] not in (0, value)
        ):
            raise InputError(
                f"correlation.{a}.{b} must join two variables by one number between -1 and 1, not {value!r}."
            )
        matrix[i, j] = matrix[j, i] = value
    return copula_factor(matrix, "correlation")
