"""Space-filling Latin hypercubes, new or as an extension of an existing design."""

from typing import Any

import numpy as np

from sciml_opt.arrays import Array, Index, as_bounds, as_count, as_matrix
from sciml_opt.errors import InputError

MAX_VALUES = 100_000_000
# Past this many points the distance matrix costs more than the spreading gains.
_MOST_SPREAD = 2_000
# Spreading drives a small design onto a shell round the centre, where a bowl looks flat. So the squared radii
# keep this share of the variance that they have in the cube.
_RADIAL = 0.6


def latin_hypercube(n: int, bounds: Any, *, seed: int = 0, existing: Any = None) -> Array:
    """`n` space-filling points within `bounds`, with shape (n, variables).

    With `existing` rows, each variable's range is cut into len(existing) + n slices. The new points take
    slices that are still empty and keep away from the old points. Only the new points are returned.
    """
    box = as_bounds(bounds)
    n = as_count(n, "n", least=1, most=MAX_VALUES // len(box))
    lower, span = box[:, 0], box[:, 1] - box[:, 0]
    old = np.empty((0, len(box))) if existing is None else as_matrix(existing, "existing", finite=True)
    if old.shape[1] != len(box):
        raise InputError(f"existing has {old.shape[1]} columns, but bounds has {len(box)} variables.")
    rng = np.random.default_rng(as_count(seed, "seed"))
    return lower + span * unit_hypercube(n, (old - lower) / np.where(span > 0, span, 1), rng)


def unit_hypercube(n: int, existing: Array, rng: np.random.Generator) -> Array:
    """`n` more points in the unit cube, given `existing` with shape (rows, variables)."""
    from pydoe import lhs  # half a second to import, and only sampling needs it

    total = len(existing) + n
    scaled = lhs(existing.shape[1], samples=n, seed=rng) * n
    rank = np.minimum(scaled.astype(int), n - 1)
    slices = np.column_stack([_free_slices(column, total, n) for column in existing.T])
    points = (np.take_along_axis(slices, rank, axis=0) + scaled - rank) / total
    return _spread(points, existing, rng) if n > 1 and total <= _MOST_SPREAD else points


def _free_slices(column: Array, total: int, n: int) -> Index:
    taken = np.clip((column * total).astype(int), 0, total - 1)
    free = np.setdiff1d(np.arange(total), taken)
    return free[((np.arange(n) + 0.5) * len(free) / n).astype(int)]


def _spread(points: Array, existing: Array, rng: np.random.Generator) -> Array:
    """Lower the Morris-Mitchell criterion by swaps within columns, which keep the Latin property."""
    from scipy.spatial.distance import cdist

    n, d = points.shape
    x = np.vstack([points, existing])
    squared = cdist(x[:n], x, "sqeuclidean")
    np.fill_diagonal(squared, np.inf)

    def crowding(squared_distances: Array) -> Array:
        return np.sum(np.square(np.square(1 / np.maximum(squared_distances, 1e-12))), axis=-1)

    radii = np.square(x - 0.5).sum(axis=1) - d / 12
    least = min(_RADIAL * len(x) * d / 180, radii @ radii)
    for _ in range(min(20 * n, 2_000) if d > 1 else 0):
        some = rng.integers(n, size=4)
        a, column = some[np.argmax(crowding(squared[some]))], rng.integers(d)
        partners = (a + rng.integers(1, n, size=12)) % n
        change = (x[partners, column, None] - x[:, column]) ** 2 - (x[a, column] - x[:, column]) ** 2
        change[:, a] = change[np.arange(len(partners)), partners] = 0
        new_a, new_b = squared[a] + change, squared[partners] - change
        gain = crowding(squared[a]) + crowding(squared[partners]) - crowding(new_a) - crowding(new_b)
        outward = (x[partners, column] - 0.5) ** 2 - (x[a, column] - 0.5) ** 2
        gain[radii @ radii + 2 * outward * (radii[a] - radii[partners] + outward) < least] = 0
        best = np.argmax(gain)
        if gain[best] > 0:
            b = partners[best]
            x[[a, b], column] = x[[b, a], column]
            radii[[a, b]] += outward[best], -outward[best]
            squared[a], squared[b] = new_a[best], new_b[best]
            squared[:, a], squared[:, b] = new_a[best, :n], new_b[best, :n]
    return x[:n]


def farthest_points(candidates: Array, existing: Array, n: int) -> Index:
    """Up to `n` candidates, each as far as possible from `existing` and from those chosen before it."""
    from scipy.spatial import KDTree

    gap = KDTree(existing).query(candidates)[0] if len(existing) else np.full(len(candidates), np.inf)
    chosen: list[int] = []
    while len(chosen) < n and gap.max(initial=0) > 0:
        chosen.append(int(np.argmax(gap)))
        gap = np.minimum(gap, np.linalg.norm(candidates - candidates[chosen[-1]], axis=1))
    return np.array(chosen, dtype=np.intp)
