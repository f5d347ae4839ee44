"""The box that an optimiser searches: each variable's own values, and the unit cube behind them."""

from dataclasses import dataclass

import numpy as np

from sciml_opt.arrays import Array, Mask


@dataclass(frozen=True)
class Space:
    lower: Array
    upper: Array
    # Variables that take whole numbers only, and those among them whose numbers have no order.
    integer: Mask
    unordered: Mask

    @property
    def dims(self) -> int:
        return len(self.lower)

    def values(self, u: Array) -> Array:
        """Points of the unit cube as variable values. Each whole number gets an equal share of the cube."""
        x = self.lower + u * (self.upper - self.lower + self.integer)
        return np.minimum(np.where(self.integer, np.floor(x), x), self.upper)

    def unit(self, x: Array) -> Array:
        span = self.upper - self.lower + self.integer
        return (x - self.lower + 0.5 * self.integer) / np.where(span > 0, span, 1)
