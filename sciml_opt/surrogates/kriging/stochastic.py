"""Stochastic Kriging (Ankenman, Nelson and Staum): a second model says how the noise varies over the inputs."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from sciml_opt.arrays import Array
from sciml_opt.errors import InputError
from sciml_opt.surrogates.base import Regressor
from sciml_opt.surrogates.kriging.data import Data
from sciml_opt.surrogates.kriging.kernels import typical_lengthscale
from sciml_opt.surrogates.kriging.likelihood import Likelihood
from sciml_opt.surrogates.kriging.model import KrigingModel
from sciml_opt.surrogates.kriging.posterior import Posterior
from sciml_opt.surrogates.kriging.recipe import Kriging
from sciml_opt.surrogates.kriging.structure import Structure

# Nats by which uneven noise must explain the rows better than even noise.
_UNEVEN_COST = 1.5
_SMOOTH = Structure("matern")


class StochasticModel(KrigingModel):
    kind = "stochastic-kriging"
    # Of the log of one observation's noise variance, over the square of the output's span.
    log_noise: KrigingModel

    def __str__(self) -> str:
        return f"{self.structure} to an uneven degree"

    def noise_share(self, u: Array) -> Array:
        return np.exp(self.log_noise.predict(u)) / self.variance

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        (settings, tensors), (second, own) = super().export(), self.log_noise.export()
        return settings | {"log_noise": second}, tensors | {f"log_noise.{k}": t for k, t in own.items()}

    @classmethod
    def restore(
        cls,
        settings: dict[str, Any],
        tensors: dict[str, Tensor],
        device: torch.device,
        modules: dict[str, Any],
    ) -> Self:
        model, prefix = super().restore(settings, tensors, device, modules), "log_noise."
        own = {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}
        model.log_noise = KrigingModel.restore(settings["log_noise"], own, device, {})
        return model


def _smoothed(u: Array, z: Array, noise: Array, device: torch.device) -> tuple[KrigingModel, float]:
    """Kriging of log variances, at the best of a few settings; and its gain in nats over a constant."""
    data, rows = Data.merge(u, z, noise)
    likelihood, dims = Likelihood(data, _SMOOTH, device), u.shape[1]
    usual = typical_lengthscale(dims)
    # Noise often follows a single input, so each is also tried alone.
    lengths = [np.full(dims, usual + shift) for shift in (-0.7, 0.5)]
    lengths += [np.where(own, -0.3, 5.0) for own in np.eye(dims, dtype=bool)[: dims * (1 < dims <= 12)]]
    settings = [
        {"kernel": length, "variance": np.log([size / data.span**2])}
        for length, size in ((lengths[0], 1e-6), *((length, 2.0) for length in lengths))
    ]
    losses = [at.loss if (at := likelihood.evaluate(values)) else math.inf for values in settings]
    best = 1 + int(np.argmin(losses[1:]))
    return KrigingModel(data, rows, _SMOOTH, settings[best], len(z), device), losses[0] - losses[best]


def _learned_noise(even: KrigingModel, y: Array, forced: bool) -> KrigingModel | None:
    """From the scatter of replicates and the leave-one-out errors of their means. None if it looks even."""
    data, group, counts = even.data, even.rows, np.bincount(even.rows)
    precision = even.factor.precision().diagonal().cpu().numpy().clip(1e-30)
    level = even.nugget * even.variance
    # Only this share of a leave-one-out error is noise, so it counts as that share of a degree of freedom.
    share = np.clip(precision * even.nugget / data.counts, 1e-3, 1)
    standardised = even.factor.weights.cpu().numpy() ** 2 / precision / even.variance
    scatter = np.bincount(group, ((y - data.offset) / data.span - data.v[group]) ** 2)
    freedom = counts - 1 + share
    observed = (scatter + share * standardised * level) / freedom + 1e-4 * level
    model, log = None, np.full(len(counts), math.log(level))
    # Fisher scoring for a gamma likelihood. Logs of single squares would be biased and far noisier.
    for _ in range(4):
        model, gain = _smoothed(
            data.u, log + np.minimum(observed / np.exp(log) - 1, 8), 2 / freedom, even.device
        )
        if gain < _UNEVEN_COST and not forced:
            return None
        log, forced = np.clip(model.predict(data.u), log - 2, log + 2), True
    return model


@dataclass(frozen=True)
class StochasticKriging(Kriging):
    """Kriging of the mean of a noisy output. The other settings are Kriging's.

    noise: "even" estimates one nugget. "uneven" adds a model of the noise. "auto" adds it where the rows call
    for it. Variances that are given with the rows are used as they are, and smoothed for new points.
    """

    noise: Literal["auto", "even", "uneven"] = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.noise not in ("auto", "even", "uneven") or self.nugget != "auto":
            raise InputError(
                "StochasticKriging estimates its nugget, and its noise is 'auto', 'even' or 'uneven'."
            )

    def _base(self, data: Data) -> Structure:
        return replace(super()._base(data), noisy=True, warp_output=False)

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
        first = super().fit(u, y, seed=seed, device=device, noise=noise, previous=previous)
        if not isinstance(first, KrigingModel) or len(first.inputs) > 2_000:
            return first
        data, values, span = first.data, first.values, first.data.span
        if noise is not None:
            mean = np.bincount(first.rows, noise) / np.bincount(first.rows) / span**2
            log_noise = _smoothed(
                data.u, np.log(mean + 1e-6 * mean.mean() + 1e-18), np.full(len(mean), 0.05), device
            )[0]
        elif self.noise != "even" and (learned := _learned_noise(first, y, self.noise == "uneven")):
            log_noise, data = learned, Data.merge(u, y, span**2 * np.exp(learned.predict(u)))[0]
            start = {name: value for name, value in values.items() if name != "nugget"}
            with torch.no_grad():
                posterior = Posterior(data, first.structure, device)
                values = posterior.descend(start | {"variance": np.log([first.variance])}, 15).values
        else:
            return first
        model = StochasticModel(data, first.rows, first.structure, values, first.searched, device)
        model.log_noise = log_noise
        return model
