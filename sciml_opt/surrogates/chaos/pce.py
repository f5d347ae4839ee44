"""Sparse polynomial chaos."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from sciml_opt.arrays import Array, as_count
from sciml_opt.surrogates.chaos.selection import MAX_DEGREE, select
from sciml_opt.surrogates.kriging.trend import HIGHEST
from sciml_opt.surrogates.linear import Basis, LinearModel
from sciml_opt.surrogates.validated import Parts, Validated


@dataclass(frozen=True)
class Chaos(Validated):
    """Legendre polynomials on the training box, chosen by least-angle regression. `degree` caps them."""

    degree: int = MAX_DEGREE
    model, has_variance = LinearModel, True

    def __post_init__(self) -> None:
        as_count(self.degree, "degree", least=1, most=HIGHEST)

    def choices(self, u: Array, v: Array) -> list[dict[str, Any]]:
        """Each fold selects its own terms, from the basis that served all rows best."""
        found = select(u, v, self.degree)
        return [{"degree": found.degree, "norm": found.norm}]

    def train(self, u: Array, v: Array, seed: int, **choice: Any) -> Parts:
        powers = select(u, v, choice["degree"], choice["norm"]).powers
        basis = Basis(powers, u[:0], 0)
        q, r = np.linalg.qr(basis(torch.tensor(u)).numpy())
        settings, arrays = basis.parts(np.linalg.solve(r, v @ q), np.linalg.inv(r))
        return settings | {
            "name": f"polynomial chaos, {len(powers)} terms up to degree {powers.sum(axis=1).max()}"
        }, arrays
