"""Every kind of fitted model that a file can hold, and the one kind that holds others."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from sciml_opt.arrays import Array
from sciml_opt.errors import InputError
from sciml_opt.surrogates.base import Regressor
from sciml_opt.surrogates.classical.local import NeighboursModel, RadialModel
from sciml_opt.surrogates.classical.trees import TreesModel
from sciml_opt.surrogates.expansion import Expansion
from sciml_opt.surrogates.kriging.large import LargeModel
from sciml_opt.surrogates.kriging.model import KrigingModel
from sciml_opt.surrogates.kriging.stochastic import StochasticModel
from sciml_opt.surrogates.linear import LinearModel
from sciml_opt.surrogates.neural.model import NeuralModel

KINDS: dict[str, type[Regressor]] = {
    model.kind: model
    for model in (
        KrigingModel,
        StochasticModel,
        LargeModel,
        LinearModel,
        NeuralModel,
        RadialModel,
        NeighboursModel,
        TreesModel,
    )
}


def export_all(models: tuple[Regressor, ...]) -> tuple[list[dict[str, Any]], dict[str, Tensor]]:
    entries, tensors = [], dict[str, Tensor]()
    for k, model in enumerate(models):
        settings, own = model.export()
        entries.append({"kind": model.kind, "settings": settings})
        tensors |= {f"{k}.{name}": tensor for name, tensor in own.items()}
    return entries, tensors


def restore_all(
    entries: list[dict[str, Any]], tensors: dict[str, Tensor], device: torch.device, modules: dict[str, Any]
) -> tuple[Regressor, ...]:
    models = []
    for k, entry in enumerate(entries):
        if entry["kind"] not in KINDS:
            raise InputError(f"The file holds a {entry['kind']!r} model, which needs a newer sciml_opt.")
        own = {name.removeprefix(f"{k}."): t for name, t in tensors.items() if name.startswith(f"{k}.")}
        models.append(KINDS[entry["kind"]].restore(entry["settings"], own, device, modules))
    return tuple(models)


class Blend(Regressor):
    """A weighted mean of its members. The first is Kriging, whose weight may be 0, and which shapes the band."""

    kind = "blend"

    def __init__(self, members: tuple[Regressor, ...], settings: dict[str, Any], held_out: Array) -> None:
        self.members, self.settings, self._held_out = members, settings, held_out
        self.used = [(m, weight) for m, weight in zip(members, settings["weights"], strict=True) if weight]
        self.inputs, self.note = members[0].inputs, members[0].note
        self.device = getattr(members[0], "device", torch.device("cpu"))
        self.ranking = tuple(map(tuple, settings["ranking"]))

    def __str__(self) -> str:
        return (
            str(self.used[0][0]) if len(self.used) == 1 else " + ".join(f"{w:.0%} {m}" for m, w in self.used)
        )

    def predict(self, u: Array) -> Array:
        return np.sum([weight * member.predict(u) for member, weight in self.used], axis=0)

    def forward(self, u: Tensor) -> Tensor:
        return torch.stack([member.forward(u) * u.new_tensor([weight]) for member, weight in self.used]).sum(
            0
        )

    def expansion(self) -> Expansion | None:
        return self.used[0][0].expansion() if len(self.used) == 1 else None

    def std(self, u: Array) -> Array:
        return self.settings["scale"] * np.hypot(self.members[0].observed_std(u), self.settings["floor"])

    def held_out(self) -> tuple[Array, Array]:
        return self._held_out[0], self._held_out[1]

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        entries, tensors = export_all(self.members)
        return self.settings | {"members": entries}, tensors | {"held_out": torch.tensor(self._held_out)}

    @classmethod
    def restore(
        cls,
        settings: dict[str, Any],
        tensors: dict[str, Tensor],
        device: torch.device,
        modules: dict[str, Any],
    ) -> Self:
        return cls(
            restore_all(settings["members"], tensors, device, modules), settings, tensors["held_out"].numpy()
        )


KINDS[Blend.kind] = Blend
