"""The improved (mu + lambda) differential evolution of Jia, Wang, Cai and Jin, for one objective.

IDE ranks feasible points first. ICDE trades objective against violation, with an archive of the infeasible.
"""

import numpy as np

from sciml_opt.arrays import Array, Index
from sciml_opt.optimizers.history import Points, Recorder
from sciml_opt.optimizers.moves import cross
from sciml_opt.optimizers.pareto import nondominated

_PARENTS, _SCALE, _CROSSOVER = 70, 0.8, 0.9


def _children(u: Array, best: Array, progress: float, rng: np.random.Generator) -> Array:
    """Three for each parent: rand/1, rand/2, and current-to-rand or, late on, current-to-best."""
    n = len(u)
    a, b, c = (u[(np.arange(n) + 1 + rng.random((n, n - 1)).argsort(axis=1)[:, :5].T) % n] for _ in range(3))
    first = cross(u, a[0] + _SCALE * (a[1] - a[2]), _CROSSOVER, rng)
    second = cross(u, b[0] + _SCALE * (b[1] - b[2] + b[3] - b[4]), _CROSSOVER, rng)
    if progress <= 0.6:
        third = u + rng.random((n, 1)) * (c[0] - u) + _SCALE * (c[1] - c[2])
    else:
        third = u + _SCALE * (best - u + c[0] - c[1])
    shift = rng.choice([-1, 1], (n, 1)) * (1 - progress) ** 6 * 0.5 ** rng.integers(16, size=(n, 1))
    third = cross(third, third + shift * (rng.random((n, 1)) < 0.05), 0, rng)
    return np.clip(1 - np.abs(1 - np.abs(np.vstack([first, second, third]))), 0, 1)


def _unit(values: Array) -> Array:
    return (values - values.min()) / (np.ptp(values) or 1)


def _trade_off(pool: Points, size: int) -> Index:
    """Survivors where some are feasible. The more are, the less a violation may be bought with a low value."""
    usable = np.flatnonzero(np.isfinite(pool.breach))
    f, breach = pool.f[usable, 0], pool.breach[usable]
    feasible = breach == 0
    share = feasible.mean()
    f = np.where(feasible, f, np.maximum(f, share * f[feasible].min() + (1 - share) * f[feasible].max()))
    score = np.full(len(pool), np.inf)
    score[usable] = _unit(f) + breach / (breach.max() or 1)
    return np.argsort(score, kind="stable")[:size]


def _least_violating(pool: Points, size: int) -> Index:
    """Survivors where none is feasible: the less violating half of each front in (objective, violation)."""
    values, chosen = np.column_stack([pool.f[:, 0], pool.breach]), np.empty(0, dtype=np.intp)
    while len(chosen) < size and len(front := nondominated(values)):
        half = front[np.argsort(values[front, 1])[: (len(front) + 1) // 2]]
        chosen, values[half] = np.append(chosen, half), np.inf
    return np.append(chosen, np.setdiff1d(np.arange(len(pool)), chosen))[:size]


def evolve(evaluate: Recorder, first: Points, rng: np.random.Generator, archiving: bool) -> None:
    """Spend the budget, starting from the evaluated points. The outcome is in the history."""
    pool, archive = first, first[:0]
    while evaluate.left:
        if not archiving:
            rows = np.lexsort((pool.f[:, 0], pool.breach))[: parents(evaluate.budget)]
        elif (pool.breach == 0).any():
            rows = _trade_off(pool, parents(evaluate.budget))
        else:
            pool += archive[rng.permutation(len(archive))[: rng.integers(len(archive) + 1)]]
            rows = _least_violating(pool, parents(evaluate.budget))
            archive = pool[np.setdiff1d(np.arange(len(pool)), rows)]
        kept = pool[rows]
        best = kept.u[np.lexsort((kept.f[:, 0], kept.breach))[0]]
        pool = kept + evaluate(_children(kept.u, best, evaluate.used / evaluate.budget, rng))


def parents(evaluations: int) -> int:
    """The paper's 70, or fewer where the budget would then leave under a hundred generations."""
    return int(np.clip(evaluations // 300, 10, _PARENTS))
