"""The Kriging likelihood, with trend and process variance profiled out and its gradient in closed form."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from sciml_opt.arrays import Array
from sciml_opt.surrogates.kriging.data import Data
from sciml_opt.surrogates.kriging.kernels import Pullback
from sciml_opt.surrogates.kriging.structure import Structure, Values
from sciml_opt.surrogates.kriging.warping import Warp, log_jacobian, warp_with_derivative

# Outputs that the trend reproduces exactly leave no variance; this much keeps the logarithm finite.
_LEAST_VARIANCE = 1e-16


def nugget_floor(rows: int) -> float:
    """The least nugget at which a Cholesky factor of this size still has digits."""
    return 2e-15 * max(rows, 10)


@dataclass(frozen=True)
class Factor:
    """The generalised least-squares solution for one correlation matrix C = lower @ lower.T."""

    lower: Tensor
    # lower^-1 @ basis, and the inverse of its Gram matrix.
    white_basis: Tensor
    trend_covariance: Tensor
    coefficients: Tensor
    # C^-1 (z - trend), and (z - trend) times that.
    weights: Tensor
    misfit: float

    def precision(self) -> Tensor:
        """Dubrule's closed form: the residuals of rows that are left out are their weights solved with their block
        of this. It refits the trend, but not the kernel's parameters."""
        solved = torch.linalg.solve_triangular(self.lower.T, self.white_basis, upper=True)
        return torch.cholesky_inverse(self.lower).addmm_(solved @ self.trend_covariance, solved.T, alpha=-1)


def solve(matrix: Tensor, basis: Tensor, z: Tensor) -> Factor | None:
    """None where the matrix is not positive definite in float64."""
    lower, info = torch.linalg.cholesky_ex(matrix)
    if info:
        return None
    white = torch.linalg.solve_triangular(lower, torch.cat([basis, z[:, None]], 1), upper=False)
    white_basis, white_z = white[:, :-1], white[:, -1]
    gram = white_basis.T @ white_basis
    # One-hot and fixed inputs make the basis rank-deficient, hence the pseudo-inverse.
    inverse = 1 / gram if len(gram) == 1 else torch.linalg.pinv(gram, hermitian=True, rtol=1e-14)
    coefficients = inverse @ (white_z @ white_basis)
    residual = white_z - white_basis @ coefficients
    weights = torch.linalg.solve_triangular(lower.T, residual[:, None], upper=True)[:, 0]
    return Factor(lower, white_basis, inverse, coefficients, weights, float(residual @ residual))


@dataclass(frozen=True)
class Evaluation:
    """The likelihood at one set of values, with what its gradient and the fitted model need."""

    loss: float
    factor: Factor
    variance: float
    nugget: float
    u: Tensor
    z: Tensor
    pullback: Pullback | None
    # d(u)/d(input_warp), d(z)/d(output_warp), and the Jacobian term's derivative in output_warp.
    du: Tensor | None
    dz: Tensor | None
    d_jacobian: float


