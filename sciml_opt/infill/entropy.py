"""PESMO (Hernández-Lobato et al.): how much a call would tell about where the Pareto set lies."""

import numpy as np
from scipy.special import log_ndtr

from sciml_opt.arrays import Array, Index
from sciml_opt.infill.candidates import Candidates
from sciml_opt.optimizers.pareto import nondominated, spread

# Pareto sets that are drawn, the members of each, the points they are drawn among, and the sampled points heeded.
_SETS, _MEMBERS, _AMONG, _HEEDED = 6, 6, 200, 25


def _not_all_positive(mean: Array, variance: Array) -> tuple[Array, Array]:
    """The moments of independent normals, along the first axis, given that they are not all positive."""
    z = np.clip(mean / np.sqrt(variance), -30, 5)
    each = log_ndtr(z)
    pull = -np.exp(each.sum(axis=0) - each - z**2 / 2) / np.sqrt(2 * np.pi) / -np.expm1(each.sum(axis=0))
    return mean + pull * np.sqrt(variance), variance * np.clip(1 - pull * (pull + z), 1e-3, 1e3)


def conditioned_variance(mean: Array, variance: Array, cross: Array, rows: Index, members: int) -> Array:
    """Each point's variance (objectives, points), given that the first `members` of `rows` are dominated neither by
    the other rows nor by that point. `cross` is the rows' covariance with every point."""
    pairs = np.array([(i, k) for i in range(members) for k in range(len(rows)) if i != k], dtype=int).reshape(
        -1, 2
    )
    eye = np.eye(len(rows))
    differences, prior, start = eye[pairs[:, 0]] - eye[pairs[:, 1]], cross[..., rows], mean[:, rows]
    # Expectation propagation, with one Gaussian site on each difference in each objective.
    precision, shift = np.zeros((2, len(mean), len(pairs)))
    for _ in range(20):
        weights = differences.T * precision[:, None] @ differences
        inverse = np.linalg.inv(eye + weights @ prior)
        gain, moved = (
            inverse @ weights,
            inverse @ ((shift @ differences)[..., None] - weights @ start[..., None]),
        )
        centre = (start + (prior @ moved)[..., 0]) @ differences.T
        width = np.maximum((differences @ (prior @ inverse) * differences).sum(axis=2), 1e-12)
        cavity = 1 / np.maximum(1 / width - precision, 1e-3 / width)
        outside = cavity * (centre / width - shift)
        matched, matched_width = _not_all_positive(outside, cavity)
        # A site of negative precision could make the covariance indefinite, so it only moves the mean.
        matched_width = np.minimum(matched_width, cavity)
        precision += 0.3 * (1 / matched_width - 1 / cavity - precision)
        shift += 0.3 * (matched / matched_width - outside / cavity - shift)

    mean, reduced = mean + (moved * cross).sum(axis=1), gain @ cross
    variance, cross = variance - (cross * reduced).sum(axis=1), cross - prior @ reduced
    # Each point with the members, which its own factors then update one after another.
    own = rows[:members]
    joint = np.empty((*mean.shape, members + 1, members + 1))
    joint[..., 1:, 1:], joint[..., 0, 0] = cross[:, None, :members][..., own], variance
    joint[..., 0, 1:] = joint[..., 1:, 0] = cross[:, :members].mT
    centres = np.concatenate([mean[..., None], np.repeat(mean[:, None, own], mean.shape[1], axis=1)], axis=2)
    for i in range(1, members + 1):
        along = joint[..., i] - joint[..., 0]
        gap, width = centres[..., i] - centres[..., 0], np.maximum(along[..., i] - along[..., 0], 1e-12)
        matched, matched_width = _not_all_positive(gap, width)
        centres += along * ((matched - gap) / width)[..., None]
        joint += (
            along[..., None] * along[..., None, :] * ((matched_width - width) / width**2)[..., None, None]
        )
    return joint[..., 0, 0]


def predictive_entropy(c: Candidates) -> Array:
    mean, variance, noise = (c.mean / c.scale).T, (c.std / c.scale).T ** 2, (c.noise / c.scale).T ** 2 + 1e-6
    feasible, units = np.flatnonzero(c.feasible), c.scale[:, None, None] ** 2
    hopeful = feasible[nondominated((c.mean - c.std)[feasible])]
    among = np.unique(
        [*c.rng.permutation(hopeful)[: _AMONG // 2], *c.rng.permutation(feasible)[: _AMONG // 2]]
    )
    values, vectors = np.linalg.eigh(c.covariance(among)[..., among] / units)
    heeded = c.known[np.argsort((c.mean / c.scale)[c.known].sum(axis=1))[:_HEEDED]]
    found = np.zeros(len(c.mean))
    for _ in range(_SETS):
        normals = np.sqrt(np.maximum(values, 0)) * c.rng.standard_normal(values.shape)
        draw = (mean[:, among] + (vectors @ normals[..., None])[..., 0]).T
        best = nondominated(draw)
        members = among[best[spread(draw[best], _MEMBERS)]]
        rows = np.append(members, np.setdiff1d(heeded, members))
        left = conditioned_variance(mean, variance, c.covariance(rows) / units, rows, len(members))
        found += np.log((variance + noise) / (np.maximum(left, 0) + noise)).sum(axis=0) / 2 / _SETS
    return np.log(np.maximum(found, 1e-12))
