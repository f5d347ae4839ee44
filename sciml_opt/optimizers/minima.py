"""CSPSO for one objective: swarms in sliding windows that map several minima."""

import itertools
from dataclasses import dataclass

import numpy as np

from sciml_opt.arrays import Array, Index, Mask
from sciml_opt.optimizers.history import Points, Recorder
from sciml_opt.optimizers.moves import Mix, confine, cross, fly, mutate

_FLY, _LEAP, _CROSS, _MUTATE = range(4)


@dataclass(frozen=True)
class Sliding:
    """`extent` is the size of one minimum in the unit cube (alpha); `patience`, the iterations that the best
    point must stay within it (chi)."""

    extent: float = 0.02
    patience: int = 15


def _keys(points: Points, slack: float = 0.0) -> tuple[Array, Array]:
    """Sort keys, last first: feasible beats infeasible, then the lower breach or objective wins."""
    return points.f[:, 0], np.where(points.breach <= slack, 0, points.breach)


def _no_worse(a: Points, b: Points, slack: float = 0.0) -> Mask:
    (fa, ga), (fb, gb) = _keys(a, slack), _keys(b, slack)
    return (ga < gb) | ((ga == gb) & (fa <= fb))


class _Swarms:
    """One swarm in each of several windows, all stepped together."""

    def __init__(
        self, search: "_Search", centres: Array, width: float, size: int, seeds: Array | None
    ) -> None:
        self.search, self.width, self.size = search, width, size
        rng, (count, dims) = search.rng, centres.shape
        self.ids = search.windows + np.arange(count)
        search.windows += count
        self.lower = np.clip(centres - width / 2, 0, 1 - width)[:, None]
        strata = rng.permuted(np.broadcast_to(np.arange(size)[:, None], (count, size, dims)), axis=1)
        self.x = self.lower + width * (strata + rng.random(strata.shape)) / size
        if seeds is not None:
            self.x[:, : seeds.shape[1]] = seeds[:, :size]
        self.v = np.zeros_like(self.x)
        self.own = search.evaluate(self.x.reshape(-1, dims), np.repeat(self.ids, size))
        self.mix = Mix([1, 2, 1, 0.3])
        self.slack = 0.0
        self.anchor, self.still = self.best().u, np.zeros(count, dtype=int)
        self.active = np.ones(count, dtype=bool)

    def ranking(self) -> Index:
        """Rows of `own` for each window, best first."""
        keys = np.reshape(_keys(self.own, self.slack), (2, -1, self.size))
        return np.lexsort(keys) + self.size * np.arange(keys.shape[1])[:, None]

    def best(self) -> Points:
        return self.own[self.ranking()[:, 0]]

    def step(self, progress: float, size: int | None = None) -> None:
        """Move the best `size` particles of each active window."""
        rng, live = self.search.rng, np.flatnonzero(self.active)
        rows = self.ranking()[live]
        pool, rows = rows[:, : 2 * (size or self.size)], rows[:, :size]
        shape, dims, u = rows.shape, self.x.shape[-1], self.own.u
        box = (self.lower[live], self.lower[live] + self.width)
        positions, velocities, own = self.x.reshape(-1, dims), self.v.reshape(-1, dims), u[rows]

        def pick(among: Index, top: int) -> Array:
            return u[among[np.arange(len(live))[:, None], rng.integers(top, size=shape)]]

        flown, speed = fly(positions[rows], velocities[rows], own, u[rows[:, :1]], progress, box, rng)
        elite = pick(rows, max(2, shape[1] // 5))
        difference = pick(rows, shape[1]) - pick(pool, pool.shape[1])
        donor = own + rng.uniform(0.4, 1, (*shape, 1)) * (elite - own + difference)
        kinds = self.mix.draw(shape, rng)
        kind = kinds[..., None]
        trial = cross(own, donor, np.where(kind == _LEAP, 0.97, 0.2), rng)
        trial = np.where(kind == _MUTATE, mutate(own, self.search.evaluate.space.unordered, rng), trial)
        trial = np.where(kind == _FLY, flown, confine(trial, own, box, rng))
        # Until a window has seen a finite value there is nothing to follow, so it keeps looking at random.
        blind = np.isinf(self.own.breach[rows[:, :1], None])
        trial = np.where(blind, box[0] + self.width * rng.random(trial.shape), trial)

        rows = rows.ravel()
        new = self.search.evaluate(trial.reshape(-1, dims), np.repeat(self.ids[live], shape[1]))
        kept, lost = _no_worse(new, self.own[rows], self.slack), _no_worse(self.own[rows], new, self.slack)
        self.mix.reward(kinds, (~lost).astype(float))
        self.own.put(rows[kept], new[kept])
        flying = kinds.ravel() == _FLY
        positions[rows] = np.where(flying[:, None], new.u, self.own.u[rows])
        velocities[rows] = np.where(flying[:, None], speed.reshape(-1, dims), 0)
        self._slide()

    def _slide(self) -> None:
        """Count how long each best has stayed put, and recentre a window whose best is on an inner face."""
        best, extent = self.best(), self.search.sliding.extent
        moved = (np.abs(best.u - self.anchor).max(axis=1) > extent) | np.isinf(best.breach)
        lower, edge = self.lower[:, 0], 0.02 * self.width
        upper = lower + self.width
        pressed = ((best.u < lower + edge) & (lower > 0)) | ((best.u > upper - edge) & (upper < 1 - 1e-12))
        sliding = pressed.any(axis=1)
        lower[sliding] = np.clip(best.u[sliding] - self.width / 2, 0, 1 - self.width)
        self.anchor[moved] = best.u[moved]
        self.still = np.where(moved | sliding, 0, self.still + 1)

    def settled(self) -> Mask:
        return self.still >= self.search.sliding.patience


class _Search:
    def __init__(
        self, evaluate: Recorder, sliding: Sliding, rng: np.random.Generator, particles: int | None
    ) -> None:
        self.evaluate, self.sliding, self.rng = evaluate, sliding, rng
        self.dims, self.windows, self.particles = evaluate.space.dims, 0, particles

    def whole_box(self, start: Array | None) -> Points:
        """One swarm that shrinks as it closes in. It may take most of the budget, if it keeps gaining."""
        budget = int(0.9 * self.evaluate.left)
        size = self.particles or int(np.clip(min(12 * self.dims + 16, budget / 40), 8, 300))
        last = self.particles or min(size, max(10, self.dims + 4))
        seeds = None if start is None else start[None, : size // 2]
        swarm = _Swarms(self, np.full((1, self.dims), 0.5), 1.0, size, seeds)
        # Takahama's epsilon level: early on, a small breach is no handicap, which opens thin feasible regions.
        finite = swarm.own.breach[np.isfinite(swarm.own.breach)]
        slack = float(np.quantile(finite, 0.2)) if len(finite) else 0.0
        while (progress := self.evaluate.used / max(budget, 1)) < 1:
            swarm.slack = slack * max(1 - progress / 0.6, 0) ** 8
            size = round(swarm.size + (last - swarm.size) * progress)
            swarm.step(progress, size)
            top = swarm.own[swarm.ranking()[0, : max(size // 2, 2)]]
            if swarm.settled()[0] and not top.breach.any():
                tight = np.ptp(top.u, axis=0).max() < self.sliding.extent / 20
                if tight or np.ptp(top.f) <= 1e-7 * abs(top.f[0, 0]):
                    break
        return swarm.best()

    def windows_pass(self, known: Points, reserve: int) -> Points:
        """Swarms in half-width windows, as many at once as the budget carries. Returns where they settled."""
        size, extent = 8 + 2 * self.dims, self.sliding.extent
        steps = 2 * self.sliding.patience + 5 * self.dims
        grid = np.array(list(itertools.product((0.25, 0.5, 0.75), repeat=self.dims if self.dims <= 3 else 0)))
        count = min((self.evaluate.left - reserve) // (size * steps), 200)
        if count < 1 or count * size < (self.particles or 0) / 2:
            return known[:0]
        if self.windows == 1 and self.dims <= 3:
            centres, width = self.rng.permutation(grid)[:count], 0.5
        else:
            strata = np.argsort(self.rng.random((count, self.dims)), axis=0)
            centres, width = (strata + self.rng.random(strata.shape)) / count, 0.25 if self.dims <= 3 else 0.6
        swarms = _Swarms(self, centres, width, size, None)
        for step in itertools.count():
            # A swarm that has run into a known minimum, and done no better, has nothing new to map.
            best = swarms.best()
            close = np.abs(best.u[:, None] - known.u).max(axis=2) < extent
            repeats = (close & (best.f >= known.f[:, 0]) & (best.breach[:, None] >= known.breach)).any(axis=1)
            swarms.active &= ~swarms.settled() & ~repeats
            if not swarms.active.any() or self.evaluate.left <= reserve:
                break
            swarms.step(min(step / steps, 1))
        return best[~repeats & (swarms.settled() | _no_worse(best, known[:1]))]

    def polish(self, minima: Points, budget: int) -> Points:
        """A small window round each minimum. One that is still on the move was no minimum."""
        size = 8 + min(2 * self.dims, 30)
        minima = minima[: max(budget // (size * 25), 1)]
        size = max(size, (self.particles or 0) // len(minima))
        if budget < 2 * size:
            return minima
        swarms = _Swarms(self, minima.u, 2 * self.sliding.extent, size, minima.u[:, None])
        steps = budget // (size * len(minima)) - 1
        for step in range(steps):
            swarms.step(0.5 + 0.5 * step / steps)
            swarms.active = np.ptp(swarms.own.u.reshape(swarms.x.shape), axis=1).max(axis=1) > 1e-11
            if not swarms.active.any():
                break
        best = swarms.best()
        real = (swarms.still >= min(steps, self.sliding.patience)) | ~swarms.active
        real[np.lexsort(_keys(best))[0]] = True
        return best[real]

    def merged(self, minima: Points) -> Points:
        """Best first, each farther than the extent from every better one."""
        minima = minima[np.lexsort(_keys(minima))]
        u = self.evaluate.space.unit(self.evaluate.space.values(minima.u))
        keep = [0]
        for i in range(1, len(minima)):
            if minima.breach[i] == 0 and np.abs(u[keep] - u[i]).max(axis=1).min() > self.sliding.extent:
                keep.append(i)
        return minima[np.array(keep)]

    def across_ridges(self, minima: Points) -> Points:
        """Drop a minimum if the straight way to the nearest better one never climbs."""
        minima = minima[: self.evaluate.left // 4 + 1]
        if len(minima) == 1:
            return minima
        distance = np.linalg.norm(minima.u[1:, None] - minima.u, axis=2)
        nearest = np.where(np.tri(len(distance), len(minima)) > 0, distance, np.inf).argmin(axis=1)
        shares = np.array([0.05, 0.25, 0.5, 0.75])[:, None, None]
        way = self.evaluate(
            (minima.u[1:] + shares * (minima.u[nearest] - minima.u[1:])).reshape(-1, self.dims), -1
        )
        climbs = ~_no_worse(way, minima[np.tile(np.arange(1, len(minima)), 4)]).reshape(4, -1)
        return minima[np.append(True, climbs.any(axis=0))]


def search_minima(
    evaluate: Recorder, sliding: Sliding, rng: np.random.Generator, start: Array | None, particles: int | None
) -> Points:
    """The minima found, best first."""
    search = _Search(evaluate, sliding, rng, particles)
    minima = search.whole_box(start)
    reserve = evaluate.budget // 4
    while evaluate.left > reserve:
        before = evaluate.used
        minima = search.merged(minima + search.windows_pass(minima, reserve))
        if evaluate.used == before:
            break
    if len(minima) > 1:
        minima = search.merged(search.polish(minima, int(0.7 * evaluate.left)))
        minima = search.across_ridges(minima)
    return search.merged(search.polish(minima[:1], evaluate.left) + minima)
