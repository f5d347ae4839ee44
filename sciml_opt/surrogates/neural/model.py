"""A fitted ensemble of networks."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from sciml_opt.arrays import Array
from sciml_opt.surrogates.base import Regressor, unscaled
from sciml_opt.surrogates.neural.network import Shape
from sciml_opt.tuning.hyperband import Trial


def centred(u: Tensor) -> Tensor:
    """Inputs in [0, 1] with about unit variance."""
    return (u - 0.5) * 3.5


class NeuralModel(Regressor):
    """The mean of its members. Its variance is scale^2 (spread^2 + floor^2), with spread among the members."""

    kind = "neural"

    def __init__(self, settings: dict[str, Any], tensors: dict[str, Tensor], device: torch.device) -> None:
        self.settings, self.tensors, self.device = settings, tensors, device
        self.inputs, self.weights = tensors["u"].cpu().numpy(), tensors["weights"].to(device)
        values = settings["values"]
        if values["depth"] > self.weights.shape[1]:
            raise ValueError("more layers than weights")
        self.shape = Shape(self.inputs.shape[1], values["depth"], values["width"], values["activation"])

    def __str__(self) -> str:
        shape = self.shape
        return f"{len(self.weights)} networks of {shape.depth} x {shape.width} {shape.activation} units, on {self.device}"

    @property
    def trials(self) -> tuple[Trial, ...]:
        return tuple(Trial(**trial) for trial in self.settings["trials"])

    def forward(self, u: Tensor) -> Tensor:
        members = [self.shape.forward(weights, centred(u)) for weights in self.weights]
        return unscaled(torch.stack(members).mean(0), self.settings["offset"], self.settings["span"])

    def _members(self, u: Array) -> Array:
        blocks = centred(torch.tensor(u, device=self.device)).split(2_048)
        found = torch.cat([self.shape.forward(self.weights, block) for block in blocks], 1).cpu().numpy()
        return self.settings["offset"] + self.settings["span"] * found

    def predict(self, u: Array) -> Array:
        return self._members(u).mean(axis=0)

    def spread(self, u: Array) -> Array:
        return ((self._members(u) - self.settings["offset"]) / self.settings["span"]).std(axis=0)

    def std(self, u: Array) -> Array:
        return (
            self.settings["span"] * self.settings["scale"] * np.hypot(self.spread(u), self.settings["floor"])
        )

    def held_out(self) -> tuple[Array, Array]:
        return self.tensors["held_out"].cpu().numpy(), self.std(self.inputs)

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        return self.settings, self.tensors

    @classmethod
    def restore(
        cls, settings: dict[str, Any], tensors: dict[str, Tensor], device: torch.device, *_: Any
    ) -> Self:
        return cls(settings, tensors, device)
