"""A model's predictions at every pair of a design and a node."""

import functools

import numpy as np
import torch

from sciml_opt.arrays import Array
from sciml_opt.surrogates.base import Regressor

# Predictions that are held at once.
BLOCK = 1 << 18


class Grid:
    """For nodes that are the same at every design. With a product form, all pairs are one matrix product."""

    def __init__(self, model: Regressor, random: list[int], nodes: Array) -> None:
        """`nodes` holds scaled values, one column for each input in `random`."""
        self.model, self.random, self.nodes, self.expansion = model, random, nodes, model.expansion()
        if self.expansion is not None:
            self.right = self._product(nodes, random).T

    def _product(self, columns: Array, inputs: list[int]) -> torch.Tensor:
        assert self.expansion is not None
        values = self.expansion.weights.new_tensor(columns)
        factors = (self.expansion.factors(k, column) for k, column in zip(inputs, values.T, strict=True))
        return functools.reduce(torch.mul, factors, values.new_ones(len(values), len(self.expansion.weights)))

    def __call__(self, u: Array) -> Array:
        """(designs, nodes), from rows of scaled inputs whose random columns are ignored."""
        if self.expansion is None:
            points = np.repeat(u[:, None], len(self.nodes), axis=1)
            points[..., self.random] = self.nodes
            return self.model.predict(points.reshape(-1, u.shape[1])).reshape(len(u), -1)
        fixed = [k for k in range(u.shape[1]) if k not in self.random]
        left = self._product(u[:, fixed], fixed) * self.expansion.weights
        return self.expansion.output(left @ self.right).cpu().numpy()


def weighted_moments(values: Array, weights: Array) -> tuple[Array, Array]:
    """Mean and standard deviation along the last axis."""
    with np.errstate(invalid="ignore", over="ignore"):
        mean = values @ weights
        return mean, np.sqrt(np.square(values - mean[..., None]) @ weights)
