"""The fitted surrogate that users hold: one model for each output, in their own units."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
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
from sciml_opt.surrogates.kriging.model import KrigingModel
from sciml_opt.threads import threads_for

_KINDS: dict[str, type[Regressor]] = {model.kind: model for model in (KrigingModel, ChaosModel)}
_BLOCK = 16_384


@dataclass(frozen=True)
class LeaveOneOut:
    """For each training row, y minus its prediction from the other inputs. NaN for rows set aside."""

    errors: Array
    std: Array

    @property
    def rmse(self) -> Array:
        size = np.maximum(np.nanmax(np.abs(self.errors), axis=0), 1e-300)  # squares may overflow
        return size * np.sqrt(np.nanmean((self.errors / size) ** 2, axis=0))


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

    def leave_one_out(self) -> LeaveOneOut:
        errors, std = np.full((2, *self.y.shape), np.nan)
        for k, model in enumerate(self.models):
            used = np.isfinite(self.y[:, k])
            predicted, std[used, k] = model.held_out()
            errors[used, k] = self.y[used, k] - predicted
        return LeaveOneOut(self._shaped(errors), self._shaped(std))

    def save(self, path: str | PathLike[str]) -> None:
        try:
            write_whole(Path(path).absolute(), self.to_bytes())
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None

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
