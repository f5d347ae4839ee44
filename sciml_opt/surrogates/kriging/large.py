"""Tables too long for exact Kriging: GPyTorch's variational GP, unless a subset fitted exactly does better."""

import math
from typing import Any, Self

import gpytorch
import numpy as np
import torch
from torch import Tensor

from sciml_opt import progress
from sciml_opt.arrays import Array, Index
from sciml_opt.surrogates.base import SPREAD, Regressor, mean_and_std
from sciml_opt.surrogates.kriging.data import Data
from sciml_opt.surrogates.kriging.likelihood import Likelihood
from sciml_opt.surrogates.kriging.model import KrigingModel
from sciml_opt.surrogates.kriging.posterior import Fit

_BLOCK, _JUDGES, _PILOT = 1_024, 1_000, 1_500


def exact_rows(device: torch.device) -> int:
    """The most rows whose kernel matrices fit: in 4 GB on a CPU, and in a GPU's own memory."""
    if device.type != "cuda":
        return 10_000
    return max(math.isqrt(torch.cuda.get_device_properties(device).total_memory // 48), 2_000)


class _Variational(gpytorch.models.ApproximateGP):
    """Zero mean and unit variance, on warped inputs."""

    def __init__(self, kernel: gpytorch.kernels.Kernel, inducing: Tensor) -> None:
        distribution = gpytorch.variational.CholeskyVariationalDistribution(len(inducing))
        strategy = gpytorch.variational.VariationalStrategy(
            self, inducing, distribution, False, _jitter(inducing)
        )
        super().__init__(strategy)
        self.kernel = kernel

    def forward(self, x: Tensor) -> gpytorch.distributions.MultivariateNormal:
        return gpytorch.distributions.MultivariateNormal(x.new_zeros(len(x)), self.kernel(x))


def _jitter(inducing: Tensor) -> float:
    return 1e-13 * len(inducing)


class LargeModel(Regressor):
    """`pilot` is exact Kriging on a subset. It lends its kernel, warps and trend to the variational GP, which is
    whitened: `centre` and `root` are the mean and a triangular root of the covariance at the inducing points.
    Without those, the pilot is the whole model."""

    kind = "large-kriging"

    def __init__(self, pilot: KrigingModel, tensors: dict[str, Tensor], note: str = "") -> None:
        self.pilot, self.tensors, self.note, self.inputs = pilot, tensors, note, pilot.inputs
        self.gp, self.device = None, pilot.device
        if "inducing" in tensors:
            inducing = tensors["inducing"].to(pilot.device)
            self.gp = _Variational(pilot.kernel, inducing).to(inducing).eval().requires_grad_(False)
            strategy = self.gp.variational_strategy
            strategy.variational_params_initialized.fill_(1)
            strategy._variational_distribution.variational_mean.copy_(tensors["centre"])
            strategy._variational_distribution.chol_variational_covar.copy_(tensors["root"])

    def __str__(self) -> str:
        size = len(self.tensors["inducing"]) if self.gp else len(self.inputs)
        return f"{self.pilot}, " + (
            f"variational with {size:,} inducing points" if self.gp else f"exact on {size:,} rows"
        )

    @torch.no_grad()
    def predict(self, u: Array) -> Array:
        if self.gp is None:
            return self.pilot.predict(u)
        pilot, inducing, weights = (
            self.pilot,
            *(self.tensors[k].to(self.pilot.device) for k in ("inducing", "weights")),
        )
        blocks = torch.tensor(u, device=pilot.device).split(256)
        z = [
            pilot.prior_mean(block) + pilot.kernel.forward(pilot.warped(block), inducing) @ weights
            for block in blocks
        ]
        return pilot.output(torch.cat(z))

    @torch.no_grad()
    def quantiles(self, u: Array, scores: Array, noise: float = 0.0) -> Array:
        if self.gp is None:
            return self.pilot.quantiles(u, scores, noise)
        pilot, found = self.pilot, []
        for block in torch.tensor(u, device=pilot.device).split(_BLOCK):
            belief = self.gp(pilot.warped(block))
            left = belief.lazy_covariance_matrix.diagonal().clamp_min(0)
            found.append(pilot.moved(pilot.prior_mean(block) + belief.mean, left + noise, scores))
        return np.hstack(found)

    def std(self, u: Array) -> Array:
        return mean_and_std(self.quantiles(u, SPREAD))[1]

    def observed_std(self, u: Array) -> Array:
        return mean_and_std(self.quantiles(u, SPREAD, self.pilot.nugget))[1]

    def held_out(self) -> tuple[Array, Array]:
        """NaN for all but the rows that judged between the two models."""
        mean, std = self.tensors["held_out"].numpy()
        return mean, std

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        settings, tensors = self.pilot.export()
        return {"pilot": settings, "note": self.note}, tensors | {
            f"large.{k}": t for k, t in self.tensors.items()
        }

    @classmethod
    def restore(
        cls,
        settings: dict[str, Any],
        tensors: dict[str, Tensor],
        device: torch.device,
        modules: dict[str, Any],
    ) -> Self:
        own = {name.removeprefix("large."): t for name, t in tensors.items() if name.startswith("large.")}
        return cls(KrigingModel.restore(settings["pilot"], tensors, device, modules), own, settings["note"])


def _optimum(pilot: KrigingModel, data: Data, fit: Fit, inducing: Tensor) -> dict[str, Tensor]:
    """With Gaussian noise the best variational distribution has a closed form (Titsias), summed a block at a time."""
    likelihood = Likelihood(data, fit.structure, pilot.device)
    z = pilot.warps["output_warp"](likelihood.v) if "output_warp" in pilot.warps else likelihood.v
    noise = pilot.nugget * likelihood.share + (
        0 if likelihood.noise is None else likelihood.noise / pilot.variance
    )
    matrix = pilot.kernel.matrix(inducing)
    matrix.diagonal().add_(_jitter(inducing))
    lower = torch.linalg.cholesky(matrix)
    precision, pull = torch.eye(len(lower)).to(lower), lower.new_zeros(len(lower))
    for start in range(0, len(z), _BLOCK):
        progress.report("Variational GP", start / len(z))
        rows = slice(start, start + _BLOCK)
        u, points = likelihood.u[rows], pilot.warped(likelihood.u[rows])
        cross = torch.cat([pilot.kernel.forward(part, inducing) for part in points.split(64)])
        white = torch.linalg.solve_triangular(lower, cross.T, upper=False)
        # What the inducing points cannot represent acts as noise, as in Snelson and Ghahramani's FITC.
        unexplained = (pilot.kernel.forward(points, points, diag=True) - white.square().sum(0)).clamp_min(0)
        scale = (noise[rows] + unexplained + 10 * _jitter(inducing)).rsqrt()
        white *= scale
        precision.addmm_(white, white.T)
        pull += white @ ((z[rows] - pilot.prior_mean(u)) * scale)
    # The factor of the reversed matrix makes the covariance's root lower triangular.
    upper = torch.linalg.cholesky(precision.flip(0, 1)).flip(0, 1)
    root = torch.linalg.solve_triangular(upper.T, torch.eye(len(lower)).to(lower), upper=False)
    centre = root @ (root.T @ pull)
    weights = torch.linalg.solve_triangular(lower.T, centre[:, None], upper=True)[:, 0]
    return {"inducing": inducing, "centre": centre, "root": root, "weights": weights}


@torch.no_grad()
def fit_large(
    data: Data, rows: Index, fit: Fit, device: torch.device, rng: np.random.Generator
) -> LargeModel:
    """Both models are tried on rows that neither has seen, so the switch costs no accuracy unnoticed."""
    order, most = rng.permutation(len(data.v)), exact_rows(device)
    judges, rest = np.split(order, [min(_JUDGES, len(order) // 20)])

    def exact(size: int) -> KrigingModel:
        some = data.part(np.sort(rest[:size]))
        return KrigingModel(some, np.arange(len(some.v)), fit.structure, fit.values, len(some.v), device)

    pilot, u, truth = exact(min(_PILOT, most)), data.u[judges], data.offset + data.span * data.v[judges]
    size = min(
        int(np.clip(math.sqrt(4e11 / len(rest)), 1_000, 3_000)) * (1 if device.type == "cpu" else 3),
        most // 3,
    )
    inducing = pilot.warped(torch.tensor(data.u[rest[:size]], device=device))
    variational = LargeModel(pilot, _optimum(pilot, data.part(rest), fit, inducing))
    progress.report("Exact Kriging on a subset, to compare", 0)
    rivals = [variational, LargeModel(exact(most), {})]
    errors = [
        float(np.sqrt(np.mean(((model.predict(u) - truth) / data.span) ** 2))) * data.span for model in rivals
    ]
    best, held_out = rivals[np.argmin(errors)], np.full((2, len(data.v)), np.nan)
    held_out[:, judges] = best.predict(u), best.observed_std(u)
    note = (
        f"{len(data.v):,} rows are too many for exact Kriging. On {len(judges):,} held-out rows, the variational GP "
        f"has an RMSE of {errors[0]:.3g}, and exact Kriging on {len(rivals[1].inputs):,} rows "
        f"has {errors[1]:.3g}. The better is kept."
    )
    return LargeModel(best.pilot, best.tensors | {"held_out": torch.tensor(held_out[:, rows])}, note)
