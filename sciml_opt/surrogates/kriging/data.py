"""Training rows in the form that Kriging needs: scaled, distinct and in one order."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from sciml_opt.arrays import Array, Index

# Scaled inputs closer than this are one input; scaled outputs closer than _SAME_OUTPUT are one value.
_SAME_INPUT = 1e-8
_SAME_OUTPUT = 1e-6


@dataclass(frozen=True)
class Data:
    """Distinct inputs `u` and outputs `v`, both in [0, 1], where y = offset + span * v."""

    u: Array
    v: Array
    offset: float
    span: float
    # Rows behind each mean where repeats clash, else 1; and their summed squared deviation from the means.
    counts: Array
    scatter: float
    # Known noise variance of each v, if any was given.
    noise: Array | None

    @classmethod
    def merge(cls, u: Array, y: Array, noise: Array | None = None) -> tuple[Self, Index]:
        """Merge repeated inputs. Also returns, for each given row, the distinct row that it became."""
        offset, span = float(y.min()), float(np.ptp(y))
        span = span if span > 1e-14 * abs(offset) else abs(offset) or 1.0
        v = (y - offset) / span
        first, group = _groups(u)
        counts = np.bincount(group).astype(float)
        if noise is not None:
            precision = 1 / np.maximum(noise / span**2, 1e-30)
            total = np.bincount(group, precision)
            means = np.bincount(group, precision * v) / total
            return cls(u[first], means, offset, span, np.ones_like(counts), 0.0, 1 / total), group
        means = np.bincount(group, v) / counts
        deviation = np.bincount(group, (v - means[group]) ** 2)
        clash = deviation > _SAME_OUTPUT**2
        scatter = float(deviation[clash].sum())
        return cls(u[first], means, offset, span, np.where(clash, counts, 1.0), scatter, None), group

    @property
    def repeats(self) -> float:
        """Degrees of freedom in `scatter`."""
        return float(self.counts.sum() - len(self.v)) if self.scatter else 0.0

    def part(self, rows: Index) -> Self:
        counts, noise = self.counts[rows], None if self.noise is None else self.noise[rows]
        scatter = self.scatter * float((counts - 1).sum()) / max(self.repeats, 1)
        return replace(self, u=self.u[rows], v=self.v[rows], counts=counts, scatter=scatter, noise=noise)

    def for_search(self, rows: int, rng: np.random.Generator) -> Self:
        """At most `rows` rows, rounded so that other units lead the search along the very same path."""
        some = self.part(np.sort(rng.permutation(len(self.v))[:rows]))
        v, noise = (None if a is None else a.astype(np.float32).astype(float) for a in (some.v, some.noise))
        return replace(some, u=_rounded(some.u), v=v, scatter=float(np.float32(some.scatter)), noise=noise)  # type: ignore[arg-type]


def _rounded(u: Array) -> Array:
    return np.round(u * 2.0**24) / 2.0**24


def _groups(u: Array) -> tuple[Index, Index]:
    """One representative row for each distinct input, in sorted order, and each row's group."""
    _, first, group = np.unique(_rounded(u), axis=0, return_index=True, return_inverse=True)
    pairs = KDTree(u[first]).query_pairs(_SAME_INPUT, p=np.inf, output_type="ndarray")
    if len(pairs):  # near neighbours that rounding sent to different cells
        links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(first), len(first)))
        joined = connected_components(links, directed=False)[1]
        first, group = first[np.unique(joined, return_index=True)[1]], joined[group]
    return first, group
