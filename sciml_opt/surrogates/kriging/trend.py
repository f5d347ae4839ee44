"""The trend: a GPyTorch mean that is linear in its coefficients, so that they can be profiled out."""

import functools
import itertools
import math
from collections.abc import Sequence

import gpytorch
import numpy as np
import torch
from torch import Tensor

from sciml_opt.arrays import Index

HIGHEST = 30


def legendre(u: Tensor, degree: int) -> Tensor:
    """The polynomials up to `degree` that are orthonormal on [0, 1], along a new last axis."""
    x = 2 * u - 1
    rows = [torch.ones_like(x), x]
    for k in range(1, degree):
        rows.append(((2 * k + 1) * x * rows[k] - k * rows[k - 1]) / (k + 1))
    return torch.stack(rows[: degree + 1], -1) * (2 * torch.arange(degree + 1).to(u) + 1).sqrt()


def weighted(basis: Tensor, weights: Tensor) -> Tensor:
    """onnxruntime multiplies a polynomial basis by a flat vector wrongly, and by a column correctly."""
    return (basis @ weights[:, None])[..., 0]


class PolynomialMean(gpytorch.means.Mean):
    """A sum of products of Legendre polynomials. Each row of `powers` gives one term's degree in each input."""

    coefficients: Tensor

    def __init__(self, powers: Sequence[Sequence[int]] | Index) -> None:
        super().__init__()
        self.powers = np.array(powers)
        self.degree = int(self.powers.max())
        if self.degree > HIGHEST:
            raise ValueError(f"a polynomial of degree {self.degree}")
        self.register_buffer("coefficients", torch.zeros(len(self.powers), dtype=torch.float64))
        # A term involves few inputs. These are their places in a flat table of (input, degree).
        inputs = np.argsort(self.powers == 0, axis=1, kind="stable")[:, : (self.powers > 0).sum(axis=1).max()]
        places = inputs * (self.degree + 1) + np.take_along_axis(self.powers, inputs, 1)
        self._places = [torch.tensor(column) for column in places.T.tolist()]

    def basis(self, u: Tensor) -> Tensor:
        if not self.degree:
            return u.new_ones(*u.shape[:-1], 1)
        table = legendre(u, self.degree).flatten(-2)
        return functools.reduce(torch.mul, (table[..., places] for places in self._places))

    def factors(self, k: int, t: Tensor) -> Tensor:
        """Each term's polynomial in input k, at the values t."""
        return legendre(t, self.degree)[..., self.powers[:, k]]

    def forward(self, x: Tensor) -> Tensor:
        return weighted(self.basis(x), self.coefficients)


@functools.lru_cache(maxsize=32)
def total_degree(dims: int, degree: int) -> Index:
    """The powers of every term up to a total degree, lowest first."""
    if degree > HIGHEST or terms(dims, degree) > 10**6:
        raise ValueError(f"a trend of degree {degree} in {dims} inputs")
    chosen = (c for k in range(degree + 1) for c in itertools.combinations_with_replacement(range(dims), k))
    return np.array([np.bincount(np.array(inputs, dtype=int), minlength=dims) for inputs in chosen])


def terms(dims: int, degree: int) -> int:
    return math.comb(dims + degree, degree)
