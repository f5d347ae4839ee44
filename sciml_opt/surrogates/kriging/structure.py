"""The discrete choices that define a Kriging model, and the GPyTorch modules that they stand for."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import gpytorch
import torch

from sciml_opt.arrays import Array
from sciml_opt.surrogates.kriging.kernels import Correlation, PowerExponential, Radial, UserKernel
from sciml_opt.surrogates.kriging.trend import PolynomialMean, total_degree

# Named groups of continuous parameters: kernel, and where they apply nugget, variance, input_warp,
# output_warp and mean.
Values = dict[str, Array]


@dataclass(frozen=True)
class Structure:
    kernel: str | gpytorch.kernels.Kernel = "gaussian"
    degree: int = 0
    additive: bool = False
    warp_inputs: bool = False
    warp_output: bool = False
    # Relative to the process variance. None means that it is estimated.
    nugget: float | None = None
    # A user's own mean, subtracted before the polynomial trend is profiled out.
    mean: gpytorch.means.Mean | None = None
    # A product of one-input Matern kernels in place of the radial one.
    separable: bool = False
    # The trend's terms, where they are a selection and not all those up to `degree`.
    powers: Sequence[Sequence[int]] | None = None
    # The rows are known to be noisy, so the priors expect a nugget and ask more of a lengthscale.
    noisy: bool = False

    def trend(self, dims: int) -> PolynomialMean:
        return PolynomialMean(self.powers or total_degree(dims, self.degree))

    def correlation(self, dims: int, device: torch.device) -> Correlation:
        if not isinstance(self.kernel, str):
            return UserKernel(self.kernel).to(device)
        if self.kernel == "power-exponential":
            return PowerExponential(dims).to(device)
        return Radial(self.kernel, dims, self.additive, self.separable).to(device)

    def own_mean(self, device: torch.device) -> gpytorch.means.Mean | None:
        return None if self.mean is None else copy.deepcopy(self.mean).double().to(device)

    def __str__(self) -> str:
        name = self.kernel if isinstance(self.kernel, str) else type(self.kernel).__name__
        parts = {
            f"Kriging, {name} kernel": True,
            "additive terms": self.additive,
            f"trend of degree {self.degree}": self.degree > 0,
            f"polynomial chaos trend of {len(self.powers or ())} terms": self.powers is not None,
            f"{type(self.mean).__name__} trend": self.mean is not None,
            "warped inputs": self.warp_inputs,
            "warped output": self.warp_output,
            "noisy": self.noisy,
        }
        return ", ".join(part for part, used in parts.items() if used)
