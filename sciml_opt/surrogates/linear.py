"""A weighted sum of polynomials and Gaussian bumps: polynomial chaos, the elastic net, SVR and the RVM."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sciml_opt.arrays import Array, Index
from sciml_opt.surrogates.base import unscaled
from sciml_opt.surrogates.expansion import Expansion
from sciml_opt.surrogates.kriging.trend import PolynomialMean, weighted
from sciml_opt.surrogates.validated import Plain


class Basis:
    """The polynomials in `powers`, then exp(-gamma |u - centre|^2) for each centre."""

    def __init__(self, powers: Index, centres: Array, gamma: float) -> None:
        self.trend, self.centres = PolynomialMean(powers), torch.tensor(centres)
        self.gamma = torch.tensor([-gamma], dtype=torch.float64)

    def __call__(self, u: Tensor) -> Tensor:
        if not len(self.centres):
            return self.trend.basis(u)
        squared = u.square().sum(1, keepdim=True) + self.centres.square().sum(1) - 2 * u @ self.centres.T
        return torch.cat([self.trend.basis(u), (self.gamma * squared).clamp(-200, 0).exp()], 1)

    def factors(self, k: int, t: Tensor) -> Tensor:
        bumps = (self.gamma * (t[..., None] - self.centres[:, k]).square()).clamp_min(-60).exp()
        return torch.cat([self.trend.factors(k, t), bumps], -1)

    def parts(self, weights: Array, root: Array | None = None) -> tuple[dict[str, Any], dict[str, Array]]:
        """What a LinearModel stores. `root` @ root.T is the weights' covariance over the noise variance."""
        arrays = {"powers": self.trend.powers, "centres": self.centres.numpy(), "weights": weights}
        return {"gamma": -float(self.gamma)}, arrays if root is None else arrays | {"root": root}


class LinearModel(Plain):
    kind = "linear"

    def __init__(self, settings: dict[str, Any], arrays: dict[str, Any]) -> None:
        super().__init__(settings, arrays)
        self.basis = Basis(arrays["powers"], arrays["centres"], settings["gamma"])
        self.weights = torch.tensor(arrays["weights"])

    def expansion(self) -> Expansion:
        return Expansion(self.weights, self.basis.factors, self.settings["offset"], self.settings["span"])

    def forward(self, u: Tensor) -> Tensor:
        return unscaled(weighted(self.basis(u), self.weights), self.settings["offset"], self.settings["span"])

    def scaled(self, u: Array) -> Array:
        return (self.basis(torch.tensor(u)) @ self.weights).numpy()

    def doubt(self, u: Array) -> Array:
        if "root" not in self.arrays:
            return super().doubt(u)
        return np.sqrt(1 + np.square(self.basis(torch.tensor(u)).numpy() @ self.arrays["root"]).sum(axis=1))
