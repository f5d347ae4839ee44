"""Models that are tuned, and whose error band is set, by cross-validation."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from sciml_opt import progress
from sciml_opt.arrays import Array, Index
from sciml_opt.errors import InputError
from sciml_opt.surrogates.base import Recipe, Regressor
from sciml_opt.surrogates.folds import band_scale, splits

Parts = tuple[dict[str, Any], dict[str, Any]]
_BLOCK = 1_024


class Plain(Regressor):
    """Stored as JSON settings and arrays. Its band includes noise, and holds 95% of the cross-validated errors."""

    def __init__(self, settings: dict[str, Any], arrays: dict[str, Any]) -> None:
        self.settings, self.arrays, self.inputs = settings, arrays, arrays["u"]

    def __str__(self) -> str:
        return self.settings["name"]

    @abstractmethod
    def scaled(self, u: Array) -> Array:
        """The standardised prediction."""

    @cached_property
    def _neighbours(self) -> tuple[KDTree, float]:
        tree = KDTree(np.unique(self.inputs[:5_000], axis=0))
        return tree, float(np.median(tree.query(tree.data[:500], k=2)[0][:, 1]))

    def doubt(self, u: Array) -> Array:
        """The band's shape. With no variance to go by, it widens with the distance from the nearest row."""
        tree, spacing = self._neighbours
        return np.hypot(0.5, tree.query(u)[0] / spacing)

    def predict(self, u: Array) -> Array:
        blocks = [self.scaled(u[start : start + _BLOCK]) for start in range(0, len(u), _BLOCK)]
        return self.settings["offset"] + self.settings["span"] * np.concatenate([[], *blocks])

    def std(self, u: Array) -> Array:
        blocks = [self.doubt(u[start : start + _BLOCK]) for start in range(0, len(u), _BLOCK)]
        return self.settings["span"] * self.settings["scale"] * np.concatenate([[], *blocks])

    def held_out(self) -> tuple[Array, Array]:
        return self.arrays["held_out"][0], self.arrays["held_out"][1]

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        return self.settings, {
            name: torch.tensor(np.ascontiguousarray(array)) for name, array in self.arrays.items()
        }

    @classmethod
    def restore(cls, settings: dict[str, Any], tensors: dict[str, Tensor], *_: Any) -> Self:
        return cls(settings, {name: tensor.numpy() for name, tensor in tensors.items()})


@dataclass(frozen=True)
class Validated(Recipe):
    """Tries each of `choices` on five folds, and trains the best on all rows."""

    has_variance = False
    model: ClassVar[type[Plain]]
    most_rows: ClassVar[int] = 2_000_000

    @abstractmethod
    def choices(self, u: Array, v: Array) -> list[dict[str, Any]]: ...

    @abstractmethod
    def train(self, u: Array, v: Array, seed: int, **choice: Any) -> Parts:
        """The model's settings, with its `name` among them, and its arrays. `v` is standardised."""

    def _validate(
        self, u: Array, v: Array, choice: dict[str, Any], parts: list[Index], seed: int
    ) -> Iterator[tuple[Index, Plain]]:
        for rows in parts:
            kept = np.setdiff1d(np.arange(len(v)), rows)
            settings, arrays = self.train(u[kept], v[kept], seed, **choice)
            yield rows, self.model(settings | {"offset": 0, "span": 1, "scale": 1}, arrays | {"u": u[kept]})

    def fit(
        self,
        u: Array,
        y: Array,
        *,
        seed: int,
        device: torch.device,
        noise: Array | None = None,
        previous: Regressor | None = None,
    ) -> Plain:
        if len(y) > self.most_rows:
            raise InputError(
                f"This surrogate takes up to {self.most_rows:,} rows, and X has {len(y):,}. Use 'auto'."
            )
        parts, size = splits(u, seed), np.abs(y).max() or 1.0
        offset, span = float(y.mean()), float(size * (y / size).std()) if np.ptp(y) > 1e-14 * size else 0.0
        v = (y - offset) / (span or np.inf)
        # A refit in a study keeps its choice until the rows have grown by a quarter.
        warm = (
            isinstance(previous, Plain)
            and len(y) < 1.25 * previous.settings["searched"]
            and previous.settings
        )
        tried: list[tuple[float, dict[str, Any], Array, list[tuple[Index, Plain]]]] = []
        for k, choice in enumerate(choices := [warm["choice"]] if warm else self.choices(u, v)):
            progress.report(f"Cross-validating: {type(self).__name__}", k / len(choices))
            guess, models = np.full(len(y), np.nan), list(self._validate(u, v, choice, parts, seed))
            for rows, model in models:
                guess[rows] = model.predict(u[rows])
            tried = [
                min(
                    [*tried, (float(np.nanmean((guess - v) ** 2)), choice, guess, models)], key=lambda t: t[0]
                )
            ]
        _, choice, guess, models = tried[0]
        doubt = np.full(len(y), np.nan)
        for rows, model in models:
            doubt[rows] = model.std(u[rows])
        scale, honest = band_scale(guess - v, doubt)
        settings, arrays = self.train(u, v, seed, **choice)
        settings |= {
            "offset": offset,
            "span": span,
            "scale": scale,
            "choice": choice,
            "searched": warm["searched"] if warm else len(y),
        }
        return self.model(
            settings, arrays | {"u": u, "held_out": np.array([offset + span * guess, span * honest])}
        )
