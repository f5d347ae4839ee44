"""What the surrogate believes about the goal's terms: objectives first, then constraints."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.infill.failures import SAFE, FailureMap
from sciml_opt.problem.problem import Problem
from sciml_opt.surrogates.base import SPREAD, mean_and_std
from sciml_opt.surrogates.inputs import encode
from sciml_opt.surrogates.surrogate import Surrogate

# Standard deviations between a predicted design and its constraints. A certificate of 200 designs
# allows no miss, so the chance for each must be well under one in a thousand.
MARGIN = 3.5


# A warp or an expression bends a normal distribution, so it is traced at these standard deviations.
_LEVELS = np.array([1, 2.2, MARGIN, 7])


@dataclass(frozen=True)
class Outlook:
    """For each point: its terms, and its clearance from failures. An equality's term is its distance beyond
    the band that the search aims for."""

    value: Array
    clearance: Array
    objectives: int
    # (levels, points, terms): how far each term falls, and rises, at each of _LEVELS.
    falls: Array
    rises: Array
    # The share of that uncertainty which is left once the points already chosen have been evaluated.
    share: Array | float = 1.0

    @property
    def f(self) -> Array:
        return self.value[:, : self.objectives]

    @property
    def g(self) -> Array:
        return self.value[:, self.objectives :]

    @property
    def down(self) -> Array:
        return self.falls[0] * self.share

    @property
    def up(self) -> Array:
        return self.rises[0] * self.share

    @property
    def margin(self) -> Array:
        return (self.rises[2] * self.share)[:, self.objectives :]

    def locate(self, gap: Array) -> tuple[Array, Array]:
        """How many standard deviations each term is from value + gap, and the size of one there."""
        steps = np.where(gap < 0, self.falls, self.rises)
        widths = np.diff(_LEVELS, prepend=0)[:, None, None]
        slopes = np.maximum(np.diff(steps, axis=0, prepend=0) / widths, 1e-6 * steps[0])
        starts = np.cumsum(slopes * widths, axis=0) - slopes * widths
        distance = np.abs(gap)
        piece = (distance >= starts[1:]).sum(axis=0)[None]
        slope, start = (np.take_along_axis(table, piece, axis=0)[0] for table in (slopes, starts))
        score = np.append(0, _LEVELS)[piece[0]] + (distance - start) / slope
        return np.clip(np.sign(gap) * score / self.share, -1e50, 1e50), slope * self.share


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
    noisy: bool = False
    # While only a table's rows are known, predicted designs stay within their ranges, or a twentieth beyond.
    confined: bool = False

    def outputs(self, x: Array) -> tuple[Array, Array]:
        """Predictions and their standard deviations."""
        mean, std = mean_and_std(self.surrogate.quantiles(x, np.outer(SPREAD, self.inflation)))
        return mean, std + self._round_off(mean)

    @cached_property
    def _size(self) -> Array:
        return np.abs(np.median(self.surrogate.y, axis=0))

    def _round_off(self, y: Array) -> Array:
        return 1e-10 * (np.abs(y) + self._size) + 1e-100

    def at(self, x: Array, spread: set[int] | None = None) -> Outlook:
        """`spread` limits the work to the uncertainty of those outputs."""
        return self.at_with_std(x, spread)[0]

    def at_with_std(self, x: Array, spread: set[int] | None = None) -> tuple[Outlook, Array]:
        """With the outputs' standard deviations, which come at no cost."""
        problem, m, count = self.problem, len(self.problem.objectives), len(self.problem.outputs)
        moving = list(range(count) if spread is None else spread)
        levels = np.concatenate([[0], -_LEVELS, _LEVELS])
        y = self.surrogate.quantiles(x, np.outer(levels, self.inflation * np.isin(np.arange(count), moving)))
        y += levels[:, None, None] * self._round_off(y[0])
        value = problem.terms(x, y[0])
        squares = np.full((2, len(_LEVELS), *value.shape), 1e-200)
        # Each output in turn moves down and up, which carries its uncertainty through any expression.
        with np.errstate(invalid="ignore", over="ignore"):
            for k in moving:
                change = problem.terms(x, np.where(np.arange(count) == k, y[1:], y[0])) - value
                change = np.where(np.isfinite(change), change, np.abs(value)).reshape(squares.shape)
                squares[0] += np.minimum(change.min(axis=0), 0) ** 2
                squares[1] += np.maximum(change.max(axis=0), 0) ** 2
        value[:, m:] = np.where(problem.equalities, np.abs(value[:, m:]) - self.aim, value[:, m:])
        return Outlook(value, self.clearance(x), m, *np.sqrt(squares)), (y[1 + len(_LEVELS)] - y[1]) / 2

    def clearance(self, x: Array) -> Array:
        if self.failures is None:
            return np.full(len(x), 2 * SAFE)
        return self.failures.clearance(encode(self.surrogate.columns, x))

    @cached_property
    def _spare(self) -> Array | float:
        """A further margin that is too small to cost a front anything. A close fit understates its errors most."""
        x, m = self.surrogate.x[-200:], len(self.problem.objectives)
        if m == 1:
            return 0.0
        distance = np.nan_to_num(np.abs(self.problem.terms(x, self.surrogate.mean(x))[:, m:]), posinf=0)
        return 1e-3 * np.median(distance, axis=0)

    def cautious(self, x: Array) -> tuple[Array, Array]:
        """Predicted objectives, and constraints that hold only with a margin for the surrogate's error."""
        problem = self.problem
        spread = problem.columns_of(name for constraint in problem.constraints for name in constraint.names)
        look = self.at(x, spread)
        margin = look.margin + np.minimum(2 * look.margin, self._spare)
        g = look.g + np.maximum(margin - (self.band - self.aim), 0)
        if self.confined:
            u, seen = (encode(self.surrogate.columns, rows) for rows in (x, self.surrogate.x))
            beyond = np.abs(u - (seen.min(axis=0) + seen.max(axis=0)) / 2) - 0.55 * np.ptp(seen, axis=0)
            g = np.column_stack([g, beyond.max(axis=1)])
        return look.f, np.column_stack([g, SAFE - look.clearance, problem.exact_breach(x)])
