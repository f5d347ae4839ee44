"""CSPSO for several objectives: a swarm led by an archive, in a window that slides when the archive stalls."""

import moocore
import numpy as np

from sciml_opt.arrays import Array, Index, Mask
from sciml_opt.optimizers.history import Points, Recorder
from sciml_opt.optimizers.minima import Sliding
from sciml_opt.optimizers.moves import Box, Mix, confine, cross, fly, mutate
from sciml_opt.optimizers.pareto import crowding, nondominated, normalised, thin, worst_gap

_FLY, _LEAP, _NUDGE, _CROSS, _SWAP, _MUTATE = range(6)


def _dominates(a: Points, b: Points) -> Mask:
    better = (a.f <= b.f).all(axis=1) & (a.f < b.f).any(axis=1)
    return (a.breach < b.breach) | ((a.breach == b.breach) & better)


def _survivors(points: Points, size: int, slack: float) -> Index:
    """The best `size` rows: by Pareto rank and crowding where the breach is within `slack`, then by breach."""
    rows = np.flatnonzero(points.breach <= slack)
    if len(rows) <= size:
        return np.argsort(points.breach, kind="stable")[:size]
    f = points.f[rows]
    rank = moocore.pareto_rank(f)
    edge = np.flatnonzero(rank == np.partition(rank, size - 1)[size - 1])
    room = np.zeros(len(rows))
    room[edge] = crowding(f[edge])
    return rows[np.lexsort((-room, rank))[:size]]


