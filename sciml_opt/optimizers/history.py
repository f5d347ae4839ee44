"""Every evaluation that a search made, and the counter that makes them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sciml_opt.arrays import Array, Index, Mask, distinct_rows
from sciml_opt.optimizers.pareto import within
from sciml_opt.optimizers.space import Space

# Maps points (n, variables) to objectives (n, m) and constraints (n, c), which hold where they are <= 0.
Function = Callable[[Array], tuple[Array, Array]]
# Moves points onto constraints that can be met without calling the Function.
Repair = Callable[[Array], Array]


@dataclass(frozen=True)
class History:
    """One row for each evaluation, in order. It is not a uniform sample of anything."""

    x: Array
    f: Array
    g: Array
    # The summed breach of the constraints: 0 where feasible, inf where a value was not finite.
    violation: Array
    window: Index
    iteration: Index

    def near(self, best: Array, delta: Array) -> Index:
        """Distinct feasible rows that some row of `best` beats by at most `delta` in every objective."""
        rows = np.flatnonzero(self.violation == 0)
        rows = rows[within(self.f[rows], best, delta)]
        return rows[distinct_rows(self.x[rows])]


@dataclass(frozen=True)
class Points:
    """Evaluated points in the unit cube. `breach` sums the constraints' breaches on a common scale."""

    u: Array
    f: Array
    breach: Array

    def __len__(self) -> int:
        return len(self.u)

    def __getitem__(self, rows: Index | Mask | slice) -> "Points":
        return Points(self.u[rows], self.f[rows], self.breach[rows])

    def __add__(self, other: "Points") -> "Points":
        return Points(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def put(self, rows: Index | Mask, other: "Points") -> None:
        self.u[rows], self.f[rows], self.breach[rows] = other.u, other.f, other.breach


class Recorder:
    """Evaluates points of the unit cube within a budget, and keeps the history."""

    def __init__(self, function: Function, space: Space, budget: int, repair: Repair | None = None) -> None:
        self.function, self.space, self.budget, self.repair = function, space, budget, repair
        self.used = 0
        self._scale: Array | None = None
        self._batches: list[tuple[Array, Array, Array, Array, Index, Index]] = []

    @property
    def left(self) -> int:
        return self.budget - self.used

    @property
    def latest(self) -> tuple[Array, Array]:
        """The objectives and constraints of the last batch."""
        return self._batches[-1][1:3]

    def __call__(self, u: Array, window: Index | int = 0) -> Points:
        """Rows past the budget are not evaluated, and come back as the worst possible points."""
        n = min(len(u), self.left)
        x = self.space.values(u[:n])
        if self.repair is not None:
            x = self.repair(x)
            u = np.vstack([np.where(self.space.integer, u[:n], self.space.unit(x)), u[n:]])
        f, g = self.function(x) if n else (self._batches[0][1][:0], self._batches[0][2][:0])
        excess = np.maximum(g, 0)
        usable = np.isfinite(f).all(axis=1) & np.isfinite(excess).all(axis=1)
        if self._scale is None:
            self._scale = np.array([_typical(column) for column in excess.T])
        violation = np.where(usable, excess.sum(axis=1), np.inf)
        windows = np.broadcast_to(window, len(u))[:n]
        self._batches.append((x, f, g, violation, windows, np.full(n, len(self._batches))))
        self.used += n

        points = Points(u.copy(), np.full((len(u), f.shape[1]), np.inf), np.full(len(u), np.inf))
        rows = np.flatnonzero(usable)
        points.f[rows] = f[rows]
        # Scaling must not round a true breach down to none.
        points.breach[rows] = np.maximum(excess[rows] @ (1 / self._scale), 1e-300 * (violation[rows] > 0))
        return points

    def history(self) -> History:
        return History(*map(np.concatenate, zip(*self._batches, strict=True)))


def _typical(excess: Array) -> float:
    broken = excess[np.isfinite(excess) & (excess > 0)]
    return max(float(np.median(broken)), 1e-100) if len(broken) else 1.0
