"""How sure a surrogate is of the goal's statistics, from joint draws of its posterior at a few scenarios."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.problem.expressions import Statistic
from sciml_opt.robustness.grid import weighted_moments
from sciml_opt.robustness.statistics import Statistics
from sciml_opt.sampling.marginals import quasi_normal
from sciml_opt.surrogates.inputs import encode


@dataclass(frozen=True)
class Doubt:
    # (designs, scenarios, variables), and the draws of the outputs there: (draws, designs, scenarios, outputs).
    x: Array
    y: Array
    # (draws, designs, quantities): how far each draw's statistics are from those of the prediction.
    moves: Array

    @classmethod
    def at(
        cls,
        statistics: Statistics,
        centres: Array,
        inflation: Array,
        size: int,
        draws: int,
        joint: bool = False,
    ) -> Self:
        """Draws at different designs are correlated as the posterior has them only if `joint`."""
        problem, surrogate = statistics.problem, statistics.surrogate
        layouts = {kind: _layout(statistics, centres, kind, size) for kind in problem.kinds}
        x = np.concatenate([x.reshape(len(centres), -1, x.shape[-1]) for _, x, _ in layouts.values()], axis=1)
        u = encode(surrogate.columns, x.reshape(-1, x.shape[2])).reshape(
            1 if joint else len(x), x.shape[1] * (len(x) if joint else 1), -1
        )
        # The same normals serve every design and step, so that their differences are not noise.
        normals = np.random.default_rng(0).standard_normal((len(surrogate.models), draws // 2, u.shape[1]))
        if draws >= 4 * u.shape[1]:
            whole = quasi_normal(draws, u.shape[1])[: draws // 2]
            normals = np.array([np.roll(whole, 7 * k, axis=0) for k in range(len(normals))])
        normals = np.concatenate([0 * normals[:, :1], normals, -normals], axis=1) * inflation[:, None, None]
        y = np.stack([model.draws(u, own) for model, own in zip(surrogate.models, normals, strict=True)], -1)
        y = y.reshape(len(y), *x.shape[:2], -1)

        values, start = {}, 0
        for kind, (_, points, _) in layouts.items():
            stop = start + points.shape[1] * points.shape[2]
            values[kind] = problem.values(points, y[:, :, start:stop].reshape(len(y), *points.shape[:3], -1))
            start = stop
        found = []
        for statistic in problem.statistics:
            middles, _, weights = layouts[statistic.over]
            found += _reduced(statistic, values[statistic.over], problem.values(middles), weights)
        quantities = np.stack(np.broadcast_arrays(y[..., 0, 0], *found)[1:], -1)
        with np.errstate(invalid="ignore"):
            return cls(x, y[1:], quantities[1:] - quantities[0])


def _layout(statistics: Statistics, centres: Array, kind: str, size: int) -> tuple[Array, Array, Array]:
    """Centres (designs, offsets, 1, variables), the points round them (designs, offsets, nodes, variables), and
    the nodes' weights. The offsets include each design's predicted worst points."""
    uncertainty, middles = statistics.uncertainty, centres[:, None]
    if kind != "scatter":
        b = uncertainty.box(size if kind == "box" else max(size // 8, 2))
        worst = [statistics.extremes(s, centres)[1] for s in statistics.problem.statistics if s.over == kind]
        offsets = [np.broadcast_to(b, (len(centres), *b.shape)), *(ends.swapaxes(0, 1) for ends in worst)]
        middles = uncertainty.shifted(middles, np.concatenate(offsets, axis=1))
    middles = middles[:, :, None]
    if kind == "box":
        return middles, middles, np.ones(1)
    z, weights = uncertainty.rule(size if kind == "scatter" else 8)
    return middles, uncertainty.scattered(middles, z), weights


def _reduced(
    statistic: Statistic, values: dict[str, Array], middles: dict[str, Array], weights: Array
) -> list[Array]:
    def moment(part: Statistic) -> Array:
        return weighted_moments(part.inner(values), weights)[part.kind == "std"][..., None]

    if statistic.kind != "worst":
        return [moment(statistic)[..., 0, 0]]
    inner = statistic.inner(
        values | middles | {part.name: moment(part) for part in statistic.inner.statistics}
    )
    return [inner.min(axis=(-2, -1)), inner.max(axis=(-2, -1))]
