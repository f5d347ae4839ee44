"""Analytical moments of an Expansion under independent inputs, in a form that keeps its digits.

E[g^2] - E[g]^2 fails on the models that fit best, whose weights are huge and cancel. Here the variance is
the squared length of R @ weights, for a matrix R built from centred one-dimensional factors, so that the
cancellation happens once, on values and not on their squares.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from sciml_opt.arrays import Array
from sciml_opt.sampling.marginals import trapezoid
from sciml_opt.surrogates.expansion import Expansion

# Maps scores (nodes,) to an input's scaled values: (nodes,), or (designs, nodes) if they move with the design.
Spread = Callable[[Array], Tensor]


@dataclass(frozen=True)
class _Integrated:
    """One random input's factors: their means (..., terms), and rows whose Gram matrix is their covariance."""

    mean: Tensor
    centred: Tensor


def _integrate(expansion: Expansion, k: int, spread: Spread) -> _Integrated:
    """The step is halved until a rule with twice that step already agrees."""
    for step in (0.3, 0.15, 0.075, 0.0375, 0.01875):
        z, weights = trapezoid(step)
        factors = expansion.factors(k, spread(z))
        p = factors.new_tensor(weights)
        mean = p @ factors
        centred = factors - mean[..., None, :]
        rows = p.sqrt()[:, None] * centred
        gap = (2 * p[::2] @ centred.detach()[..., ::2, :]).abs()
        if (gap <= 2e-5 * rows.detach().norm(dim=-2) + 1e-13 * (1 + mean.detach().abs())).all():
            break
    return _Integrated(mean, rows)


def _few_rows(rows: Tensor, tolerance: float) -> Tensor:
    """As many rows as the numerical rank, with the same Gram matrix."""
    plain = rows.detach()
    vectors, sizes, _ = torch.linalg.svd(plain / plain.norm(dim=-2, keepdim=True).clamp_min(1e-150), False)
    return vectors[..., : max(int((sizes > tolerance).sum(-1).max()), 1)].mT @ rows


def _triangular(rows: Tensor) -> Tensor:
    if rows.shape[-2] <= rows.shape[-1]:
        return rows
    if rows.requires_grad:  # the factor's own derivative needs full rank
        return torch.linalg.qr(rows.detach())[0].mT @ rows
    return torch.linalg.qr(rows, mode="r")[1]


class Moments:
    """All that depends on the random inputs alone is done here, once. A batch of designs is then one product."""

    def __init__(self, expansion: Expansion, random: Mapping[int, Spread]) -> None:
        self.expansion, self.random = expansion, list(random)
        self.parts = [_integrate(expansion, k, spread) for k, spread in random.items()]
        self.tolerance = min(max(1e-7 / float(expansion.weights.abs().sum() + 1e-300), 1e-15), 1e-7)
        self.mean, self.root = self._combine(self.parts[:-1] if self._direct else self.parts)

    @property
    def _direct(self) -> bool:
        """Where the factors differ from design to design, it is cheaper to leave the last input's unfolded."""
        return any(part.mean.dim() > 1 for part in self.parts)

    def _combine(self, parts: list[_Integrated]) -> tuple[Tensor, Tensor]:
        mean = torch.ones_like(self.expansion.weights)[None]
        root = mean[:0]
        for part in parts:
            centred = part.centred if len(parts) == 1 else _few_rows(part.centred, self.tolerance)
            root = _fold([root * part.mean[..., None, :], mean * centred], root, centred)
            mean = mean * part.mean[..., None, :]
        return mean, root

    def _weights(self, u: Tensor) -> Tensor:
        """(designs, terms): the weights with the deterministic inputs folded in."""
        weights = self.expansion.weights.expand(len(u), -1)
        for k in range(u.shape[1]):
            if k not in self.random:
                weights = weights * self.expansion.factors(k, u[:, k])
        return weights

    def __call__(self, u: Tensor) -> tuple[Tensor, Tensor]:
        """Mean and standard deviation at each row of scaled inputs, whose random columns are ignored."""
        weights = self._weights(u)
        if self._direct:
            last, both = (
                self.parts[-1],
                torch.cat([self.mean * weights[:, None], self.root * weights[:, None]], -2),
            )
            main, rest = (both * last.mean[..., None, :]).sum(-1), both @ last.centred.mT
            mean, deviations = main[:, 0], torch.cat([main[:, 1:], rest.flatten(1)], 1)
        else:
            mean, deviations = weights @ self.mean[0], weights @ self.root.T
        return self.expansion.output(mean), self.expansion.span * deviations.norm(dim=1)

    def sobol(self, u: Tensor) -> tuple[Tensor, Tensor]:
        """First-order and total indices, (designs, random inputs)."""
        weights, first, total = self._weights(u)[:, None], [], []
        for i, part in enumerate(self.parts):
            mean, root = self._combine(self.parts[:i] + self.parts[i + 1 :])
            first.append(((mean * weights) @ part.centred.mT).square().sum((-2, -1)))
            total.append(first[-1] + ((root * weights) @ part.centred.mT).square().sum((-2, -1)))
        variance = (self(u)[1] / self.expansion.span).square().clamp_min(1e-300)[:, None]
        return torch.stack(first, 1) / variance, torch.stack(total, 1) / variance


def _fold(rows: list[Tensor], root: Tensor, centred: Tensor) -> Tensor:
    """The triangular factor of `rows` and of each row of `root` times each of `centred`, a block at a time."""
    batch = torch.broadcast_shapes(root.shape[:-2], centred.shape[:-2])
    stack = torch.cat([part.expand(*batch, -1, -1) for part in rows], -2)
    for block in centred.split(16, -2) if root.shape[-2] else ():
        stack = _triangular(
            torch.cat([stack, (root[..., None, :] * block[..., None, :, :]).flatten(-3, -2)], -2)
        )
    return stack
