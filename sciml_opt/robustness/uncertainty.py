"""A problem's uncertain inputs. A centre is a full row of codes, with each random variable at its mean."""

import itertools

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.problem.problem import Problem
from sciml_opt.problem.variables import FARTHEST
from sciml_opt.sampling.marginals import cubature, quasi_uniform


class Uncertainty:
    """Scores z place the random inputs, and offsets b in [-1, 1] the tolerances and intervals."""

    def __init__(self, problem: Problem, farthest: float = np.inf) -> None:
        """Scores are cut off at `farthest`."""
        self.variables, self.mixing, self.farthest = problem.variables, problem.mixing, farthest
        self.random = [j for j, v in enumerate(self.variables) if v.law is not None]
        self.boxed = [j for j, v in enumerate(self.variables) if v.radius]
        # Whether some distribution moves with the design, or with the box.
        self.moving = any(not self.variables[j].fixed or j in self.boxed for j in self.random)
        self._rules: dict[int, tuple[Array, Array]] = {}
        self._boxes: dict[int, Array] = {}

    def shifted(self, centres: Array, b: Array) -> Array:
        """Leading axes broadcast."""
        x = centres + np.zeros((*b.shape[:-1], 1))
        for i, j in enumerate(self.boxed):
            x[..., j] = self.variables[j].shifted(centres[..., j], b[..., i])
        return x

    def scattered(self, centres: Array, z: Array) -> Array:
        x, z = centres + np.zeros((*z.shape[:-1], 1)), np.clip(z, -self.farthest, self.farthest)
        for i, j in enumerate(self.random):
            variable = self.variables[j]
            still = variable.fixed and not variable.radius
            x[..., j] = variable.scattered(
                variable.codes(np.array(variable.lower)) if still else centres[..., j], z[..., i]
            )
        return x

    def correlated(self, independent: Array) -> Array:
        """Scores at which the model may be called."""
        z = independent if self.mixing is None else independent @ self.mixing.T
        return np.clip(z, -FARTHEST, FARTHEST)

    def rule(self, size: int) -> tuple[Array, Array]:
        if size not in self._rules:
            some = [self.variables[j] for j in self.random]
            self._rules[size] = cubature([v.typical() for v in some], size, self.mixing)
        return self._rules[size]

    def box(self, size: int) -> Array:
        """About `size` offsets: a grid where that has three levels, else the centre, corners and edges."""
        dims = len(self.boxed)
        if size not in self._boxes:
            levels = int(size ** (1 / dims) + 1e-9)
            if levels >= 3:
                b = np.array(list(itertools.product(np.linspace(-1, 1, levels), repeat=dims)))
            else:
                spread = 2 * quasi_uniform(size, dims) - 1
                corners = np.unique(np.sign(spread), axis=0)[: size * 3 // 4]
                b = np.vstack([np.zeros(dims), corners, np.clip(1.5 * spread, -1, 1)])[:size]
            self._boxes[size] = b.astype(float)
        return self._boxes[size]
