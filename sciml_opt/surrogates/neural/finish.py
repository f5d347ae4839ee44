"""Levenberg-Marquardt with geodesic acceleration (Transtrum and Sethna), stopped by held-out rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from sciml_opt.surrogates.neural.network import Shape

# Past this many operations for one exact step, conjugate gradients take over, with so many products a step.
_DIRECT, _PRODUCTS = 1e10, 25
# The ridge on the weights, as a share of the held-out mean squared error: it fades as the fit gets exact.
_RIDGE = 0.1
# A standardised mean squared error that is not worth improving.
_EXACT = 1e-13


def _costs(shape: Shape, rows: int) -> dict[str, float]:
    """Operations in one step, by how it is solved."""
    size, units = shape.size, sum(a + b for a, b in shape.layers)
    direct = {
        "weights": 2 * rows * size**2 + size**3,
        "rows": 3 * rows**2 * (units + 20 * shape.depth) + rows**3 / 2,
    }
    return {name: cost for name, cost in direct.items() if cost <= _DIRECT} or {
        "products": 12 * _PRODUCTS * rows * size
    }


def step_cost(shape: Shape, rows: int) -> float:
    """With the fixed cost of a step counted as operations too."""
    return min(_costs(shape, rows).values()) + 600 * rows * shape.width * shape.depth + 4e7


class _Jacobian:
    """Of the outputs in the weights. It is kept as each layer's two factors, and built only if it is small."""

    def __init__(self, shape: Shape, weights: Tensor, x: Tensor) -> None:
        self.shape, self.layers = shape, shape.linearised(weights, x)
        costs = _costs(shape, len(x))
        self.method = min(costs, key=costs.__getitem__)
        if self.method == "weights":
            self.gram = weights.new_zeros(shape.size, shape.size)
            for start in range(0, len(x), 512):
                rows = slice(start, start + 512)
                block = torch.cat([(a[rows, :, None] * b[rows, None]).flatten(1) for a, b in self.layers], 1)
                self.gram.addmm_(block.T, block)
        elif self.method == "rows":
            self.gram = weights.new_zeros(len(x), len(x))
            for a, b in self.layers:
                self.gram.addcmul_(a @ a.T, b @ b.T)

    def times(self, move: Tensor) -> Tensor:
        pairs = zip(self.layers, self.shape.matrices(move), strict=True)
        return torch.stack([torch.linalg.vecdot(a @ matrix, b) for (a, b), matrix in pairs]).sum(0)

    def transposed(self, residual: Tensor) -> Tensor:
        return torch.cat([(a.T @ (b * residual[:, None])).flatten() for a, b in self.layers])

    def solver(self, damping: float) -> Callable[[Tensor], Tensor] | None:
        """Applies the inverse of J'J + damping. None where that is not positive definite in float64."""
        if self.method == "products":
            return lambda target: self._conjugate(target, damping)
        matrix = self.gram.clone()
        matrix.diagonal().add_(damping)
        lower, failed = torch.linalg.cholesky_ex(matrix)

        def solve(target: Tensor) -> Tensor:
            half = torch.linalg.solve_triangular(lower, target[:, None], upper=False)
            return torch.linalg.solve_triangular(lower.T, half, upper=True)[:, 0]

        if failed:
            return None
        return (
            solve
            if self.method == "weights"
            else lambda g: (g - self.transposed(solve(self.times(g)))) / damping
        )

    def _conjugate(self, target: Tensor, damping: float) -> Tensor:
        found, residual, direction = torch.zeros_like(target), target, target
        for _ in range(_PRODUCTS):
            image, size = self.transposed(self.times(direction)) + damping * direction, residual @ residual
            length = size / (direction @ image + 1e-300)
            found, residual = found + length * direction, residual - length * image
            direction = residual + (residual @ residual) / (size + 1e-300) * direction
        return found


@dataclass(frozen=True)
class Finish:
    """Weights, their held-out mean squared error, the damping to go on with, and the steps that led to them."""

    shape: Shape
    weights: Tensor
    error: float = math.inf
    damping: float = 3.0
    steps: int = 0


def _error(shape: Shape, weights: Tensor, data: Tensor) -> float:
    return float((shape.forward(weights, data[:, :-1]) - data[:, -1]).square().mean().nan_to_num(math.inf))


def _step(
    shape: Shape, weights: Tensor, data: Tensor, damping: float, ridge: float
) -> tuple[Tensor, float] | None:
    """The new weights and damping, or None if no damping gives a descent."""
    x, target = data[:, :-1], data[:, -1]
    jacobian, residual = _Jacobian(shape, weights, x), shape.forward(weights, x) - target
    gradient = jacobian.transposed(residual) + ridge * weights
    loss = residual @ residual + ridge * weights @ weights
    for attempt in range(12):
        if solve := jacobian.solver(damping + ridge):
            moved = weights - solve(gradient)
            if jacobian.method != "products":
                move = moved - weights
                bend = 20 * (
                    (shape.forward(weights + 0.1 * move, x) - target - residual) / 0.1 - jacobian.times(move)
                )
                correction = solve(jacobian.transposed(bend)) / 2
                moved = moved - correction * (correction.norm() < 0.75 * move.norm())
            if (shape.forward(moved, x) - target).square().sum() + ridge * moved @ moved < loss:
                return moved, damping / (1.3 if attempt else 2.5)
        damping = max(damping * 3, 1e-13)
    return None


def finish(start: Finish, data: Tensor, held: Tensor | None, steps: int) -> Finish:
    """The step that does best on the `held` rows, or with none the last. Rows hold the inputs, then the target."""
    shape, weights, damping = start.shape, start.weights, start.damping
    best = (
        start if held is None else Finish(shape, weights, _error(shape, weights, held), damping, start.steps)
    )
    history = [best.error]
    for count in range(1, steps + 1):
        if not (found := _step(shape, weights, data, damping, _RIDGE * min(best.error, 1))):
            break
        weights, damping = found
        error = best.error if held is None else _error(shape, weights, held)
        if error <= best.error:
            best = Finish(shape, weights, error, damping, start.steps + count)
        history.append(best.error)
        patience = 6 + best.steps // 4
        stalled = len(history) > patience and history[-1] > 0.98 * history[-1 - patience]
        if held is not None and (stalled or best.error < _EXACT):
            break
    return best
