"""Correlation functions: GPyTorch kernels that also hand the likelihood its gradient."""

import copy
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import gpytorch
import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from sciml_opt.arrays import Array

# Maps dL/dK to dL/d(parameters) and dL/d(inputs).
Pullback = Callable[[Tensor], tuple[Tensor, Tensor]]
Factors = Callable[[int, Tensor], Tensor]


class Correlation(gpytorch.kernels.Kernel):
    """A kernel whose trainable parameters the likelihood sees as one flat vector."""

    def trainable(self) -> list[torch.nn.Parameter]:
        return [p for p in self.parameters() if p.requires_grad]

    def values(self) -> Array:
        params = self.trainable()
        return parameters_to_vector(params).detach().cpu().numpy() if params else np.empty(0)

    def assign(self, values: Tensor) -> None:
        if len(values):
            vector_to_parameters(values.clone(), self.trainable())

    def matrix(self, u: Tensor) -> Tensor:
        """The kernel matrix, built a few rows at a time."""
        found = u.new_empty(len(u), len(u))
        for rows, part in zip(found.split(64), u.split(64), strict=True):
            rows.copy_(self.forward(part, u))
        found.diagonal().copy_(self.forward(u, u, diag=True))
        return found

    def factors(self, centres: Tensor, weights: Tensor) -> tuple[Tensor, Factors] | None:
        """k(., centres) @ weights as the weights and factors of an Expansion, if it has that form."""
        return None

    def gram(self, u: Tensor, values: Tensor) -> tuple[Tensor, Pullback]:
        """The kernel matrix of `u` at these parameter values, and its pullback. This one uses autograd."""
        self.assign(values)
        with torch.enable_grad():
            u = u.detach().requires_grad_()
            matrix = self.forward(u, u)

        def pullback(weights: Tensor) -> tuple[Tensor, Tensor]:
            du, *rest = torch.autograd.grad(matrix, [u, *self.trainable()], weights, materialize_grads=True)
            return parameters_to_vector(rest) if rest else values, du

        return matrix.detach().clone(), pullback


# A profile maps half the squared scaled distance, which it may overwrite, to k and -dk/d(that argument).
# The clamps keep denormal numbers, which are many times slower, out of the Cholesky factor.
def _gaussian(half: Tensor, slope: bool) -> tuple[Tensor, Tensor]:
    k = half.clamp_(0, 60).neg_().exp_()
    return k, k


def _matern52(half: Tensor, slope: bool) -> tuple[Tensor, Tensor]:
    r = half.clamp_(1e-60, 400).mul(10).sqrt_()
    decay = r.neg().exp_()
    linear = torch.addcmul(decay, decay, r)
    # The constant is a tensor because an exporter rounds plain numbers to float32.
    return torch.addcmul(linear, decay, half * half.new_tensor([10 / 3])), linear * (
        5 / 3
    ) if slope else linear


def _matern32(half: Tensor, slope: bool) -> tuple[Tensor, Tensor]:
    r = half.clamp_(1e-60, 600).mul(6).sqrt_()
    decay = r.neg().exp_()
    return torch.addcmul(decay, decay, r), decay * 3 if slope else decay


PROFILES = {"gaussian": _gaussian, "matern": _matern52, "matern32": _matern32}


def _half_squared_distance(a: Tensor, b: Tensor) -> Tensor:
    if a.shape[-1] == 1:
        return (a - b.mT).square_().mul_(0.5)
    if a.dim() > 2:
        return (a[..., None, :] - b[..., None, :, :]).square_().sum(-1).mul_(0.5)
    length_a = (a * a).sum(-1)
    length_b = length_a if a is b else (b * b).sum(-1)
    return (length_a[:, None] + length_b).addmm_(a, b.mT, beta=0.5, alpha=-1)


def _columns(a: Tensor) -> Tensor:
    """(..., n, d) as (d, ..., n, 1)."""
    return a.movedim(-1, 0).unsqueeze(-1).contiguous()


