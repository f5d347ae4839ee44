"""The trend: a GPyTorch mean that is linear in its coefficients, so that they can be profiled out."""

import math

import gpytorch
import torch
from torch import Tensor


class PolynomialMean(gpytorch.means.Mean):
    """All monomials up to a total degree, in inputs mapped from [0, 1] to [-1, 1]."""

    coefficients: Tensor

    def __init__(self, dims: int, degree: int) -> None:
        super().__init__()
        self.degree = degree
        self.register_buffer("coefficients", torch.zeros(terms(dims, degree), dtype=torch.float64))

    def basis(self, u: Tensor) -> Tensor:
        columns = [u.new_ones(len(u), 1)]
        if self.degree:
            x, index = 2 * u - 1, torch.arange(u.shape[1], device=u.device)
            for degree in range(1, self.degree + 1):
                columns.append(x[:, torch.combinations(index, degree, with_replacement=True)].prod(-1))
        return torch.cat(columns, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.basis(x) @ self.coefficients


def terms(dims: int, degree: int) -> int:
    return math.comb(dims + degree, degree)
