"""A fitted Kriging model: prediction, leave-one-out errors and lookahead."""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import gpytorch
import numpy as np
import torch
from torch import Tensor

from sciml_opt.arrays import Array, Index
from sciml_opt.errors import InputError, RunError
from sciml_opt.surrogates.base import SPREAD, Lookahead, Regressor, mean_and_std, unscaled
from sciml_opt.surrogates.expansion import Expansion
from sciml_opt.surrogates.kriging.data import Data
from sciml_opt.surrogates.kriging.likelihood import Likelihood
from sciml_opt.surrogates.kriging.structure import Structure, Values
from sciml_opt.surrogates.kriging.warping import Warp

# Entries in one block of the cross-covariance: small enough to stay in a CPU's cache.
_BLOCK = {"cpu": 1 << 17, "cuda": 1 << 24}


class KrigingModel(Regressor):
    kind = "kriging"

    @torch.no_grad()
    def __init__(
        self,
        data: Data,
        rows: Index,
        structure: Structure,
        values: Values,
        searched: int,
        device: torch.device,
    ) -> None:
        """`rows` maps the given rows to `data`'s; `searched` is how many there were at the last full search."""
        self.data, self.rows, self.structure, self.values = data, rows, structure, values
        self.searched, self.device, self.inputs = searched, device, data.u
        if (clashes := int((data.counts > 1).sum())) and not structure.noisy:
            self.note = (
                f"{clashes} repeated input(s) have different values; the difference is taken as noise."
            )
        likelihood = Likelihood(data, structure, device)
        attempts = (
            likelihood.evaluate(values, jitter, final=True) for jitter in (0, *np.logspace(-12, -2, 6))
        )
        at = next(filter(None, attempts), None)
        if at is None:
            raise RunError(
                "Kriging found no positive definite kernel matrix. Check the kernel, or set a nugget."
            )
        self.factor, self.u, self.z = at.factor, at.u, at.z
        self.nugget = at.nugget + likelihood.floor
        # Likelihood divides by n; the trend has used up some of those degrees of freedom.
        spare = max(len(at.z) - likelihood.basis.shape[1], 1) / len(at.z)
        self.variance = at.variance / (spare if data.noise is None else 1)
        self.kernel, self.mean, self.trend = likelihood.kernel, likelihood.mean, likelihood.trend
        self.kernel.assign(likelihood.tensor(values["kernel"]))
        self.kernel.requires_grad_(False)
        self.trend.coefficients = at.factor.coefficients
        self.warps = {
            name: Warp(likelihood.tensor(values[name])) for name in values if name.endswith("_warp")
        }

    def __str__(self) -> str:
        return str(self.structure)

    def _blocks(self, u: Array) -> Iterator[tuple[slice, Tensor]]:
        width = len(self.u) * (u.shape[1] if self.structure.additive else 1) + len(self.trend.coefficients)
        size = max(_BLOCK[self.device.type] // width, 128)
        for start in range(0, len(u), size):
            yield slice(start, start + size), torch.tensor(u[start : start + size], device=self.device)

    def warped(self, u: Tensor) -> Tensor:
        return self.warps["input_warp"](u) if "input_warp" in self.warps else u

    def _unwarped(self, z: Tensor) -> Tensor:
        v = self.warps["output_warp"].undo(z) if "output_warp" in self.warps else z
        return unscaled(v, self.data.offset, self.data.span)

    def output(self, z: Tensor) -> Array:
        return self._unwarped(z).cpu().numpy()

    def prior_mean(self, u: Tensor) -> Tensor:
        return self.trend.forward(u) if self.mean is None else self.trend.forward(u) + self.mean(u)

    def _latent(self, u: Tensor, cross: Tensor) -> Tensor:
        return self.prior_mean(u) + cross @ self.factor.weights

    def forward(self, u: Tensor) -> Tensor:
        return self._unwarped(self._latent(u, self.kernel.forward(self.warped(u), self.u)))

    def whiten(self, u: Tensor, points: Tensor, cross: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(V, G, s2), where the posterior correlation is k - V'V + G' A G and s2 is its diagonal."""
        white = torch.linalg.solve_triangular(self.factor.lower, cross.T, upper=False)
        gap = self.factor.white_basis.T @ white - self.trend.basis(u).T
        prior = self.kernel.forward(points, points, diag=True)
        left = prior - white.square().sum(0) + (gap * (self.factor.trend_covariance @ gap)).sum(0)
        return white, gap, left.clamp_min(0)

    def moved(self, z: Tensor, correlation: Tensor, scores: Array) -> Array:
        return self.output(z + torch.outer(z.new_tensor(scores), (self.variance * correlation).sqrt()))

    @torch.no_grad()
    def predict(self, u: Array) -> Array:
        mean = np.empty(len(u))
        for rows, block in self._blocks(u):
            mean[rows] = self.forward(block).cpu().numpy()
        return mean

    @torch.no_grad()
    def quantiles(self, u: Array, scores: Array, noise: Array | float = 0.0) -> Array:
        found, noise = np.empty((len(scores), len(u))), np.broadcast_to(noise, len(u))
        for rows, block in self._blocks(u):
            points = self.warped(block)
            cross = self.kernel.forward(points, self.u)
            left = self.whiten(block, points, cross)[2]
            found[:, rows] = self.moved(
                self._latent(block, cross), left + left.new_tensor(noise[rows]), scores
            )
        return found

    def std(self, u: Array) -> Array:
        return mean_and_std(self.quantiles(u, SPREAD))[1]

    def noise_share(self, u: Array) -> Array:
        """One observation's noise variance over the process variance."""
        return np.full(len(u), self.nugget)

    def observed_std(self, u: Array) -> Array:
        return mean_and_std(self.quantiles(u, SPREAD, self.noise_share(u)))[1]

    def noise_std(self, u: Array) -> Array:
        if "output_warp" in self.warps:
            return super().noise_std(u)
        return self.data.span * np.sqrt(self.variance * self.noise_share(u))

    def reinterpolated(self) -> "KrigingModel":
        """Forrester's re-interpolation: the same mean, and a variance that vanishes at the training inputs."""
        data = self.data
        fitted = (self.predict(data.u) - data.offset) / data.span
        exact = replace(data, v=fitted, counts=np.ones_like(fitted), scatter=0.0, noise=None)
        values = {name: value for name, value in self.values.items() if name not in ("nugget", "variance")}
        return KrigingModel(
            exact, self.rows, replace(self.structure, nugget=0.0), values, self.searched, self.device
        )

    def _unseen(self, errors: Tensor, variances: Tensor) -> tuple[Array, Array]:
        z = self.z - errors
        if self.mean is not None:
            z = z + self.mean(torch.as_tensor(self.data.u, device=self.device))
        # A row varies more than the mean of its repeats.
        data = self.data
        averaged = self.nugget / data.counts if data.noise is None else data.noise / self.variance
        variances = variances + z.new_tensor(np.maximum(self.noise_share(data.u) - averaged, 0))
        return mean_and_std(self.moved(z, variances, SPREAD)[:, self.rows])

    @torch.no_grad()
    def held_out(self) -> tuple[Array, Array]:
        precision = self.factor.precision().diagonal().clamp_min(1e-30)
        return self._unseen(self.factor.weights / precision, 1 / precision)

    @torch.no_grad()
    def cross_validated(self, parts: list[Index]) -> tuple[Array, Array]:
        """Like `held_out`, with each part of the given rows left out whole. NaN for rows in no part."""
        precision, (errors, variances) = self.factor.precision(), self.z.new_full((2, len(self.z)), math.nan)
        for part in parts:
            rows = torch.as_tensor(np.unique(self.rows[part]), device=self.device)
            covariance = torch.linalg.pinv(precision[rows][:, rows], hermitian=True, rtol=1e-15)
            errors[rows], variances[rows] = (
                covariance @ self.factor.weights[rows],
                covariance.diagonal().abs(),
            )
        return self._unseen(errors, variances)

    def expansion(self) -> Expansion | None:
        found = self.kernel.factors(self.u, self.factor.weights)
        if found is None or self.mean is not None:
            return None
        weights, kernel = found
        bends = self.warps["input_warp"].t if "input_warp" in self.warps else None
        warps = None if bends is None else [Warp(t) for t in bends]

        def factors(k: int, t: Tensor) -> Tensor:
            return torch.cat([self.trend.factors(k, t), kernel(k, warps[k](t) if warps else t)], -1)

        unwarp = self.warps["output_warp"].undo if "output_warp" in self.warps else None
        weights = torch.cat([self.trend.coefficients, weights])
        return Expansion(weights, factors, self.data.offset, self.data.span, unwarp)

    @torch.no_grad()
    def draws(self, u: Array, normals: Array) -> Array:
        sets, size, _ = u.shape
        flat = torch.tensor(u.reshape(sets * size, -1), device=self.device)
        points = self.warped(flat)
        cross = torch.cat([self.kernel.forward(part, self.u) for part in points.split(1_024)])
        white, gap = (part.T.reshape(sets, size, -1) for part in self.whiten(flat, points, cross)[:2])
        points = points.reshape(sets, size, -1)
        covariance = (
            self.kernel.forward(points, points)
            - white @ white.mT
            + gap @ self.factor.trend_covariance @ gap.mT
        )
        # Unlike a Cholesky factor, the symmetric root exists at any rank.
        values, vectors = torch.linalg.eigh(covariance)
        root = vectors * (self.variance * values.clamp_min(0)).sqrt()[:, None] @ vectors.mT
        moves = (root @ flat.new_tensor(normals).T).permute(2, 0, 1)
        return self.output(self._latent(flat, cross).reshape(sets, size) + moves)

    def lookahead(self, u: Array) -> Lookahead:
        return _Conditioning(self, torch.tensor(u, device=self.device), self.noise_share(u))

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        structure, data = self.structure, self.data
        parts = {"kernel": structure.kernel, "mean": structure.mean}
        own = {name: module for name, module in parts.items() if isinstance(module, torch.nn.Module)}
        settings = {
            "structure": {name: value for name, value in vars(structure).items() if name not in own},
            "own": {name: type(module).__name__ for name, module in own.items()},
            "data": {"offset": data.offset, "span": data.span, "scatter": data.scatter},
            "searched": self.searched,
        }
        arrays = {"u": data.u, "v": data.v, "counts": data.counts, "noise": data.noise, "rows": self.rows}
        arrays |= {f"values.{name}": value for name, value in self.values.items()}
        tensors = {name: torch.tensor(array) for name, array in arrays.items() if array is not None}
        for name, module in own.items():
            tensors |= {f"{name}.{key}": value for key, value in module.state_dict().items()}
        solution = {"weights": self.factor.weights, "coefficients": self.factor.coefficients}
        return settings, tensors | solution | {"probe": self._probe()}

    @torch.no_grad()
    def _probe(self) -> Tensor:
        """A few values of the kernel and mean, which show whether `load` was given the same ones."""
        some = torch.as_tensor(self.data.u[:8], device=self.device)
        values = self.kernel.forward(some, some).flatten()
        return values if self.mean is None else torch.cat([values, self.mean(some)])

    @classmethod
    def restore(
        cls,
        settings: dict[str, Any],
        tensors: dict[str, Tensor],
        device: torch.device,
        modules: dict[str, gpytorch.Module | None],
    ) -> Self:
        def group(prefix: str) -> dict[str, Tensor]:
            return {k.removeprefix(prefix): t for k, t in tensors.items() if k.startswith(prefix)}

        own = {
            name: _with_state(name, kind, modules[name], group(f"{name}."))
            for name, kind in settings["own"].items()
        }
        arrays: dict[str, Any] = {name: tensors[name].numpy() for name in ("u", "v", "counts")}
        noise = tensors["noise"].numpy() if "noise" in tensors else None
        model = cls(
            Data(**arrays, **settings["data"], noise=noise),
            tensors["rows"].numpy(),
            Structure(**settings["structure"], **own),
            {name: value.numpy() for name, value in group("values.").items()},
            settings["searched"],
            device,
        )
        if not torch.allclose(model._probe().cpu(), tensors["probe"], rtol=1e-6, atol=1e-9):
            raise InputError(
                f"The {' or '.join(own)} given to load is not the one that this model was fitted with."
            )
        # The stored solution is used as it is: solving again on another machine would round differently.
        model.factor = replace(model.factor, weights=tensors["weights"].to(device))
        model.trend.coefficients = tensors["coefficients"].to(device)
        return model


def _with_state(name: str, kind: str, module: gpytorch.Module | None, state: dict[str, Tensor]) -> Any:
    if module is None:
        raise InputError(
            f"This model uses your own {name} ({kind}), and files hold no code: pass {name}=... to load."
        )
    shapes = {key: value.shape for key, value in module.state_dict().items()}
    if shapes != {key: value.shape for key, value in state.items()}:
        raise InputError(f"The {name} given to load has other parameters than the {kind} that was fitted.")
    module = copy.deepcopy(module).double()
    module.load_state_dict(state)
    return module


class _Conditioning(Lookahead):
    """Rank-one updates of the posterior covariance, which do not depend on the values to be observed."""

    @torch.no_grad()
    def __init__(self, model: KrigingModel, u: Tensor, noise: Array) -> None:
        self.model, self.points, self.noise = model, model.warped(u), noise
        cross = torch.cat([model.kernel.forward(part, model.u) for part in self.points.split(256)])
        self.white, self.gap, self.first = model.whiten(u, self.points, cross)
        self.left, self.updates = self.first.clone(), u.new_empty(0, len(u))

    @torch.no_grad()
    def _covariance(self, rows: Index) -> Tensor:
        model = self.model
        return (
            model.kernel.forward(self.points[rows], self.points)
            - self.white[:, rows].T @ self.white
            + self.gap[:, rows].T @ model.factor.trend_covariance @ self.gap
            - self.updates[:, rows].T @ self.updates
        )

    def covariance(self, rows: Index) -> Array:
        scale = self.first.clamp_min(1e-30).rsqrt()
        return (self._covariance(rows) * scale[rows, None] * scale).clamp(-1, 1).cpu().numpy()

    def observe(self, row: int) -> None:
        update = self._covariance(np.array([row])) / math.sqrt(float(self.left[row]) + self.noise[row])
        self.updates = torch.cat([self.updates, update])
        self.left = (self.left - update[0].square()).clamp_min(0)

    def remaining(self) -> Array:
        return (self.left / self.first.clamp_min(1e-300)).sqrt().cpu().numpy()
