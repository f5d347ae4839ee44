"""The fitted surrogate that users hold: one model for each output, in their own units."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, overload

import gpytorch
import numpy as np
import torch

from sciml_opt.arrays import Array
from sciml_opt.errors import InputError
from sciml_opt.files import write_whole
from sciml_opt.surrogates import storage
from sciml_opt.surrogates.base import SPREAD, Regressor, choose_device, mean_and_std
from sciml_opt.surrogates.chaos.pce import ChaosModel
from sciml_opt.surrogates.inputs import Column, encode, read_rows
from sciml_opt.surrogates.kriging.large import LargeModel
from sciml_opt.surrogates.kriging.model import KrigingModel
from sciml_opt.surrogates.neural.model import NeuralModel
from sciml_opt.surrogates.onnx import onnx_bytes
from sciml_opt.threads import threads_for

_KINDS: dict[str, type[Regressor]] = {
    model.kind: model for model in (KrigingModel, LargeModel, ChaosModel, NeuralModel)
}
_BLOCK = 16_384


@dataclass(frozen=True)
class HeldOut:
    """For each training row, y minus a prediction that did not see it. NaN for rows set aside."""

    errors: Array
    std: Array
    y: Array = field(repr=False)

    @property
    def rmse(self) -> Array:
        size = np.maximum(np.nanmax(np.abs(self.errors), axis=0), 1e-300)  # squares may overflow
        return size * np.sqrt(np.nanmean((self.errors / size) ** 2, axis=0))

    @property
    def mse(self) -> Array:
        return self.rmse**2

    @property
    def mae(self) -> Array:
        return np.nanmean(np.abs(self.errors), axis=0)

    @property
    def r2(self) -> Array:
        y = np.where(np.isnan(self.errors), np.nan, self.y)
        spread = replace(self, errors=y - np.nanmean(y, axis=0)).rmse
        return 1 - (self.rmse / np.where(spread > 0, spread, np.inf)) ** 2


@dataclass(frozen=True, eq=False, repr=False)
class Surrogate:
    columns: tuple[Column, ...]
    outputs: tuple[str, ...]
    models: tuple[Regressor, ...]
    # The training outputs, (rows, outputs), and whether they were given as one flat array.
    y: Array
    flat: bool = False
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        models = "; ".join(f"{name}: {model}" for name, model in zip(self.outputs, self.models, strict=True))
        return f"Surrogate({len(self.y)} rows, {len(self.columns)} inputs; {models})"

    @property
    def set_aside(self) -> int:
        """Training rows with a NaN or infinite output."""
        return int((~np.isfinite(self.y)).any(axis=1).sum())

    @overload
    def predict(self, X: Any, return_std: Literal[False] = False) -> Array: ...
    @overload
    def predict(self, X: Any, return_std: Literal[True]) -> tuple[Array, Array]: ...
    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Predictions at the rows of X: (rows,) if y was flat, else (rows, outputs)."""
        x = read_rows(self.columns, X)
        with threads_for(len(self.y)):
            if not return_std:
                return self._shaped(self.mean(x))
            mean, std = np.empty((2, len(x), len(self.models)))
            for start in range(0, len(x), _BLOCK):
                rows = slice(start, start + _BLOCK)
                mean[rows], std[rows] = mean_and_std(self.quantiles(x[rows], SPREAD))
        return self._shaped(mean), self._shaped(std)

    def _shaped(self, values: Array) -> Array:
        return values[:, 0] if self.flat else values

    def _blocks(self, x: Array) -> Iterator[tuple[slice, Array]]:
        for start in range(0, len(x), _BLOCK):
            yield slice(start, start + _BLOCK), encode(self.columns, x[start : start + _BLOCK])

    def mean(self, x: Array) -> Array:
        """Predictions (rows, outputs) at checked rows, with categories as codes."""
        mean = np.empty((len(x), len(self.models)))
        for rows, u in self._blocks(x):
            for k, model in enumerate(self.models):
                mean[rows, k] = model.predict(u)
        return mean

    def quantiles(self, x: Array, scores: Array) -> Array:
        """(scores, rows, outputs). `scores` is (scores,), or (scores, outputs) with zeros to save time."""
        scores = np.broadcast_to(scores.reshape(len(scores), -1), (len(scores), len(self.models)))
        found = np.empty((len(scores), len(x), len(self.models)))
        for rows, u in self._blocks(x):
            for k, (model, own) in enumerate(zip(self.models, scores.T, strict=True)):
                found[:, rows, k] = model.quantiles(u, own.copy()) if own.any() else model.predict(u)
        return found

    def held_out(self) -> HeldOut:
        """By leaving one input out where that has a closed form, and else by cross-validation."""
        errors, std = np.full((2, *self.y.shape), np.nan)
        for k, model in enumerate(self.models):
            used = np.isfinite(self.y[:, k])
            predicted, std[used, k] = model.held_out()
            errors[used, k] = self.y[used, k] - predicted
        return HeldOut(self._shaped(errors), self._shaped(std), self._shaped(self.y))

    def save(self, path: str | PathLike[str]) -> None:
        _write(path, self.to_bytes())

    def to_onnx(self, path: str | PathLike[str]) -> None:
        """The prediction as a graph from `x` (rows, inputs) to `y` (rows, outputs), in float64 and the user's
        own units. A category goes in as its position."""
        cpu = torch.device("cpu")
        models = [
            m if getattr(m, "device", cpu) == cpu else type(m).restore(*m.export(), cpu, {})
            for m in self.models
        ]
        y = np.where(np.isfinite(self.y), self.y, np.nan)
        scale = np.nanmax(y, axis=0) - np.nanmin(y, axis=0) + 1e-9 * np.nanmax(np.abs(y), axis=0) + 1e-300
        _write(path, onnx_bytes(self.columns, models, scale))

    def to_bytes(self) -> bytes:
        tensors, models = {"y": torch.tensor(self.y)}, []
        for k, model in enumerate(self.models):
            settings, own = model.export()
            models.append({"kind": model.kind, "settings": settings})
            tensors |= {f"{k}.{name}": tensor for name, tensor in own.items()}
        columns = [asdict(column) for column in self.columns]
        header = {"columns": columns, "outputs": self.outputs, "flat": self.flat, "notes": self.notes}
        return storage.pack(header | {"models": models}, tensors)

    @classmethod
    def from_bytes(
        cls, content: bytes, source: str, device: torch.device, modules: dict[str, gpytorch.Module | None]
    ) -> Self:
        header, tensors = storage.unpack(content, source)
        models = []
        for k, entry in enumerate(header["models"]):
            if entry["kind"] not in _KINDS:
                raise InputError(f"{source} holds a {entry['kind']!r} model, which needs a newer sciml_opt.")
            own = {name.removeprefix(f"{k}."): t for name, t in tensors.items() if name.startswith(f"{k}.")}
            models.append(_KINDS[entry["kind"]].restore(entry["settings"], own, device, modules))
        columns = tuple(Column(**column) for column in header["columns"])
        y, notes = tensors["y"].numpy(), tuple(header["notes"])
        return cls(columns, tuple(header["outputs"]), tuple(models), y, header["flat"], notes)


def _write(path: str | PathLike[str], content: bytes) -> None:
    try:
        write_whole(Path(path).absolute(), content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def load(
    path: str | PathLike[str],
    *,
    kernel: gpytorch.kernels.Kernel | None = None,
    mean: gpytorch.means.Mean | None = None,
    device: str | torch.device = "auto",
) -> Surrogate:
    """Open a saved surrogate. Files hold no code, so pass your own `kernel` or `mean` again."""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return Surrogate.from_bytes(content, str(path), choose_device(device), {"kernel": kernel, "mean": mean})
