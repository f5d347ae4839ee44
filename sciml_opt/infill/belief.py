"""What the surrogate believes about the goal's terms: objectives first, then constraints."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sciml_opt.arrays import Array, Index
from sciml_opt.infill.failures import SAFE, FailureMap
from sciml_opt.problem.problem import Problem
from sciml_opt.surrogates.base import Estimate
from sciml_opt.surrogates.inputs import encode
from sciml_opt.surrogates.surrogate import Surrogate

# Standard deviations between a predicted design and its constraints. A certificate of 200 designs
# allows no miss, so the chance for each must be well under one in a thousand.
MARGIN = 3.5


@dataclass(frozen=True)
class Outlook:
    """For each point: its terms, how far they fall and rise at one standard deviation, and its clearance
    from failures. An equality's term is its distance beyond the band that it aims for."""

    value: Array
    down: Array
    up: Array
    clearance: Array
    objectives: int

    def __getitem__(self, rows: Index) -> Self:
        return replace(self, **{k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)})

    @property
    def f(self) -> Array:
        return self.value[:, : self.objectives]

    @property
    def g(self) -> Array:
        return self.value[:, self.objectives :]

    def shrunk(self, share: Array) -> Self:
        return replace(self, down=self.down * share, up=self.up * share)


@dataclass(frozen=True)
class Belief:
    problem: Problem
    surrogate: Surrogate
    # For each output, how much larger fresh errors have been than the surrogate expected; at least 1.
    inflation: Array
    # For each constraint, how far an equality may be off, and how far the search lets it be. 0 otherwise.
    band: Array
    aim: Array
    failures: FailureMap | None

    def outputs(self, x: Array, spread: set[int] | None = None) -> Estimate:
        raw = self.surrogate.estimate(x, spread)
        round_off = 1e-10 * np.abs(raw.mean) + 1e-10 * np.abs(np.median(self.surrogate.y, axis=0)) + 1e-100
        return Estimate(raw.mean, raw.down * self.inflation + round_off, raw.up * self.inflation + round_off)

    def at(self, x: Array, spread: set[int] | None = None) -> Outlook:
        problem, y, m = self.problem, self.outputs(x, spread), len(self.problem.objectives)
        value = problem.terms(x, y.mean)
        # Each output in turn moves down and up, which carries its uncertainty through any expression.
        one = np.eye(len(problem.outputs))[:, None]
        with np.errstate(invalid="ignore", over="ignore"):
            change = problem.terms(x, y.mean + np.stack([-one * y.down, one * y.up])) - value
            change = np.where(np.isfinite(change), change, np.abs(value))
            down, up = (np.linalg.norm(np.maximum(sign * change, 0).max(axis=0), axis=0) for sign in (-1, 1))
        value[:, m:] = np.where(problem.equalities, np.abs(value[:, m:]) - self.aim, value[:, m:])
        return Outlook(value, down + 1e-100, up + 1e-100, self.clearance(x), m)

    def clearance(self, x: Array) -> Array:
        if self.failures is None:
            return np.full(len(x), 2 * SAFE)
        return self.failures.clearance(encode(self.surrogate.columns, x))

    def cautious(self, x: Array) -> tuple[Array, Array]:
        """Predicted objectives, and constraints that hold only with a margin for the surrogate's error."""
        problem = self.problem
        spread = problem.columns_of(name for constraint in problem.constraints for name in constraint.names)
        look = self.at(x, spread)
        risk = MARGIN * look.up[:, look.objectives :]
        g = look.g + np.maximum(risk - (self.band - self.aim), 0)
        return look.f, np.column_stack([g, SAFE - look.clearance, problem.exact_breach(x)])
