"""Noticing that a model is noisy although its study does not say so."""

import numpy as np
from scipy.spatial import KDTree

from sciml_opt.arrays import Array, central_range
from sciml_opt.study.domain import Domain
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.strategy import Proposal
from sciml_opt.surrogates.surrogate import Surrogate

# A twin is this share of one range away: a new point, at which no deterministic output can have changed.
_APART = 1e-13


def _yardstick(evidence: Evidence, given: dict[str, float]) -> Array:
    usual = 0.01 * central_range(evidence.y) + 1e-9 * np.abs(evidence.y[evidence.ok]).max(axis=0, initial=0)
    return np.minimum(usual, [given.get(name, np.inf) for name in evidence.problem.outputs])


def disagreement(domain: Domain, evidence: Evidence, given: dict[str, float]) -> str | None:
    """An output that differs between two calls at one point, in words."""
    calls = evidence[evidence.ok & (evidence.roles != "data")]
    if len(calls.x) < 2:
        return None
    gaps, others = KDTree(u := domain.unit(calls.x)).query(u, k=2, distance_upper_bound=10 * _APART)
    first, second = calls.y[others[gaps[:, 1] < np.inf].T]
    for row, k in np.argwhere(np.abs(first - second) > 0.03 * _yardstick(evidence, given)):
        return f"{evidence.problem.outputs[k]} was {first[row, k]:.6g} and {second[row, k]:.6g} at the same point"
    return None


def probe(
    domain: Domain, evidence: Evidence, surrogate: Surrogate, given: dict[str, float]
) -> list[Proposal]:
    """One twin of an earlier call, once the surrogate can explain the calls only by noise."""
    if "probe" in evidence.roles[evidence.ok] or np.sum(evidence.roles == "probe") > 2:
        return []
    if not len(x := evidence.x[evidence.ok & (evidence.roles != "data")][::-1][:30]):
        return []
    yardstick = _yardstick(evidence, given) + 1e-300
    # An optimum leans on its constraints, where even slight noise makes a lucky draw look feasible.
    limited = [any(name in c.names for c in domain.problem.constraints) for name in domain.problem.outputs]
    sign = np.median((surrogate.noise_std(x) / yardstick * np.where(limited, 5, 1)).max(axis=1))
    space = domain.space
    free = ~space.integer & np.array([v.reach[0] < v.reach[1] for v in domain.problem.variables])
    if not free.any() and len(x) >= 15:
        # A grid of noisy calls can be interpolated as a rough surface, and once it is full no fresh call tests it.
        sign = max(sign, np.median((np.abs(surrogate.held_out().errors) / yardstick).max(axis=1)) / 2)
    # Where every variable is discrete, the twin is a true repeat, so it takes stronger signs.
    if sign < (0.25 if free.any() else 2):
        return []
    low, high = np.transpose([variable.reach for variable in domain.problem.variables])
    # At a bound, an output may be singular.
    inside = free & (x > low) & (x < high)
    step = np.maximum(_APART * (high - low), np.spacing(np.abs(x)))
    twins = x + np.where(inside & (np.cumsum(inside, axis=1) == 1), step, 0)
    usable = (inside.any(axis=1) | ~free.any()) & (domain.allowed(twins) | ~domain.allowed(x))
    return [Proposal(twin, "probe") for twin in twins[usable][:1]]
