"""Choosing several points from a pool, each as if the earlier ones had been evaluated."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr

from sciml_opt.arrays import Array, Index, Mask
from sciml_opt.infill.belief import Belief, Outlook
from sciml_opt.infill.candidates import Candidates
from sciml_opt.infill.failures import WORTH_TRYING
from sciml_opt.surrogates.inputs import encode


class Pool:
    """Candidates whose uncertainty shrinks as some of them are taken."""

    def __init__(self, belief: Belief, x: Array) -> None:
        problem, u = belief.problem, encode(belief.surrogate.columns, x)
        self.belief, self.x, self.u = belief, x, u
        self.open: Mask = np.ones(len(x), dtype=bool)
        self._look, self._std = belief.at_with_std(x)
        self._ahead = [model.lookahead(u) for model in belief.surrogate.models]
        self._share = np.ones_like(self._std)
        names = [o.expression.names for o in problem.objectives] + [c.names for c in problem.constraints]
        self._uses = np.array([[output in some for output in problem.outputs] for some in names])

    def take(self, row: int) -> None:
        self.open &= self.belief.noisy or np.abs(self.u - self.u[row]).max(axis=1) > 1e-7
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

    def candidates(
        self, sampled: Mask, scale: Array, left: int, rng: np.random.Generator
    ) -> tuple[Candidates, Array]:
        """The pool as a criterion sees it, and the log of each point's chance of being feasible."""
        problem, look = self.belief.problem, self.look
        m, (slopes, noise) = look.objectives, self._linear
        log_feasible = log_ndtr(look.locate(-look.value)[0][:, m:]).sum(axis=1)
        log_feasible[(look.clearance < WORTH_TRYING) | ~np.isfinite(look.f).all(axis=1)] = -np.inf

        def covariance(rows: Index) -> Array:
            used = (k for k in range(len(slopes)) if self._uses[:m, k].any())
            return sum(
                slopes[k].T[:, rows, None] * slopes[k].T[:, None] * self._ahead[k].covariance(rows)
                for k in used
            )  # type: ignore[return-value]

        std = np.linalg.norm(slopes * self._share.T[..., None], axis=0) + 1e-10 * scale
        mean, feasible = np.nan_to_num(look.f, posinf=0, neginf=0), log_feasible > np.log(0.5)
        return Candidates(
            problem.values(self.x), mean, std, noise, sampled, feasible, covariance, scale, left, rng
        ), log_feasible

    @cached_property
    def _linear(self) -> tuple[Array, Array]:
        """How far each output's standard deviation moves each objective (outputs, points, objectives); the noise."""
        problem, surrogate = self.belief.problem, self.belief.surrogate
        mean, moves = surrogate.mean(self.x), np.eye(self._std.shape[1])[:, None] * self._std
        with np.errstate(invalid="ignore"):
            slopes = (problem.terms(self.x, mean + moves) - problem.terms(self.x, mean - moves)) / 2
        slopes = np.nan_to_num(slopes[..., : len(problem.objectives)], posinf=0, neginf=0)
        if not self.belief.noisy:
            return slopes, np.zeros(slopes.shape[1:])
        return slopes, np.linalg.norm(slopes * (surrogate.noise_std(self.x) / self._std).T[..., None], axis=0)

    def best(self, score: Array) -> int | None:
        """The open row with the highest finite score."""
        score = np.where(self.open, score, -np.inf)
        return int(np.argmax(score)) if len(score) and score.max() > -np.inf else None
