"""What every kind of surrogate provides for one output. Inputs are encoded and scaled to [0, 1]."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from sciml_opt.arrays import Array, Index
from sciml_opt.errors import InputError
from sciml_opt.surrogates.expansion import Expansion
from sciml_opt.tuning.hyperband import Trial

# The scores at which `quantiles` gives a prediction and its standard deviation.
SPREAD = np.array([-1.0, 0.0, 1.0])


def mean_and_std(quantiles: Array) -> tuple[Array, Array]:
    """From quantiles at SPREAD. Under a warp they are the median and half the central 68% range."""
    return quantiles[1], (quantiles[2] - quantiles[0]) / 2


def unscaled(v: Tensor, offset: float, span: float) -> Tensor:
    """The constants are tensors because an exporter rounds plain numbers to float32."""
    return v * v.new_tensor([span]) + v.new_tensor([offset])


class Lookahead(ABC):
    """How the uncertainty at a fixed set of points shrinks as some of them are evaluated."""

    @abstractmethod
    def observe(self, row: int) -> None: ...

    def covariance(self, rows: Index) -> Array:
        """(rows, points), with each point in its first standard deviation. Only Kriging has one."""
        raise NotImplementedError

    @abstractmethod
    def remaining(self) -> Array:
        """Each point's standard deviation as a share of what it was at first."""


class _Spacing(Lookahead):
    """For a model with no covariance: a point's doubt shrinks with its distance from the nearest call."""

    def __init__(self, u: Array, inputs: Array) -> None:
        self.u, self.first = u, KDTree(inputs).query(u)[0] + 1e-12
        self.gap = self.first

    def observe(self, row: int) -> None:
        self.gap = np.minimum(self.gap, np.linalg.norm(self.u - self.u[row], axis=1))

    def remaining(self) -> Array:
        return self.gap / self.first


class Regressor(ABC):
    """An immutable fitted model of one output."""

    kind: str
    # The rows that it was trained on.
    inputs: Array
    # What the user should know about how it was fitted.
    note = ""
    # Where it was chosen among several: each one's name, cross-validated RMSE and weight.
    ranking: tuple[tuple[Any, ...], ...] = ()

    @abstractmethod
    def predict(self, u: Array) -> Array: ...

    @abstractmethod
    def std(self, u: Array) -> Array: ...

    def observed_std(self, u: Array) -> Array:
        """Of a new observation, noise included."""
        return self.std(u)

    def noise_std(self, u: Array) -> Array:
        """Of the noise alone."""
        return np.sqrt(np.maximum(self.observed_std(u) ** 2 - self.std(u) ** 2, 0))

    def quantiles(self, u: Array, scores: Array) -> Array:
        """(scores, points): the prediction moved by each number of standard deviations."""
        return self.predict(u) + np.outer(scores, self.std(u))

    def draws(self, u: Array, normals: Array) -> Array:
        """Joint draws (draws, sets, points) at u (sets, points, inputs), from normals (draws, points).

        With no covariance to go by, half of the variance is common to a set and half is each point's own.
        """
        flat = u.reshape(-1, u.shape[2])
        scores = (normals + normals.sum(axis=1, keepdims=True) / np.sqrt(u.shape[1])) / np.sqrt(2)
        return self.predict(flat).reshape(u.shape[:2]) + self.std(flat).reshape(u.shape[:2]) * scores[:, None]

    def lookahead(self, u: Array) -> Lookahead:
        return _Spacing(u, self.inputs)

    def forward(self, u: Tensor) -> Tensor:
        """`predict` in torch operations alone, for export."""
        raise InputError(
            f"This model ({self}) cannot be exported to ONNX. Networks, Kriging, PCK and PCE can."
        )

    @property
    def trials(self) -> tuple[Trial, ...]:
        """Hyperband's, if it chose this model."""
        return ()

    def expansion(self) -> Expansion | None:
        return None

    @abstractmethod
    def held_out(self) -> tuple[Array, Array]:
        """For each training row, its prediction without that input, and the standard deviation."""

    @abstractmethod
    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """Settings that JSON can hold, and tensors."""

    @classmethod
    @abstractmethod
    def restore(
        cls,
        settings: dict[str, Any],
        tensors: dict[str, Tensor],
        device: torch.device,
        modules: dict[str, Any],
    ) -> Self:
        """The inverse of `export`. `modules` holds the user's own kernel and mean, which files cannot."""


class Recipe(ABC):
    """Frozen settings that turn rows into a Regressor."""

    # False where its model's `std` is only a band from held-out errors.
    has_variance: ClassVar[bool] = True

    @abstractmethod
    def fit(
        self,
        u: Array,
        y: Array,
        *,
        seed: int,
        device: torch.device,
        noise: Array | None = None,
        previous: Regressor | None = None,
    ) -> Regressor:
        """`noise` is each row's known variance; `previous`, a fit to fewer rows, gives a warm start."""


def choose_device(name: str | torch.device) -> torch.device:
    """`auto` is CUDA where it exists."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, number = str(name).partition(":")
    if kind not in ("cpu", "cuda") or not (number or "0").isdigit():
        raise InputError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {name!r}.")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise InputError(f"device is {name!r}, but torch finds no such GPU. Use 'cpu' or 'auto'.")
    return torch.device(name)
