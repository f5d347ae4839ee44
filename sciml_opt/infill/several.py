"""Criteria for several objectives, whose surrogates are taken as independent."""

import itertools

import numpy as np
from scipy.special import ndtr, ndtri

from sciml_opt.arrays import Array
from sciml_opt.infill.candidates import Candidates
from sciml_opt.optimizers.pareto import nondominated, spread, worst_gap

# The grid that hypervolume is summed over has at most this many columns. A longer front is thinned to fit.
_COLUMNS = 2_000


def hypervolume_gain(mean: Array, std: Array, front: Array, reference: Array) -> Array:
    """The expected gain, exactly: the integral, over all that the front leaves free, of the chance to dominate it."""
    m = front.shape[1]
    if len(front) > (most := min(max(int(_COLUMNS ** (1 / (m - 1))) - 1, 1), 100)):
        front = front[spread(front, most)]
    front = np.minimum(front, reference)
    edges = [np.append(np.unique(column), end) for column, end in zip(front.T, reference, strict=True)]

    def below(j: int) -> Array:
        """The integral of P(objective j <= t) up to each edge."""
        z = (edges[j] - mean[:, j, None]) / std[:, j, None]
        return std[:, j, None] * (z * ndtr(z) + np.exp(-np.minimum(z**2, 1e4) / 2) / np.sqrt(2 * np.pi))

    corners = np.array(list(itertools.product(*(np.append(-np.inf, own[:-1]) for own in edges[:-1]))))
    tops = np.where(worst_gap(front[:, :-1], corners) <= 0, front[:, -1:], reference[-1]).min(axis=0)
    gain = below(m - 1)[:, np.searchsorted(edges[-1], tops)]
    for j in range(m - 1):
        widths = np.maximum(np.diff(below(j), axis=1, prepend=0), 0)
        gain = np.einsum("nij,ni->nj", gain.reshape(len(mean), widths.shape[1], -1), widths)
    return np.maximum(gain[:, 0], 0)


def expected_hypervolume(c: Candidates) -> Array:
    """Emmerich's EHI. Under noise, of the mean as one more call would move it."""
    return np.log(
        hypervolume_gain(c.mean / c.scale, c.step / c.scale, c.front / c.scale, c.reference / c.scale)
        + 1e-300
    )


def s_metric(c: Candidates) -> Array:
    """Ponweiser et al.'s SMS-EGO: the hypervolume that an optimistic outcome adds, or minus how far it is dominated."""
    m, front = c.mean.shape[1], c.front / c.scale
    hoped = (c.mean + ndtri(0.5 * 0.5 ** (1 / m)) * c.std) / c.scale
    margin = np.ptp(front, axis=0) / (len(front) + (1 - 2.0**-m) * c.left)
    beaten = worst_gap(front, hoped + margin) <= 0
    penalty = (np.prod(1 + np.maximum(hoped - front[:, None], 0), axis=2) - 1) * beaten
    gain = hypervolume_gain(hoped, np.full_like(hoped, 1e-12), front, c.reference / c.scale)
    return np.where(penalty.max(axis=0) > 0, -penalty.max(axis=0), gain)


def active_learning(c: Candidates) -> Array:
    """Zuluaga et al.'s epsilon-PAL: the longest box among the points that cannot be discarded yet."""
    m, rows, epsilon = c.mean.shape[1], np.flatnonzero(c.feasible), 0.01
    reach = np.sqrt(2 * np.log(m * len(c.mean) * (np.pi * c.sampled.sum()) ** 2 / 0.3) / 9) * c.std
    low, high = (c.mean - reach) / c.scale, (c.mean + reach) / c.scale
    pessimistic = rows[nondominated(high[rows])]
    live = worst_gap(high[pessimistic] - epsilon, low).min(axis=0) > 0
    live[pessimistic] = True
    diagonal = np.linalg.norm(high - low, axis=1)
    return np.where(live, diagonal, -1 / (1 + diagonal))
