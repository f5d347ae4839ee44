"""One monotone family of maps from [0, 1] onto itself, for inputs and outputs alike.

    w(u; t) = log(1 + (e^t - 1) u) / t

It is the identity at t = 0, a shifted logarithm for t > 0 and its mirror image for t < 0. It acts on scaled
values, so a change of units or offset leaves it alone. Outside [0, 1] it continues along its tangent.
"""

import torch
from torch import Tensor


def _rate(t: Tensor) -> tuple[Tensor, Tensor]:
    t = torch.where(t.abs() < 1e-5, 1e-5, t)
    return t, torch.expm1(t)


def warp(u: Tensor, t: Tensor) -> Tensor:
    t, k = _rate(t)
    inside = u.clamp(0, 1)
    rise = k * inside
    return (rise.log1p() + k * (u - inside) / (1 + rise)) / t


def unwarp(w: Tensor, t: Tensor) -> Tensor:
    t, k = _rate(t)
    inside = w.clamp(0, 1)
    rise = torch.expm1(t * inside)
    return (rise + (1 + rise) * t * (w - inside)) / k


def warp_with_derivative(u: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """w and dw/dt, for u within [0, 1]."""
    t, k = _rate(t)
    rise = k * u
    w = rise.log1p() / t
    return w, ((rise + u) / (1 + rise) - w) / t


def log_jacobian(u: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """log(dw/du) and its derivative in t, for u within [0, 1]."""
    t, k = _rate(t)
    rise = k * u
    return (k / t).log() - rise.log1p(), (k + 1) / k - 1 / t - (rise + u) / (1 + rise)
