"""A fitted model as a sum of products of one-dimensional factors, which is what makes its moments analytical."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Expansion:
    """y = offset + span * unwarp(sum_j weights[j] * prod_k factors(k, u_k)[j])"""

    weights: Tensor
    # Maps an input's number and its values, of any shape, to that shape with a last axis for the terms.
    factors: Callable[[int, Tensor], Tensor]
    offset: float
    span: float
    unwarp: Callable[[Tensor], Tensor] | None = None

    def output(self, z: Tensor) -> Tensor:
        return self.offset + self.span * (z if self.unwarp is None else self.unwarp(z))
