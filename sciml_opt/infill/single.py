"""Criteria for one objective. The improvements are logs, which keep their digits far from the best point."""

import numpy as np
from scipy.special import ndtri

from sciml_opt.arrays import Array, Index
from sciml_opt.infill.candidates import Candidates
from sciml_opt.infill.improvement import log_h

# The quantile that EQI lowers, and the alternatives among which the knowledge gradient may choose.
_QUANTILE, _ALTERNATIVES = ndtri(0.9), 120


def _log_improvement(gap: Array, std: Array) -> Array:
    return (np.log(std) + log_h(gap / std))[:, 0]


def expected_improvement(c: Candidates) -> Array:
    """Jones, Schonlau and Welch. Under noise, on the least mean among the sampled points."""
    return _log_improvement(c.front.min() - c.mean, c.std)


def lower_bound(c: Candidates) -> Array:
    return (2 * c.std - c.mean)[:, 0]


def mean_squared_error(c: Candidates) -> Array:
    return np.log(np.square(c.std / c.scale).sum(axis=1))


def augmented_improvement(c: Candidates) -> Array:
    """Huang et al. The factor 1 - noise / total is written so that it does not cancel."""
    target, total = c.mean[c.known[np.argmin((c.mean + c.std)[c.known])]], np.hypot(c.std, c.noise)
    return _log_improvement(target - c.mean, c.std) + np.log(c.step / (total + c.noise))[:, 0]


def quantile_improvement(c: Candidates) -> Array:
    """Picheny et al., for one more call."""
    least = (c.mean + _QUANTILE * c.std)[c.known].min()
    return _log_improvement(least - c.mean - _QUANTILE * c.noise * c.std / np.hypot(c.std, c.noise), c.step)


def log_envelope_gain(a: Array, b: Array) -> Array:
    """For each row, log(E max(a + b Z) - max a), by walking along the upper envelope from its top at Z = 0."""
    found = np.full(len(a), -np.inf)
    for slopes in (b, -b):
        rows, line = np.arange(len(a)), a.argmax(axis=1)
        while len(rows):
            rise = slopes[rows] - slopes[rows, line][:, None]
            with np.errstate(all="ignore"):
                meets = np.where(rise > 0, (a[rows, line][:, None] - a[rows]) / rise, np.inf)
            line = meets.argmin(axis=1)
            at, rise = (table[np.arange(len(rows)), line] for table in (meets, rise))
            # Past eight standard deviations, only the first corner matters.
            going = (at < 8) | ((at < np.inf) & (found[rows] < -30))
            rows, line, at, rise = rows[going], line[going], at[going], rise[going]
            found[rows] = np.logaddexp(found[rows], np.log(rise) + log_h(-at))
            rows, line = rows[at < 8], line[at < 8]
    return found


def _knowledge(c: Candidates, among: Index) -> Array:
    mean, total = c.mean[:, 0], np.hypot(c.std, c.noise)
    among = among[np.argsort((c.mean - 2 * c.std)[among, 0], kind="stable")[:_ALTERNATIVES]]
    # A point that looks best as it is would otherwise gain nothing from being confirmed.
    own = np.where(c.feasible, mean, np.maximum(mean, mean[among].min()))
    a = -np.column_stack([np.broadcast_to(mean[among], (len(mean), len(among))), own])
    return log_envelope_gain(a, np.hstack([c.covariance(among)[0].T / total, c.step]))


def approximate_knowledge(c: Candidates) -> Array:
    """Scott, Frazier and Powell: the alternatives are the sampled points and the candidate."""
    return _knowledge(c, c.known)


def correlated_knowledge(c: Candidates) -> Array:
    """Frazier, Powell and Dayanik: every feasible point is an alternative. Of many, the likeliest winners count."""
    rows = np.flatnonzero(c.feasible)
    if len(rows) > _ALTERNATIVES:
        scores = c.rng.standard_normal((4 * _ALTERNATIVES, 1))
        # Winners when the means move along the covariance with a random point, which spreads them over the basins.
        pivots = c.rng.choice(rows, len(scores))
        moves = c.covariance(pivots)[0][:, rows] / c.std[pivots]
        winners = rows[np.argmin(c.mean[rows, 0] + 1.5 * scores * moves, axis=1)]
        rows = np.unique([rows[np.argmin(c.mean[rows])], *winners])
    return _knowledge(c, rows)