class _Swarm:
    def __init__(self, evaluate: Recorder, first: Points, size: int, rng: np.random.Generator) -> None:
        self.evaluate, self.size, self.rng = evaluate, size, rng
        self.capacity = 150 * min(first.f.shape[1] - 1, 3)
        self.archive = first[:0]
        self._archive(first)
        # A small population that keeps runners-up, and early on near-feasible points, as material for moves.
        self.elite = first[_survivors(first, size, 0.0)]
        finite = first.breach[np.isfinite(first.breach)]
        self.slack = float(np.quantile(finite, 0.2)) if len(finite) else 0.0
        self.own = self.elite[rng.integers(len(self.elite), size=size)]
        self.x, self.v = self.own.u.copy(), np.zeros_like(self.own.u)
        self.box: Box = (0.0, 1.0)
        self.window = 0
        self.mix = Mix([0.7, 0.7, 1, 2, 2, 2])

    def slide(self) -> None:
        """Restart the particles at rest in a new half-width window. The archive stays."""
        lower = np.clip(self.rng.random(self.x.shape[1]) - 0.25, 0, 0.5)
        self.box, self.window = (lower, lower + 0.5), self.window + 1
        self.own = self.evaluate(lower + 0.5 * self.rng.random(self.x.shape), self.window)
        self.x, self.v = self.own.u.copy(), np.zeros_like(self.x)
        self._archive(self.own)

    def _archive(self, new: Points) -> Array:
        """Take in the new points. Returns how far each one advanced the front, as a share of its range."""
        gain, rows = np.zeros(len(new)), np.flatnonzero(new.breach == 0)
        if len(rows):
            old = len(self.archive)
            both = self.archive + new[rows]
            keep = nondominated(both.f)
            entered = keep[keep >= old]
            if old and len(entered):
                z = normalised(both.f[np.append(np.arange(old), entered)])
                gain[rows[entered - old]] = np.clip(worst_gap(-z[old:], -z[:old]).min(axis=1), 0, 0.05)
            self.archive = both[keep]
            if len(keep) > 1.5 * self.capacity:
                self.archive = self.archive[thin(self.archive.f, self.capacity)]
        return gain

    def _parents(self) -> tuple[Array, Array, Array, Array]:
        """For each particle: a leader from a sparse part of the front, two of its neighbours, and the pool."""
        rng, size, pool = self.rng, self.size, self.archive + self.elite
        if not len(self.archive):
            leaders = rng.integers(len(pool), size=(2, size)).min(axis=0)
            first, second = pool.u[rng.integers(len(pool), size=(2, size))]
            return pool.u[leaders], first, second, pool.u
        rivals = rng.integers(len(self.archive), size=(3, size))
        leaders = rivals[crowding(self.archive.f)[rivals].argmax(axis=0), np.arange(size)]
        ends = self.archive.f.argmin(axis=0)
        leaders = np.where(rng.random(size) < 0.15, rng.choice(ends, size), leaders)
        # While the archive is thin or constraints are relaxed, the runners-up lead too.
        doubt = 0.5 if self.slack or len(self.archive) < size / 2 else 0.15
        others = len(self.archive) + rng.integers(len(self.elite), size=size)
        leaders = np.where(rng.random(size) < doubt, others, leaders)
        z = normalised(np.where(np.isfinite(pool.f), pool.f, self.archive.f[0]))
        some = rng.integers(len(pool), size=(2, size, 12))
        nearest = np.argmin(sum(np.square(c[some] - c[leaders, None]) for c in z.T), axis=-1)
        first, second = pool.u[np.take_along_axis(some, nearest[..., None], axis=-1)[..., 0]]
        return pool.u[leaders], first, second, pool.u

    def step(self, progress: float) -> float:
        """One iteration. Returns the largest advance of the front."""
        rng, size = self.rng, self.size
        leader, first, second, pool = self._parents()
        kinds = self.mix.draw(size, rng)
        kind = kinds[:, None]
        flown, speed = fly(self.x, self.v, self.own.u, leader, 0.5 + progress / 2, self.box, rng)
        far, farther = pool[rng.integers(len(pool), size=(2, size))]
        # A whole difference often carries a point from one valley of a rippled landscape to another.
        factor = np.minimum(rng.uniform(0.3, 1.3, (size, 1)), 1)
        step = np.where(
            kind == _NUDGE, first - np.where(rng.random((size, 1)) < 0.5, second, leader), far - farther
        )
        donor = np.where(
            kind == _SWAP,
            far + 0.02 * rng.standard_normal(far.shape) * (far - leader),
            leader + factor * step,
        )
        rate = np.array([0, 0.97, 1, 0.2, 0.5, 0])[kind]
        trial = cross(leader, donor, rate, rng)
        repeats = (trial == leader).all(axis=1, keepdims=True)
        trial = np.where(
            (kind == _MUTATE) | repeats, mutate(leader, self.evaluate.space.unordered, rng), trial
        )
        trial = np.where(kind == _FLY, flown, confine(trial, leader, (0.0, 1.0), rng))
        if np.isinf(self.elite.breach).all():
            trial = rng.random(trial.shape)

        new = self.evaluate(trial, self.window)
        gain = self._archive(new)
        both = self.elite + new
        self.slack *= progress < 0.6
        keep = _survivors(both, size, self.slack * (1 - progress / 0.6) ** 4)
        survived = np.isin(np.arange(size) + len(self.elite), keep)
        self.elite = both[keep]
        self.mix.reward(kinds, gain if gain.any() else np.where(survived, 1e-4, 0.0))

        flying = kinds == _FLY
        toss = ~_dominates(self.own, new) & (rng.random(size) < 0.5)
        kept = (_dominates(new, self.own) | toss) & (flying | (self.window == 0))
        self.own.put(kept, new[kept])
        self.x[flying | kept] = new.u[flying | kept]
        self.v = np.where(flying[:, None], speed, self.v * ~kept[:, None])
        return float(gain.max())


def search_front(
    evaluate: Recorder, first: Points, sliding: Sliding, rng: np.random.Generator, size: int
) -> None:
    """Spend the budget, starting from the evaluated points `first`. The front is read from the history."""
    swarm, stalled = _Swarm(evaluate, first, size, rng), 0
    while evaluate.left:
        advance = swarm.step(evaluate.used / evaluate.budget)
        stalled = stalled + 1 if advance < sliding.extent / 4 else 0
        if stalled >= sliding.patience and evaluate.left:
            swarm.slide()
            stalled = 0
