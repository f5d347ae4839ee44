"""The classical surrogates that are rebuilt from their rows: radial basis functions and nearest neighbours."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from sciml_opt.arrays import Array
from sciml_opt.surrogates.kriging.data import Data
from sciml_opt.surrogates.validated import Parts, Plain, Validated


class RadialModel(Plain):
    kind = "rbf"

    @cached_property
    def _interpolator(self) -> Any:
        from scipy.interpolate import RBFInterpolator

        arrays, settings = self.arrays, self.settings
        shape = {"kernel": settings["kernel"], "epsilon": settings["epsilon"], "degree": settings["degree"]}
        return RBFInterpolator(
            arrays["centres"] @ arrays["axes"], arrays["v"], smoothing=settings["smoothing"], **shape
        )

    def scaled(self, u: Array) -> Array:
        return self._interpolator(u @ self.arrays["axes"])


@dataclass(frozen=True)
class RadialBasis(Validated):
    model, most_rows = RadialModel, 10_000

    def choices(self, u: Array, v: Array) -> list[dict[str, Any]]:
        kernels = (("cubic", 1.0), ("thin_plate_spline", 1.0), ("multiquadric", 0.5), ("multiquadric", 2.0))
        return [{"kernel": k, "epsilon": e, "smoothing": s} for k, e in kernels for s in (1e-10, 1e-3, 0.1)]

    def train(self, u: Array, v: Array, seed: int, **choice: Any) -> Parts:
        data = Data.merge(u, v)[0]
        # The linear part needs inputs of full rank, which one-hot and dependent columns are not.
        _, sizes, axes = np.linalg.svd(data.u - data.u.mean(axis=0), full_matrices=False)
        rank = int((sizes > 1e-7 * sizes[0]).sum())
        settings = choice | {"degree": min(rank, 1), "name": f"RBF, {choice['kernel'].replace('_', ' ')}"}
        settings |= {} if rank else {"kernel": "linear"}
        return settings, {
            "centres": data.u,
            "v": data.offset + data.span * data.v,
            "axes": axes[: max(rank, 1)].T,
        }


class NeighboursModel(Plain):
    kind = "knn"

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.inputs)

    def scaled(self, u: Array) -> Array:
        gaps, rows = self._tree.query(u, k=list(range(1, min(self.settings["k"], len(self.inputs)) + 1)))
        return np.average(
            self.arrays["v"][rows], axis=1, weights=(gaps + 1e-9) ** -float(self.settings["power"])
        )


@dataclass(frozen=True)
class Neighbours(Validated):
    model = NeighboursModel

    def choices(self, u: Array, v: Array) -> list[dict[str, Any]]:
        return [{"k": k, "power": power} for k in (1, 2, 3, 5, 8, 13, 25) for power in (0, 2)]

    def train(self, u: Array, v: Array, seed: int, **choice: Any) -> Parts:
        return choice | {
            "name": f"{choice['k']} nearest neighbours{', weighted by distance' * bool(choice['power'])}"
        }, {"v": v}