class Likelihood:
    """Negative log likelihood of `data` under one structure, as a function of the continuous parameters."""

    def __init__(self, data: Data, structure: Structure, device: torch.device) -> None:
        self.data, self.structure, self.device = data, structure, device
        self.u, self.v = self.tensor(data.u), self.tensor(data.v)
        self.kernel = structure.correlation(data.u.shape[1], device)
        self.mean = structure.own_mean(device)
        self.trend = structure.trend(data.u.shape[1])
        self.basis = self.trend.basis(self.u)
        self.share = self.tensor(1 / data.counts)
        self.noise = None if data.noise is None else self.tensor(data.noise)
        self.floor = nugget_floor(len(data.v))
        self.repeats = data.repeats

    def tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def mean_parameters(self) -> list[torch.nn.Parameter]:
        return [] if self.mean is None else [p for p in self.mean.parameters() if p.requires_grad]

    def evaluate(self, values: Values, jitter: float = 0.0, final: bool = False) -> Evaluation | None:
        """A `final` evaluation has no gradient, and needs less memory."""
        u, z, basis, du, dz, jacobian, d_jacobian = self.u, self.v, self.basis, None, None, 0.0, 0.0
        if "input_warp" in values:
            u, du = warp_with_derivative(u, self.tensor(values["input_warp"]))
        if "output_warp" in values:
            t = self.tensor(values["output_warp"])
            z, dz = warp_with_derivative(z, t)
            jacobian, d_jacobian = (float(term.sum()) for term in log_jacobian(self.v, t))
        if self.mean is not None:
            if "mean" in values:
                vector_to_parameters(self.tensor(values["mean"]).clone(), self.mean_parameters())
            z = z - self.mean(self.u).detach()

        if final and len(u) > 500:
            self.kernel.assign(self.tensor(values["kernel"]))
            matrix, pullback = self.kernel.matrix(u), None
        else:
            matrix, pullback = self.kernel.gram(u, self.tensor(values["kernel"]))
        nugget = math.exp(values["nugget"][0]) if "nugget" in values else self.structure.nugget or 0.0
        diagonal = matrix.diagonal()
        diagonal.mul_(1 + self.floor + jitter).add_(self.share, alpha=nugget)
        if self.noise is not None:
            diagonal.add_(self.noise, alpha=math.exp(-values["variance"][0]))
        factor = solve(matrix, basis, z)
        if factor is None:
            return None

        rows, misfit = len(z) + self.repeats, factor.misfit
        loss = float(factor.lower.diagonal().log().sum()) - jacobian
        if self.repeats:
            misfit += self.data.scatter / (nugget + self.floor)
            loss += self.repeats * math.log(nugget + self.floor) / 2
        known = self.noise is not None
        variance = math.exp(values["variance"][0]) if known else misfit / rows + _LEAST_VARIANCE
        loss += (rows * math.log(variance) + (misfit / variance if known else rows)) / 2
        if not math.isfinite(loss):
            return None
        return Evaluation(loss, factor, variance, nugget, u, z, pullback, du, dz, d_jacobian)

    def held_out_error(self, values: Values) -> float:
        """The mean absolute leave-one-out error, with any warp of the output undone."""
        at = self.evaluate(values)
        if at is None:
            return math.inf
        guess = at.z - at.factor.weights / at.factor.precision().diagonal().clamp_min(1e-30)
        guess = guess if self.mean is None else guess + self.mean(self.u)
        guess = Warp(self.tensor(values["output_warp"])).undo(guess) if "output_warp" in values else guess
        return float((guess - self.v).abs().mean())

    def gradient(self, at: Evaluation, values: Values) -> Values:
        weights = at.factor.weights
        # Twice dL/dC. The factor's inverse is symmetric, and its transpose has the kernel matrix's layout.
        outer = torch.cholesky_inverse(at.factor.lower).T.addr_(weights, weights, alpha=-1 / at.variance)
        assert at.pullback is not None
        d_kernel, d_u = at.pullback(outer)
        found = {"kernel": d_kernel.cpu().numpy() / 2}
        if "nugget" in values:
            total = at.nugget + self.floor
            scatter = self.repeats / total - self.data.scatter / (total**2 * at.variance)
            found["nugget"] = np.array([at.nugget * (float(outer.diagonal() @ self.share) + scatter) / 2])
        if self.noise is not None:
            explained = at.factor.misfit + float(outer.diagonal() @ self.noise)
            found["variance"] = np.array([(len(weights) - explained / at.variance) / 2])
        if at.du is not None:
            found["input_warp"] = (d_u * at.du).sum(0).cpu().numpy() / 2
        if at.dz is not None:
            found["output_warp"] = np.array([float(weights @ at.dz) / at.variance - at.d_jacobian])
        if self.mean is not None and "mean" in values:
            with torch.enable_grad():
                parts = torch.autograd.grad(
                    self.mean(self.u), self.mean_parameters(), -weights / at.variance, materialize_grads=True
                )
            found["mean"] = parameters_to_vector(parts).cpu().numpy()
        return found
