"""Fieldsend and Everson's rolling tide: an evolutionary search that goes by running means, with no surrogate."""

import numpy as np

from sciml_opt.optimizers.pareto import nondominated
from sciml_opt.study.domain import Domain
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.plain.yardstick import Yardstick
from sciml_opt.study.strategy import Proposal


def rolling_tide(
    domain: Domain,
    evidence: Evidence,
    yardstick: Yardstick,
    turns: range,
    closing: bool,
    rng: np.random.Generator,
) -> list[Proposal]:
    """Even turns breed a child from the archive. Odd ones, and all when `closing`, call its least-sampled member."""
    problem, space = evidence.problem, domain.space
    x, group, counts = np.unique(evidence.x[evidence.ok], axis=0, return_inverse=True, return_counts=True)
    means = np.column_stack([np.bincount(group, column) / counts for column in evidence.y[evidence.ok].T])
    breach = yardstick.breach(problem, x, means).sum(axis=1)
    rows = np.flatnonzero(breach == breach.min())
    archive, chosen = rows[nondominated(problem.terms(x, means)[rows, : len(problem.objectives)])], []
    for turn in turns if len(archive) else ():
        a, b = space.unit(domain.searched(x[rng.choice(archive, (2, 20)).ravel()])).reshape(2, 20, -1)
        # Simulated binary crossover of index 15, four times in five, then a Gaussian step in one variable.
        r = rng.random(a.shape)
        stretch = np.where(r < 0.5, 2 * r, 0.5 / (1 - r)) ** (1 / 16) * rng.choice([-1, 1], a.shape)
        u = np.where(rng.random((20, 1)) < 0.8, (a + b + stretch * (a - b)) / 2, a)
        u[np.arange(20), rng.integers(space.dims, size=20)] += 0.2 * rng.standard_normal(20)
        children = domain.nudged(domain.codes(space.values(np.clip(u, 0, 1))), 0, rng)
        if turn % 2 or closing or not len(children):
            row = archive[np.argmin(counts[archive])]
            counts[row] += 1
            chosen.append(Proposal(x[row], "resample"))
        else:
            chosen.append(Proposal(children[0], "improve"))
    return chosen
