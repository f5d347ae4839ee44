"""Choosing several points from a pool, each as if the earlier ones had been evaluated."""

from dataclasses import replace

import numpy as np

from sciml_opt.arrays import Array, Mask
from sciml_opt.infill.belief import Belief, Outlook
from sciml_opt.surrogates.inputs import encode


class Pool:
    """Candidates whose uncertainty shrinks as some of them are taken."""

    def __init__(self, belief: Belief, x: Array) -> None:
        problem, u = belief.problem, encode(belief.surrogate.columns, x)
        self.x, self.u = x, u
        self.open: Mask = np.ones(len(x), dtype=bool)
        self._look, self._std = belief.at(x), belief.outputs(x)[1]
        self._ahead = [model.lookahead(u) for model in belief.surrogate.models]
        self._share = np.ones_like(self._std)
        names = [o.expression.names for o in problem.objectives] + [c.names for c in problem.constraints]
        self._uses = np.array([[output in some for output in problem.outputs] for some in names])

    def take(self, row: int) -> None:
        self.open &= np.abs(self.u - self.u[row]).max(axis=1) > 1e-7
        for k, ahead in enumerate(self._ahead):
            ahead.observe(row)
            self._share[:, k] = ahead.remaining()

    @property
    def std(self) -> Array:
        """(points, outputs)"""
        return self._std * self._share

    @property
    def look(self) -> Outlook:
        weight = self._uses / np.maximum(self._uses.sum(axis=1, keepdims=True), 1)
        return replace(self._look, share=np.sqrt(self._share**2 @ weight.T) + 1e-12)

    def best(self, score: Array) -> int | None:
        """The open row with the highest finite score."""
        score = np.where(self.open, score, -np.inf)
        return int(np.argmax(score)) if len(score) and score.max() > -np.inf else None
