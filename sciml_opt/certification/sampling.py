"""Drawing the members that a plan tests."""

import numpy as np

from sciml_opt.arrays import Array, Index
from sciml_opt.certification.bounds import Plan


def draw(plan: Plan, members: Array, rng: np.random.Generator) -> Index:
    """Rows of `members`, the set's unknown ones, in random order. Two cells may draw the member they share."""
    if plan.claim.cells and plan.draws:
        return rng.permutation(draw_from_cells(members, plan.draws, rng))
    return rng.choice(len(members), plan.draws, replace=False)


def draw_from_cells(members: Array, cells: int, rng: np.random.Generator) -> Index:
    """One independent draw from each of `cells` compact cells of equal weight.

    The members are put in a row, and cell i is the stretch from i N/n to (i + 1) N/n of it, so a member on
    a boundary is shared. Any order gives every member the same weight; this one also makes cells compact.
    """
    size = len(members)
    span = np.ptp(members, axis=0)
    order, stretches = np.arange(size), [(0, cells)]
    while stretches:
        first, last = stretches.pop()
        start, stop = -(-first * size // cells), last * size // cells
        if last - first > 1 and stop - start > 1:
            inside = members[order[start:stop]]
            widest = np.argmax(inside[:: len(inside) // 500 + 1].std(axis=0) / np.where(span > 0, span, 1))
            middle = (first + last) // 2
            rank = np.clip(middle * size // cells - start, 0, stop - start - 1)
            order[start:stop] = order[start:stop][np.argpartition(inside[:, widest], rank)]
            stretches += [(first, middle), (middle, last)]
    return order[(np.arange(cells) * size + rng.integers(size, size=cells)) // cells]
