"""What a criterion is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sciml_opt.arrays import Array, Index, Mask
from sciml_opt.optimizers.pareto import nondominated


@dataclass(frozen=True)
class Candidates:
    """Points that could be called next, and the surrogate's belief about their objectives, all minimised.

    `mean`, `std` and `noise` have the shape (points, objectives). `std` is the doubt about the mean response, and
    `noise` the standard deviation of one more call.
    """

    variables: Mapping[str, Array]
    mean: Array
    std: Array
    noise: Array
    # The points that have been called or are under way, and those that more likely than not meet the constraints.
    sampled: Mask
    feasible: Mask
    # Maps some rows to their covariance with every point: (objectives, rows, points). Kriging only.
    covariance: Callable[[Index], Array]
    # For each objective, the size of a gain that matters; the calls that are left; and a seeded generator.
    scale: Array
    left: int
    rng: np.random.Generator

    @cached_property
    def known(self) -> Index:
        """The sampled rows that are feasible."""
        return np.flatnonzero(self.sampled & self.feasible)

    @cached_property
    def front(self) -> Array:
        """Their non-dominated means. With one objective, the least."""
        return self.mean[self.known][nondominated(self.mean[self.known])]

    @cached_property
    def reference(self) -> Array:
        """The corner from which hypervolume is measured."""
        return self.front.max(axis=0) + 0.2 * np.maximum(self.scale, np.ptp(self.front, axis=0))

    @cached_property
    def step(self) -> Array:
        """The standard deviation of the change in a point's own mean when it is called."""
        return self.std**2 / np.hypot(self.std, self.noise)
