"""The fitted surrogate that users hold: one model for each output, in their own units."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import gpytorch
import numpy as np
import torch

from sciml_opt.arrays import Array, Mask
from sciml_opt.errors import InputError
from sciml_opt.files import write_whole
from sciml_opt.surrogates import storage
from sciml_opt.surrogates.base import SPREAD, Regressor, choose_device, mean_and_std
from sciml_opt.surrogates.diagnostics import HeldOut, importance, outside
from sciml_opt.surrogates.inputs import Column, encode, read_rows
from sciml_opt.surrogates.kinds import export_all, restore_all
from sciml_opt.surrogates.kriging.model import KrigingModel
from sciml_opt.surrogates.onnx import onnx_bytes
from sciml_opt.threads import threads_for

if TYPE_CHECKING:
    import pandas

_BLOCK = 16_384


def sample_of(x: Array) -> Array:
    """The training inputs that a surrogate keeps, to say what matters and what lies outside them."""
    return x[:: len(x) // 5_000 + 1].copy()


@dataclass(frozen=True, eq=False, repr=False)
class Surrogate:
    columns: tuple[Column, ...]
    outputs: tuple[str, ...]
    models: tuple[Regressor, ...]
    # The training outputs, (rows, outputs), and whether they were given as one flat array.
    y: Array
    flat: bool = False
    notes: tuple[str, ...] = ()
    x: Array = field(default_factory=lambda: np.empty((0, 0)))
    # For an output whose model would flatter itself: predictions and standard deviations from refits, on demand.
    refits: Callable[[int], Array | None] = lambda _: None

    def __reduce__(self) -> Any:
        """Between processes it travels in its saved form. A user's own kernel goes with it."""
        parts = (
            getattr(getattr(self.models[0], "structure", None), name, None) for name in ("kernel", "mean")
        )
        own = dict(zip(("kernel", "mean"), parts, strict=True))
        return Surrogate.from_bytes, (self.to_bytes(), "The surrogate", choose_device("cpu"), own)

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

    def noise(self, X: Any) -> Array:
        """The standard deviation of one observation round the mean response, shaped like a prediction."""
        return self._shaped(self.noise_std(read_rows(self.columns, X)))

    def noise_std(self, x: Array) -> Array:
        return np.column_stack([model.noise_std(encode(self.columns, x)) for model in self.models])

    def reinterpolated(self) -> Self:
        """The same predictions, with a standard deviation that is zero at the training inputs."""
        models = [model for model in self.models if isinstance(model, KrigingModel)]
        if len(models) < len(self.models) or any("output_warp" in model.warps for model in models):
            raise InputError(
                "Re-interpolation needs the surrogate 'stochastic' or 'kriging', with no warped output."
            )
        return replace(self, models=tuple(model.reinterpolated() for model in models))

    def columns_for(self, X: Any) -> dict[str, Any]:
        """Each output's prediction and the standard deviation of a new run, noise included, by name; and `outside`."""
        mean, std = (values.reshape(-1, len(self.models)) for values in self.predict(X, return_std=True))
        std = np.hypot(std, self.noise(X).reshape(std.shape))
        pairs = [{name: mean[:, k], f"{name}_std": std[:, k]} for k, name in enumerate(self.outputs)]
        return {name: values for pair in pairs for name, values in pair.items()} | {
            "outside": self.outside(X)
        }

    def predict_frame(self, X: Any) -> "pandas.DataFrame":
        """`columns_for` as a data frame, with X's index if it has one."""
        import pandas

        return pandas.DataFrame(self.columns_for(X), X.index if isinstance(X, pandas.DataFrame) else None)

    def outside(self, X: Any) -> Mask:
        """The rows at which a prediction extrapolates: past an input's range, or off the data's correlations."""
        x = read_rows(self.columns, X)
        lower, upper = np.array([(column.lower, column.upper) for column in self.columns]).T
        slack = 1e-9 * np.maximum(-lower, upper)
        beyond = ((x < lower - slack) | (x > upper + slack)).any(axis=1)
        return beyond | outside(encode(self.columns, x), encode(self.columns, self.x))

    def importance(self) -> Mapping[str, Array]:
        """For each input, its share of the change in the predictions when inputs are shuffled one at a time."""
        names = [column.name or f"x{j}" for j, column in enumerate(self.columns)]
        return importance(lambda x: self._shaped(self.mean(x)), self.x, names)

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

    def held_out(self, refit: bool = True) -> HeldOut:
        """By cross-validation. Kriging leaves one input out in closed form, unless the rows are few and `refit`."""
        return self._refitted if refit else self._held_out(False)

    @cached_property
    def _refitted(self) -> HeldOut:
        return self._held_out(True)

    def _held_out(self, refit: bool) -> HeldOut:
        errors, std = np.full((2, *self.y.shape), np.nan)
        for k, model in enumerate(self.models):
            used = np.isfinite(self.y[:, k])
            found = self.refits(k) if refit else None
            predicted, std[used, k] = model.held_out() if found is None else found
            errors[used, k] = self.y[used, k] - predicted
        return HeldOut(self._shaped(errors), self._shaped(std), self._shaped(self.y))

    def save(self, path: str | PathLike[str]) -> None:
        _write(path, self.to_bytes())

    def to_onnx(self, path: str | PathLike[str]) -> None:
        """The prediction as a graph from `x` (rows, inputs) to `y` (rows, outputs), in float64 and the user's
        own units. A category goes in as its position."""
        cpu, models = torch.device("cpu"), self.models
        if any(getattr(model, "device", cpu) != cpu for model in models):
            entries, tensors = export_all(models)
            models = restore_all(entries, {name: own.cpu() for name, own in tensors.items()}, cpu, {})
        y = np.where(np.isfinite(self.y), self.y, np.nan)
        scale = np.nanmax(y, axis=0) - np.nanmin(y, axis=0) + 1e-9 * np.nanmax(np.abs(y), axis=0) + 1e-300
        _write(path, onnx_bytes(self.columns, models, scale))

    def to_bytes(self) -> bytes:
        models, tensors = export_all(self.models)
        tensors |= {"x": torch.tensor(self.x), "y": torch.tensor(self.y)}
        refits = {k: self.refits(k) for k in range(len(models))}
        tensors |= {f"refits.{k}": torch.tensor(own) for k, own in refits.items() if own is not None}
        columns = [asdict(column) for column in self.columns]
        header = {"columns": columns, "outputs": self.outputs, "flat": self.flat, "notes": self.notes}
        return storage.pack(header | {"models": models}, tensors)

    @classmethod
    def from_bytes(
        cls, content: bytes, source: str, device: torch.device, modules: dict[str, gpytorch.Module | None]
    ) -> Self:
        try:
            header, tensors = storage.unpack(content, source)
            models = restore_all(header["models"], tensors, device, modules)
            columns = tuple(Column(**column) for column in header["columns"])
            x, y, notes = tensors["x"].numpy(), tensors["y"].numpy(), tuple(header["notes"])
            refits = {
                k: tensors[f"refits.{k}"].numpy() for k in range(len(models)) if f"refits.{k}" in tensors
            }
            found = cls(
                columns, tuple(header["outputs"]), models, y, bool(header["flat"]), notes, x, refits.get
            )
            # A checksum shows that the file is whole, not that its parts fit together.
            found.quantiles(x[:2], SPREAD)
        except (InputError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            raise InputError(
                f"{source} is damaged: its parts do not fit together ({error!r:.200})."
            ) from error
        return found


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
