"""One monotone family of maps from [0, 1] onto itself, for inputs and outputs alike.

    w(u; t) = log(1 + (e^t - 1) u) / t

It is the identity at t = 0, a shifted logarithm for t > 0 and its mirror image for t < 0. It acts on scaled
values, so a change of units or offset leaves it alone. Outside [0, 1] it continues along its tangent:
at once on the steep side, and after a further stretch of logarithm on the flat side.
"""

import torch
from torch import Tensor

_BEYOND = 0.25


def _rate(t: Tensor) -> tuple[Tensor, Tensor]:
    t = torch.where(t.abs() < 1e-5, 1e-5, t)
    return t, torch.expm1(t)


class Warp:
    """The map and its inverse, for any value."""

    def __init__(self, t: Tensor) -> None:
        self.t, self.k = _rate(t)
        self.w_limits = (
            torch.where(self.t > 0, 0, -_BEYOND).to(t),
            torch.where(self.t > 0, 1 + _BEYOND, 1).to(t),
        )
        self.u_limits = tuple(torch.expm1(self.t * w) / self.k for w in self.w_limits)

    def __call__(self, u: Tensor) -> Tensor:
        inside = u.clamp(*self.u_limits)
        rise = self.k * inside
        return (rise.log1p() + self.k * (u - inside) / (1 + rise)) / self.t

    def undo(self, w: Tensor) -> Tensor:
        inside = w.clamp(*self.w_limits)
        rise = torch.expm1(self.t * inside)
        return (rise + (1 + rise) * self.t * (w - inside)) / self.k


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