class Radial(Correlation):
    """A Gaussian or Matern kernel with a lengthscale for each input, optionally plus one term per input.

    `raw` holds the log lengthscales; if `additive`, the log lengthscales of the one-input terms follow, and
    then their log weights relative to the joint term. The weights sum to one. If `separable`, the joint
    term is a product over the inputs, which the Gaussian one is anyway.
    """

    def __init__(self, family: str, dims: int, additive: bool = False, separable: bool = False) -> None:
        super().__init__()
        self.family, self.dims, self.additive = family, dims, additive
        self.product = separable and family != "gaussian" and dims > 1
        self.raw = torch.nn.Parameter(torch.zeros(dims * (3 if additive else 1), dtype=torch.float64))

    def _scaled(self, u: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Inputs in lengthscales: (n, d) for the joint term and (d, n, 1) for the one-input terms."""
        d, centred = self.dims, u - 0.5
        joint = centred / values[:d].exp()
        return joint, _columns(centred / values[d : 2 * d].exp()) if self.additive else joint

    def _weights(self, values: Tensor) -> Tensor:
        return torch.nn.functional.pad(values[2 * self.dims :], (1, 0)).softmax(0)

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **_: Any) -> Tensor:
        if diag:
            if x1 is x2:
                return x1.new_ones(x1.shape[:-1])
            return torch.cat([self.forward(a[None], b[None])[0] for a, b in zip(x1, x2, strict=True)])
        profile = PROFILES[self.family]
        (a1, b1), (a2, b2) = self._scaled(x1, self.raw), self._scaled(x2, self.raw)
        joint = self._product(a1, a2) if self.product else profile(_half_squared_distance(a1, a2), False)[0]
        if not self.additive:
            return joint
        weights = self._weights(self.raw)
        singles = profile(_half_squared_distance(b1, b2), False)[0]
        return weights[0] * joint + torch.tensordot(weights[1:], singles, 1)

    def _groups(self, a: Tensor, b: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """The inputs as columns, a few at a time so that their matrices stay in the cache."""
        size = (
            1
            if torch.compiler.is_exporting()
            else max(100_000 // max(a.numel() // self.dims * b.shape[-2], 1), 1)
        )
        return zip(_columns(a).split(size), _columns(b).split(size), strict=True)

    def _product(self, a: Tensor, b: Tensor) -> Tensor:
        parts = (
            PROFILES[self.family](_half_squared_distance(*pair), False)[0] for pair in self._groups(a, b)
        )
        return functools.reduce(
            lambda so_far, part: (so_far * part).clamp_min(1e-30), (p.prod(0) for p in parts)
        )

    def factors(self, centres: Tensor, weights: Tensor) -> tuple[Tensor, Factors] | None:
        if not (self.product or self.family == "gaussian" or self.dims == 1):
            return None
        d, profile, shares = self.dims, PROFILES[self.family], self._weights(self.raw)

        def along(k: int, t: Tensor, length: Tensor) -> Tensor:
            return profile(((t[..., None] - centres[:, k]) / length.exp()).square() / 2, False)[0]

        def factors(k: int, t: Tensor) -> Tensor:
            if not self.additive:
                return along(k, t, self.raw[k])
            # All the one-input terms of an input sum to a single factor.
            own = (along(k, t, self.raw[d + k]) @ weights)[..., None]
            return torch.cat([along(k, t, self.raw[k]), torch.where(torch.arange(d).to(t) == k, own, 1)], -1)

        return torch.cat([shares[0] * weights, shares[1:]]), factors

    def gram(self, u: Tensor, values: Tensor) -> tuple[Tensor, Pullback]:
        d, profile = self.dims, PROFILES[self.family]
        a, b = self._scaled(u, values)
        if self.product:
            joint = joint_slope = self._product(a, a)
        else:
            joint, joint_slope = profile(_half_squared_distance(a, a).fill_diagonal_(0), True)

        def pull(points: Tensor, slope: Tensor, outer: Tensor) -> Tensor:
            g = slope * outer
            g.diagonal(dim1=-2, dim2=-1).zero_()
            return 2 * (g @ points - points * g.sum(-1, keepdim=True))

        def pull_product(outer: Tensor) -> Tensor:
            weighted, found = joint * outer, []
            for columns, _ in self._groups(a, a):
                factor, slope = profile(_half_squared_distance(columns, columns), True)
                found.append(pull(columns, slope.div_(factor), weighted))
            return torch.cat(found)[..., 0].T

        def plain(outer: Tensor) -> tuple[Tensor, Tensor]:
            da = pull_product(outer) if self.product else pull(a, joint_slope, outer)
            return -(a * da).sum(0), da / values[:d].exp()

        if not self.additive:
            # The likelihood writes to the diagonal alone, which `pull` ignores.
            return joint, plain
        weights = self._weights(values)
        singles, single_slopes = profile(_half_squared_distance(b, b), True)

        def pullback(outer: Tensor) -> tuple[Tensor, Tensor]:
            d_joint, du = plain(outer)
            db = pull(b, single_slopes, outer)[..., 0].T * weights[1:]
            shares = torch.cat([(joint * outer).sum()[None], singles.flatten(1) @ outer.flatten()])
            d_weights = weights * (shares - weights @ shares)
            d_values = torch.cat([weights[0] * d_joint, -(b[..., 0].T * db).sum(0), d_weights[1:]])
            return d_values, weights[0] * du + db / values[d : 2 * d].exp()

        return weights[0] * joint + torch.tensordot(weights[1:], singles, 1), pullback


class PowerExponential(Correlation):
    """exp(-1/2 sum |difference / lengthscale|^p). `raw` holds the log lengthscales, then logit(p - 1)."""

    def __init__(self, dims: int) -> None:
        super().__init__()
        self.raw = torch.nn.Parameter(torch.zeros(dims + 1, dtype=torch.float64))

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **_: Any) -> Tensor:
        return self._decay(
            (x1 - x2 if diag else x1[..., None, :] - x2[..., None, :, :]) / self.raw[:-1].exp()
        )

    def _decay(self, gaps: Tensor) -> Tensor:
        power = 1 + self.raw[-1].sigmoid()
        return (gaps.abs().clamp_min(1e-30).pow(power).sum(-1) / 2).clamp_max(60).neg().exp()

    def factors(self, centres: Tensor, weights: Tensor) -> tuple[Tensor, Factors]:
        return weights, lambda k, t: self._decay(
            ((t[..., None] - centres[:, k]) / self.raw[k].exp())[..., None]
        )


class UserKernel(Correlation):
    """A private float64 copy of any GPyTorch kernel. It sees inputs scaled to [0, 1]."""

    def __init__(self, kernel: gpytorch.kernels.Kernel) -> None:
        super().__init__()
        self.kernel = copy.deepcopy(kernel).double()

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **_: Any) -> Tensor:
        # GPyTorch's hand-written backward passes refuse a gradient in the inputs; trace mode avoids them.
        with gpytorch.settings.trace_mode(x1.requires_grad or x2.requires_grad):
            return self.kernel(x1, x2, diag=diag).to_dense()


def typical_lengthscale(dims: int) -> float:
    """Log of the lengthscale at which two random points of the unit cube are moderately correlated."""
    return math.log(0.4 * math.sqrt(dims))
