"""Sparse polynomial chaos."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from sciml_opt.arrays import Array, as_count
from sciml_opt.surrogates.base import Recipe, Regressor, unscaled
from sciml_opt.surrogates.chaos.selection import MAX_DEGREE, select
from sciml_opt.surrogates.expansion import Expansion
from sciml_opt.surrogates.kriging.trend import PolynomialMean


@dataclass(frozen=True)
class Chaos(Recipe):
    """Legendre polynomials on the training box, chosen by least-angle regression. `degree` caps them."""

    degree: int = MAX_DEGREE

    def __post_init__(self) -> None:
        as_count(self.degree, "degree", least=1, most=30)

    def fit(
        self,
        u: Array,
        y: Array,
        *,
        seed: int,
        device: torch.device,
        noise: Array | None = None,
        previous: Regressor | None = None,
    ) -> "ChaosModel":
        offset, span = float(y.min()), float(np.ptp(y)) or 1.0
        v = (y - offset) / span
        powers = select(u, v, self.degree).powers
        q, r = torch.linalg.qr(PolynomialMean(powers).basis(torch.as_tensor(u)))
        target = torch.as_tensor(v)
        errors = (target - q @ (target @ q)) / (1 - q.square().sum(1)).clamp_min(1e-12)
        inverse = torch.linalg.inv(r)
        tensors = {"coefficients": inverse @ (target @ q), "inverse": inverse, "held_out": target - errors}
        settings = {"offset": offset, "span": span, "error": float(errors.square().mean().sqrt())}
        return ChaosModel(settings, tensors | {"powers": torch.as_tensor(powers), "u": torch.tensor(u)})


class ChaosModel(Regressor):
    """Its standard deviation is the leave-one-out error, which grows with a point's leverage."""

    kind = "pce"

    def __init__(self, settings: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        self.settings, self.tensors, self.inputs = settings, tensors, tensors["u"].numpy()
        self.trend = PolynomialMean(tensors["powers"].numpy())
        self._expansion = Expansion(
            tensors["coefficients"], self.trend.factors, settings["offset"], settings["span"]
        )

    def __str__(self) -> str:
        powers = self.trend.powers
        return f"polynomial chaos, {len(powers)} terms up to degree {powers.sum(axis=1).max()}"

    def expansion(self) -> Expansion:
        return self._expansion

    def forward(self, u: Tensor) -> Tensor:
        return unscaled(
            self.trend.basis(u) @ self._expansion.weights, self.settings["offset"], self.settings["span"]
        )

    def predict(self, u: Array) -> Array:
        return self.forward(torch.tensor(u)).numpy()

    def std(self, u: Array) -> Array:
        leverage = (self.trend.basis(torch.tensor(u)) @ self.tensors["inverse"]).square().sum(1).numpy()
        return self.settings["span"] * self.settings["error"] * np.sqrt(1 + leverage)

    def held_out(self) -> tuple[Array, Array]:
        return self._expansion.output(self.tensors["held_out"]).numpy(), self.std(self.inputs)

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        return self.settings, self.tensors

    @classmethod
    def restore(cls, settings: dict[str, Any], tensors: dict[str, Tensor], *_: Any) -> Self:
        return cls(settings, tensors)
