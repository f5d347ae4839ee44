"""The constrained sliding particle swarm, and what it finds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sciml_opt.arrays import Array, Index, as_array
from sciml_opt.errors import InputError
from sciml_opt.optimizers.front import search_front
from sciml_opt.optimizers.history import Function, History, Points, Recorder, Repair
from sciml_opt.optimizers.minima import Sliding, search_minima
from sciml_opt.optimizers.pareto import nondominated, spread
from sciml_opt.optimizers.slsqp import descend
from sciml_opt.optimizers.space import Space

FRONT_SIZE = 200


@dataclass(frozen=True)
class Region:
    """Feasible near-optimal points. With one objective, `minimum` is each point's row in `Found.minima_x`."""

    x: Array
    f: Array
    delta: Array
    minimum: Index | None


@dataclass(frozen=True)
class Found:
    """The best point or a well-spread front, as rows. There are no rows where nothing feasible was seen."""

    x: Array
    f: Array
    # With one objective, the separate minima that the windows mapped, best first. Else the front again.
    minima_x: Array
    minima_f: Array
    history: History = field(repr=False)
    space: Space = field(repr=False)

    @property
    def feasible(self) -> bool:
        return bool(len(self.x))

    @property
    def least_violation(self) -> float:
        return float(self.history.violation.min())

    @property
    def evaluations(self) -> int:
        return len(self.history.x)

    def region(
        self, delta: Any = None, *, variance: Any = None, dof: float | None = None, level: float = 0.95
    ) -> Region:
        """The distinct feasible points of the history within `delta` of the optimum or the front.

        Or give `variance` and `dof` for the Fisher-Snedecor threshold, variance * d * F(level; d, dof).
        """
        if (delta is None) == (variance is None) or (variance is None) != (dof is None):
            raise InputError("region needs either delta, or variance and dof.")
        if variance is not None:
            from scipy.special import fdtri

            delta = as_array(variance, "variance") * self.space.dims * fdtri(self.space.dims, dof, level)
        delta, count = as_array(delta, "delta"), self.history.f.shape[1]
        if delta.shape not in ((), (1,), (count,)) or not (delta >= 0).all():
            raise InputError(
                f"The threshold must be a number of at least 0, or one for each objective, not {delta}."
            )
        rows = self.history.near(self.f, delta)
        basins = self._basins(rows) if count == 1 else None
        return Region(self.history.x[rows], self.history.f[rows], np.broadcast_to(delta, count), basins)

    def _basins(self, rows: Index) -> Index:
        """The nearest minimum that the history shows no ridge in front of, or else the nearest."""
        from scipy.spatial import KDTree

        if len(self.minima_x) < 2:
            return np.zeros(len(rows), dtype=np.intp)
        history, minima = self.history, self.space.unit(self.minima_x)
        u, height = self.space.unit(history.x), np.where(history.violation == 0, history.f[:, 0], np.inf)
        candidates = KDTree(minima).query(u[rows], k=min(len(minima), 4))[1]
        tree, top = KDTree(u), np.maximum(history.f[rows], self.minima_f[candidates, 0])
        ridge = np.zeros(candidates.shape, dtype=bool)
        for share in (0.25, 0.5, 0.75):
            ridge |= height[tree.query(u[rows, None] * (1 - share) + minima[candidates] * share)[1]] > top
        return candidates[np.arange(len(rows)), ridge.argmin(axis=1)]


def cspso(
    function: Function,
    space: Space,
    evaluations: int,
    rng: np.random.Generator,
    *,
    sliding: Sliding | None = None,
    start: Array | None = None,
    particles: int | None = None,
    repair: Repair | None = None,
    front_size: int = FRONT_SIZE,
    finish: bool = False,
) -> Found:
    """Minimise `function` in at most `evaluations` rows. `start` holds points worth trying first.

    `finish` adds a descent by SLSQP from a single objective's best point, on top of the evaluations.
    """
    evaluate, sliding = Recorder(function, space, evaluations, repair), sliding or Sliding()
    size = particles or int(np.clip(evaluations // 125, 20, 500))
    u = rng.random((size, space.dims))
    first = evaluate(u if start is None else np.vstack([space.unit(start), u]))
    if first.f.shape[1] > 1:
        search_front(evaluate, first, sliding, rng, size)
        minima = None
    else:
        minima = search_minima(
            evaluate, sliding, rng, first.u[np.lexsort((first.f[:, 0], first.breach))], particles
        )
        if finish:
            evaluate.budget += min(60 * (2 * space.dims + 1), evaluations)
            descend(evaluate, minima.u[0])
    return collect(evaluate, front_size, minima, sliding.extent)


def collect(
    evaluate: Recorder, front_size: int = 1, minima: Points | None = None, extent: float = 0
) -> Found:
    """The best of a search's history. Of `minima`, those within `extent` of the best point are that point."""
    history, space = evaluate.history(), evaluate.space
    rows = np.flatnonzero(history.violation == 0)
    rows = rows[nondominated(history.f[rows])]
    rows = rows[spread(history.f[rows], front_size)]
    x, f = history.x[rows], history.f[rows]
    if minima is None or not len(rows):
        return Found(x, f, x, f, history, space)
    others = minima[(minima.breach == 0) & (np.abs(minima.u - space.unit(x)).max(axis=1) > extent)]
    others = others[(space.values(others.u) != x).any(axis=1)]
    return Found(x, f, np.vstack([x, space.values(others.u)]), np.vstack([f, others.f]), history, space)
