"""Test functions on the unit cube, and noise scaled to their spread."""

from dataclasses import dataclass
from functools import cached_property

import moocore
import numpy as np
from scipy.optimize import minimize
from scipy.stats import qmc

_A = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
_P = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def branin(u):
    a, b = 15 * u[:, 0] - 5, 15 * u[:, 1]
    bowl = (b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6) ** 2
    return bowl + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


def hartmann(u):
    d = u.shape[1]
    return -np.exp(-(_A[:, :d] * (u[:, None] - _P[:, :d]) ** 2).sum(axis=2)) @ [1, 1.2, 3, 3.2]


def rosenbrock(u):
    x = 15 * u - 5
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1)


def branin_currin(u):
    a, b = u.T
    ratio = (2300 * a**3 + 1900 * a**2 + 2092 * a + 60) / (100 * a**3 + 500 * a**2 + 4 * a + 20)
    return np.column_stack([branin(u), (1 - np.exp(-0.5 / np.maximum(b, 1e-12))) * ratio])


def dtlz2(u):
    radius, angle = 1 + ((u[:, 1:] - 0.5) ** 2).sum(axis=1), u[:, 0] * np.pi / 2
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


@dataclass(frozen=True)
class Problem:
    function: object
    dims: int
    calls: int
    reference: tuple = ()

    def true(self, u):
        return self.function(u).reshape(len(u), -1)

    @cached_property
    def _sample(self):
        u = qmc.Sobol(self.dims, rng=0).random(2**16)
        return u, self.true(u)

    @cached_property
    def spread(self):
        return self._sample[1].std(axis=0)

    @cached_property
    def best(self):
        """The least value, or the hypervolume of the true front."""
        u, y = self._sample
        if self.reference:
            edges = np.vstack([np.column_stack([u[:, 0], np.full_like(u[:, 1:], v)]) for v in (0.5, 1)])
            return moocore.hypervolume(np.vstack([y, self.true(edges)]), ref=self.reference)
        box = [(0, 1)] * self.dims
        return min(
            minimize(lambda x: self.true(x[None])[0, 0], x, bounds=box).fun for x in u[y[:, 0].argsort()[:20]]
        )

    def noisy(self, level, uneven, seed):
        """Uneven noise grows with the first input, from a fifth of the level to 1.8 times it."""
        rng = np.random.default_rng([seed, 7])

        def draw(u):
            size = level * self.spread * (0.2 + 1.6 * u[:, :1] if uneven else 1)
            return self.true(u) + size * rng.standard_normal((len(u), len(self.spread)))

        return draw

    def loss(self, u):
        """Regret over the output's spread, or the share of the true hypervolume that is missing."""
        if self.reference:
            return 1 - moocore.hypervolume(self.true(u), ref=self.reference) / self.best
        return float((self.true(u).min() - self.best) / self.spread[0])


PROBLEMS = {
    "branin": Problem(branin, 2, 40),
    "hartmann4": Problem(hartmann, 4, 50),
    "hartmann6": Problem(hartmann, 6, 60),
    "rosenbrock4": Problem(rosenbrock, 4, 50),
    "branin_currin": Problem(branin_currin, 2, 40, (18, 6)),
    "dtlz2": Problem(dtlz2, 3, 40, (1.1, 1.1)),
}
NOISES = [(level, uneven) for level in (0.05, 0.2) for uneven in (False, True)]
