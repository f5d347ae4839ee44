"""Pareto dominance and the choice of a well-spread front. All objectives are minimised."""

import functools
import heapq

import moocore
import numpy as np

from sciml_opt.arrays import Array, Index, Mask

# With more candidates than this for each place, a front is thinned on a grid before the exact greedy choice.
_CANDIDATES_PER_PLACE = 8


def nondominated(f: Array) -> Index:
    """Rows that no other row dominates, equal ones once. Rows that are not finite take no part."""
    rows = np.flatnonzero(np.isfinite(f).all(axis=1))
    if not len(rows) or f.shape[1] == 1:
        return rows[np.argsort(f[rows, 0], kind="stable")[:1]]
    return rows[moocore.is_nondominated(f[rows])]


def normalised(f: Array) -> Array:
    z = np.array(f, order="F")  # reductions down a column are many times faster in this layout
    z -= z.min(axis=0)
    span = z.max(axis=0)
    return z / np.where(span > 0, span, 1)


def worst_gap(a: Array, b: Array) -> Array:
    """max over objectives of a - b, for every pair of rows: (len(a), len(b))."""
    gap = a[:, 0, None] - b[:, 0]
    for j in range(1, a.shape[1]):
        np.maximum(gap, a[:, j, None] - b[:, j], out=gap)
    return gap


def within(f: Array, best: Array, delta: Array) -> Mask:
    """Rows of f that exceed some row of `best` by at most `delta` in every objective."""
    near = np.zeros(len(f), dtype=bool)
    if len(best):
        step = max(100_000 // len(best), 1)
        for start in range(0, len(f), step):
            near[start : start + step] = (worst_gap(f[start : start + step], best + delta) <= 0).any(axis=1)
    return near


def crowding(f: Array) -> Array:
    """Deb's crowding distance; infinite at the ends of each objective."""
    room = np.zeros(len(f))
    for column in f.T:
        order = column.argsort()
        ranked = column[order]
        room[order[1:-1]] += (ranked[2:] - ranked[:-2]) / (ranked[-1] - ranked[0] or 1)
        room[order[0]] = room[order[-1]] = np.inf
    return room


def thin(f: Array, most: int) -> Index:
    """At most `most` rows: the ends of each objective, and the lowest row in each cell of a grid."""
    if len(f) <= most:
        return np.arange(len(f))
    z = normalised(f)
    order = np.argsort(z.sum(axis=1))
    ends, z = np.unique(z.argmin(axis=0)), z[order]
    weights = np.random.default_rng(0).integers(1, 2**62, f.shape[1])  # a fixed hash of the cell
    room, best = max(most - len(ends), 1), order[:1]
    low, high = 1.0, 8.0 * most
    for _ in range(9):
        cells = np.sqrt(low * high)
        first = np.unique((z * cells).astype(np.int64) @ weights, return_index=True)[1]
        if len(first) > room:
            high = cells
            continue
        low, best = cells, order[first]
        if len(first) > 0.85 * room:
            break
    return np.union1d(ends, best)


def spread(f: Array, most: int, bonus: Array | None = None) -> Index:
    """Up to `most` rows of a front that keep the most hypervolume, sorted by the first objective.

    `bonus` multiplies a row's worth, to favour it among near neighbours.
    """
    bonus = np.ones(len(f)) if bonus is None else bonus
    rows = np.union1d(thin(f, _CANDIDATES_PER_PLACE * max(most, 100)), np.flatnonzero(bonus > 1))
    if len(rows) > most:
        choose = _drop_least if f.shape[1] == 2 else _add_greatest
        rows = rows[choose(normalised(f[rows]), most, bonus[rows])]
    return rows[np.argsort(f[rows, 0], kind="stable")]


def _drop_least(z: Array, most: int, bonus: Array) -> Index:
    """Two objectives: repeatedly drop the row whose own rectangle is smallest."""
    order = np.argsort(z[:, 0])
    a, b, worth = z[order, 0].tolist(), z[order, 1].tolist(), bonus[order].tolist()
    n = len(a)
    before, after, alive = list(range(-1, n - 1)), list(range(1, n + 1)), np.ones(n, dtype=bool)

    def area(i: int) -> float:
        return (a[after[i]] - a[i]) * (b[before[i]] - b[i]) * worth[i]

    heap = sorted((area(i), i) for i in range(1, n - 1))
    while n > most and heap:
        stale, i = heapq.heappop(heap)
        if area(i) > stale:  # a neighbour has gone since, and areas only grow
            heapq.heappush(heap, (area(i), i))
        else:
            alive[i], n = False, n - 1
            after[before[i]], before[after[i]] = after[i], before[i]
    return order[alive][:most]


def _add_greatest(z: Array, most: int, bonus: Array) -> Index:
    """Three or more objectives: repeatedly add the row that covers most along a fixed bundle of rays.

    Hypervolume is the mean, over rays from the reference point, of the distance to the front to the power
    m. That costs the same in any number of objectives.
    """
    m = z.shape[1]
    depth = (1.1 - z).astype(np.float32)
    rays = depth[thin(z, 1_000)].astype(float)
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    # Rays through the rows themselves resolve the front wherever it lies; each is weighted by the share of
    # a uniform bundle that it stands nearest to.
    uniform = np.abs(np.random.default_rng(0).standard_normal((4_000, m), dtype=np.float32))
    weight = 0.25 + np.bincount((uniform @ rays.T.astype(np.float32)).argmax(axis=1), minlength=len(rays))
    inverse = (weight[:, None] ** (1 / m) / rays).astype(np.float32)
    reach = np.outer(inverse[:, 0], depth[:, 0])
    for j in range(1, m):
        np.minimum(reach, np.outer(inverse[:, j], depth[:, j]), out=reach)
    reach = functools.reduce(np.multiply, [reach] * m)

    chosen = list(dict.fromkeys(z.argmin(axis=0).tolist()))[:most]
    covered = reach[:, chosen].max(axis=1)
    gains = np.maximum(reach - covered[:, None], 0).sum(axis=0, dtype=float)
    while len(chosen) < most:
        gains[chosen] = -np.inf
        chosen.append(int(np.argmax(gains * bonus)))
        # Only the few rays that the new row extends change anyone's gain.
        longer = np.flatnonzero(reach[:, chosen[-1]] > covered)
        old, new = covered[longer, None], reach[longer, chosen[-1], None]
        gains -= (np.clip(reach[longer], old, new) - old).sum(axis=0)
        covered[longer] = new[:, 0]
    return np.array(chosen)
