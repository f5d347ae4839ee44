"""The goal's means, standard deviations and worst cases, as a surrogate predicts them."""

from functools import partial

import numpy as np
import torch

from sciml_opt.arrays import Array
from sciml_opt.problem.expressions import Expression, Statistic
from sciml_opt.problem.problem import Problem
from sciml_opt.robustness.analytical import Moments
from sciml_opt.robustness.grid import BLOCK, Grid, weighted_moments
from sciml_opt.robustness.uncertainty import Uncertainty
from sciml_opt.surrogates.inputs import encode, position
from sciml_opt.surrogates.surrogate import Surrogate


class Statistics:
    """An output's moments are analytical where its model has a product form and the inputs are independent.
    Others come from a rule of about `size` nodes. A worst case is a grid search, then `rounds` of zooming in."""

    def __init__(
        self, problem: Problem, uncertainty: Uncertainty, surrogate: Surrogate, size: int, rounds: int
    ) -> None:
        self.problem, self.uncertainty, self.surrogate = problem, uncertainty, surrogate
        self.size, self.rounds = size, rounds
        self._exact: dict[str, Moments] = {}
        self._grids: dict[str, Grid] = {}
        if uncertainty.random and not uncertainty.moving:
            self._prepare()

    def _prepare(self) -> None:
        uncertainty, columns = self.uncertainty, self.surrogate.columns
        centre = np.array([v.codes(np.array(v.lower)) for v in self.problem.variables], dtype=float)
        places = [position(columns, j) for j in uncertainty.random]

        def scaled(z: Array) -> Array:
            return encode(columns, uncertainty.scattered(centre, z))[:, places]

        def along(i: int, like: torch.Tensor, z: Array) -> torch.Tensor:
            return like.new_tensor(scaled(np.outer(z, np.ones(len(places))))[:, i])

        nodes = scaled(uncertainty.rule(self.size)[0])
        for name, model in zip(self.problem.outputs, self.surrogate.models, strict=True):
            self._grids[name] = grid = Grid(model, places, nodes)
            if (form := grid.expansion) and form.unwarp is None and uncertainty.mixing is None:
                spreads = {k: partial(along, i, form.weights) for i, k in enumerate(places)}
                self._exact[name] = Moments(form, dict(spreads))

    def __call__(self, centres: Array) -> Array:
        """(designs, quantities)"""
        known: dict[str, Array] = {}
        found = []
        for statistic in self.problem.statistics:
            if statistic.kind == "worst":
                found += list(self.extremes(statistic, centres)[0])
            else:
                found.append(self._moment(statistic, centres, known))
        return np.column_stack(found)

    def _predicted(self, expression: Expression, x: Array) -> dict[str, Array]:
        """The values that an expression needs, at rows of x with any leading axes."""
        u, values = encode(self.surrogate.columns, x.reshape(-1, x.shape[-1])), self.problem.values(x)
        for k in self.problem.columns_of(expression.names):
            values[self.problem.outputs[k]] = self.surrogate.models[k].predict(u).reshape(x.shape[:-1])
        return values

    def _moment(self, statistic: Statistic, centres: Array, known: dict[str, Array]) -> Array:
        if statistic.text not in known:
            step = max(BLOCK // self.size, 1)
            blocks = (centres[start : start + step] for start in range(0, max(len(centres), 1), step))
            known[statistic.text] = np.hstack([self._both(statistic.inner, block) for block in blocks])
        return known[statistic.text][int(statistic.kind == "std")]

    def _both(self, inner: Expression, centres: Array) -> Array:
        u = encode(self.surrogate.columns, centres)
        if exact := self._exact.get(inner.bare or ""):
            return torch.stack(exact(exact.expansion.weights.new_tensor(u))).cpu().numpy()
        z, weights = self.uncertainty.rule(self.size)
        if self._grids:
            values = {name: self._grids[name](u) for name in inner.names if name in self._grids}
            if len(values) < len(inner.names):
                values |= self.problem.values(self.uncertainty.scattered(centres[:, None], z))
        else:
            values = self._predicted(inner, self.uncertainty.scattered(centres[:, None], z))
        return np.array(weighted_moments(inner(values), weights))

    def inside(self, statistic: Statistic, centres: Array) -> dict[str, Array]:
        """The values that a worst case's argument needs, at centres within the box."""
        flat, known = centres.reshape(-1, centres.shape[-1]), dict[str, Array]()
        nested = {
            s.name: self._moment(s, flat, known).reshape(centres.shape[:-1])
            for s in statistic.inner.statistics
        }
        return self._predicted(statistic.inner, centres) | nested

    def extremes(self, statistic: Statistic, centres: Array) -> tuple[Array, Array]:
        """The lowest and highest values (2, designs), and their offsets (2, designs, boxed variables)."""
        uncertainty, dims = self.uncertainty, len(self.uncertainty.boxed)

        def heights(b: Array) -> Array:
            values = statistic.inner(self.inside(statistic, uncertainty.shifted(centres[:, None], b)))
            return np.array([-1, 1])[:, None, None] * values

        b = uncertainty.box(min(self.size // (8 if statistic.inner.statistics else 2), 1_024))
        found, step = heights(b), min(2 / (len(b) ** (1 / dims) - 1), 1)
        b = np.broadcast_to(b, (*found.shape, dims))
        moves = np.vstack([np.eye(dims), -np.eye(dims)])
        for _ in range(self.rounds):
            top = np.take_along_axis(b, found.argmax(axis=2)[..., None, None], axis=2)
            tried = np.clip(top + step * np.vstack([moves / 2, moves / 6]), -1, 1)
            near = heights(tried)
            # The best move along each axis, all made together.
            gains = near.reshape(2, -1, 4, dims) - found.max(axis=2)[..., None, None]
            lengths = np.array([1 / 2, -1 / 2, 1 / 6, -1 / 6])[gains.argmax(axis=2)] * (gains.max(axis=2) > 0)
            joint = np.clip(top + step * lengths[:, :, None], -1, 1)
            found = np.concatenate([found.max(axis=2, keepdims=True), near, heights(joint)], axis=2)
            b, step = np.concatenate([top, tried, joint], axis=2), step / (3 if dims < 3 else 1.7)
        top = np.take_along_axis(b, found.argmax(axis=2)[..., None, None], axis=2)[:, :, 0]
        return found.max(axis=2) * [[-1], [1]], top
