"""One multilayer perceptron as a flat vector of weights. Each layer is a matrix whose last row is its bias."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


def _silu_slope(z: Tensor, h: Tensor) -> Tensor:
    gate = z.sigmoid()
    return gate + h * (1 - gate)


# Each activation, and its slope from its input and output. All are 0 at 0, so that padding stays silent.
ACTIVATIONS: dict[str, tuple[Callable[[Tensor], Tensor], Callable[[Tensor, Tensor], Tensor]]] = {
    "tanh": (torch.tanh, lambda z, h: 1 - h * h),
    "silu": (torch.nn.functional.silu, _silu_slope),
    "sin": (torch.sin, lambda z, h: z.cos()),
    "relu": (torch.relu, lambda z, h: h.sign()),
}


@dataclass(frozen=True)
class Shape:
    inputs: int
    depth: int
    width: int
    activation: str

    @property
    def layers(self) -> list[tuple[int, int]]:
        return [(a + 1, b) for a, b in itertools.pairwise([self.inputs, *[self.width] * self.depth, 1])]

    @property
    def size(self) -> int:
        return sum(rows * columns for rows, columns in self.layers)

    def matrices(self, weights: Tensor) -> list[Tensor]:
        """Views of weights (..., size)."""
        parts = weights.split([rows * columns for rows, columns in self.layers], -1)
        return [part.unflatten(-1, layer) for part, layer in zip(parts, self.layers, strict=True)]

    def initial(self, seed: int) -> Tensor:
        """Drawn on the CPU, so that every device starts alike."""
        weights = torch.randn(self.size, generator=torch.Generator().manual_seed(seed), dtype=torch.float32)
        gain = math.sqrt(2) if self.activation in ("relu", "silu") else 1.0
        for k, matrix in enumerate(self.matrices(weights)):
            matrix[:-1] *= (gain if k < self.depth else 0.3) / math.sqrt(len(matrix) - 1)
            matrix[-1] *= 0.5 if k == 0 else 0.1 * (k < self.depth)
        return weights

    def forward(self, weights: Tensor, x: Tensor) -> Tensor:
        """(..., rows), from weights (..., size) and x (rows, inputs)."""
        *hidden, last = self.matrices(weights)
        for matrix in hidden:
            x = ACTIVATIONS[self.activation][0](affine(x, matrix))
        return affine(x, last)[..., 0]

    def linearised(self, weights: Tensor, x: Tensor) -> list[tuple[Tensor, Tensor]]:
        """For each layer, its inputs with a column of ones, and the output's slope in each of its units.

        A row's gradient in a layer's matrix is the outer product of the two.
        """
        (function, slope), matrices = ACTIVATIONS[self.activation], self.matrices(weights)
        inputs, slopes = [], []
        for k, matrix in enumerate(matrices):
            inputs.append(torch.nn.functional.pad(x, (0, 1), value=1.0))
            if k < self.depth:
                x = function(z := inputs[-1] @ matrix)
                slopes.append(slope(z, x))
        back = [x.new_ones(len(x), 1)]
        for matrix, own in zip(matrices[:0:-1], slopes[::-1], strict=True):
            back.append(back[-1] @ matrix[:-1].T * own)
        return list(zip(inputs, back[::-1], strict=True))


def affine(x: Tensor, matrix: Tensor) -> Tensor:
    return x @ matrix[..., :-1, :] + matrix[..., -1:, :]
