"""The points at which a robust result is tested, and what the test will ask of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from sciml_opt.arrays import Array, central_range, distinct_rows
from sciml_opt.problem.expressions import Expression
from sciml_opt.problem.problem import Problem
from sciml_opt.robustness.statistics import Statistics
from sciml_opt.robustness.uncertainty import Uncertainty
from sciml_opt.sampling.marginals import quasi_uniform
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.robust.intervals import worst_shift

TOLERANCE = 0.01
# Beside its plain draws, each kind of statistic gets this many calls: in the tails, or round the worst points.
EXTRA = {"scatter": 48, "box": 24, "both": 48}


def draw(
    uncertainty: Uncertainty, centres: Array, kind: str, uniform: Array, width: float = 1.0
) -> tuple[Array, Array]:
    """Points from uniform numbers (points, 1 + variables), and their scores' squared lengths. `width` stretches
    the scores. Each point belongs to one of the centres."""
    x = centres[(uniform[:, 0] * len(centres)).astype(int)]
    boxed, random = len(uncertainty.boxed), len(uncertainty.random)
    if kind != "scatter":
        x = uncertainty.shifted(x, np.clip(width * (2 * uniform[:, 1 : 1 + boxed] - 1), -1, 1))
    z = width * ndtri(np.clip(uniform[:, 1 + boxed : 1 + boxed + random], 1e-16, 1))
    return x if kind == "box" else uncertainty.scattered(x, uncertainty.correlated(z)), np.square(z).sum(
        axis=1
    )


def dimensions(uncertainty: Uncertainty) -> int:
    return 1 + len(uncertainty.boxed) + len(uncertainty.random)


def tail_width(uncertainty: Uncertainty) -> float:
    return 1 + 1.4 / np.sqrt(max(len(uncertainty.random), 1))


def mixture_weights(uncertainty: Uncertainty, squared: Array, share: float) -> Array:
    """The real density over that of the sample, of which `share` is plain draws and the rest tail draws."""
    width = tail_width(uncertainty)
    ratio = np.exp(np.minimum(squared * (1 - width**-2) / 2 - len(uncertainty.random) * np.log(width), 600))
    return 1 / (share + (1 - share) * ratio)


def round_the_worst(
    statistics: Statistics, centres: Array, kind: str, count: int, rng: np.random.Generator
) -> Array:
    """Centres within the box: the predicted worst points, points near them, and the corners and edges."""
    uncertainty, problem = statistics.uncertainty, statistics.problem
    centres = centres[np.unique(np.linspace(0, len(centres) - 1, count // 4).astype(int))]
    values, found = statistics(centres), []
    terms = problem.terms(centres, values)
    for statistic in (s for s in problem.statistics if s.over == kind):
        for name, b in zip(statistic.columns, statistics.extremes(statistic, centres)[1], strict=True):
            outward = (np.array(problem.quantities) == name) * (1 if name.startswith("highest(") else -1)
            if (problem.terms(centres, values + outward * (1e-6 * np.abs(values) + 1e-100)) != terms).any():
                found.append(b)
    b = np.vstack(found or [np.zeros((len(centres), len(uncertainty.boxed)))])
    rows = np.arange(8 * count) % len(b)
    size = np.where(np.arange(8 * count) < len(b), 0, rng.choice([0.1, 0.3, 3], 8 * count))[:, None]
    moved = np.clip(b[rows] + size * rng.standard_normal((8 * count, b.shape[1])), -1, 1)
    x = uncertainty.shifted(centres[rows % len(centres)], moved)
    return x[distinct_rows(x)][:count]


@dataclass(frozen=True)
class Forecast:
    """The surrogate's view of the test that some designs would face."""

    # Points like those of the test, their predicted outputs and standard deviations, and their weights.
    x: Array
    y: Array
    std: Array
    weights: Array
    # For each output, and for each design and term: how far off it may be. The latter is 0 for an inequality.
    tolerance: Array
    leeway: Array
    # How far each quantity's interval is expected to reach, and its scale.
    radius: Array
    sizes: Array

    @classmethod
    def of(
        cls, statistics: Statistics, evidence: Evidence, centres: Array, given: Mapping[str, float]
    ) -> Self:
        problem, uncertainty = statistics.problem, statistics.uncertainty
        uniform = quasi_uniform(512, dimensions(uncertainty))
        plain = [draw(uncertainty, centres, kind, uniform) for kind in problem.kinds]
        wide = [
            draw(uncertainty, centres, kind, uniform[:256], tail_width(uncertainty)) for kind in problem.kinds
        ]
        x, squared = (np.concatenate(part) for part in zip(*plain, *wide, strict=True))
        weights = mixture_weights(uncertainty, squared, 2 / 3)
        low, y, high = statistics.surrogate.quantiles(x, np.outer([-1, 0, 1], evidence.inflation()))
        std, real = (high - low) / 2, slice(512 * len(plain))

        # On a front, an output's range over the scatter is that at a typical design, not across designs.
        some = centres[np.unique(np.linspace(0, len(centres) - 1, 5).astype(int))]
        own = np.array(
            [
                np.vstack([draw(uncertainty, c[None], kind, uniform)[0] for kind in problem.kinds])
                for c in some
            ]
        )
        own_y = statistics.surrogate.mean(own.reshape(-1, own.shape[2])).reshape(*own.shape[:2], -1)
        overall = np.minimum(central_range(evidence.y[evidence.ok]), np.abs(np.median(y[real], axis=0)))
        scale = np.maximum(
            np.median(np.ptp(own_y, axis=1), axis=0), 1e-3 * overall + 1e-7 * np.abs(y).max(axis=0)
        )
        pairs = zip(problem.outputs, TOLERANCE * scale + 1e-300, strict=True)
        tolerance = np.array([given.get(name, size) for name, size in pairs])

        def errors(expression: Expression) -> Array:
            moved = expression(problem.values(x, y + np.eye(y.shape[1])[:, None] * std))
            return np.linalg.norm(np.atleast_2d(moved - expression(problem.values(x, y))), axis=0)

        def spread(expression: Expression) -> float:
            return float(np.median(np.ptp(expression(problem.values(own, own_y)), axis=1)))

        with np.errstate(invalid="ignore", over="ignore"):
            radius = _radii(
                statistics,
                centres,
                lambda e: 2.2 * float(np.sqrt(np.mean(weights * errors(e) ** 2))),
                lambda e: 2.5 * float(errors(e).max()),
            )
            sizes = _radii(statistics, centres, spread, spread)
        return cls(
            x,
            y,
            std,
            weights,
            tolerance,
            _leeway(problem, centres, statistics(centres), sizes, given),
            radius,
            sizes,
        )


def _radii(
    statistics: Statistics,
    centres: Array,
    moment: Callable[[Expression], float],
    largest: Callable[[Expression], float],
) -> Array:
    found = []
    for statistic in statistics.problem.statistics:
        if statistic.kind == "worst":
            found += [worst_shift(statistic, statistics.inside(statistic, centres), largest)] * 2
        else:
            found.append(
                moment(statistic.inner) * (2 if len(centres) > 1 else 1 if statistic.kind == "std" else 0.5)
            )
    return np.array(found)


def _leeway(problem: Problem, x: Array, values: Array, sizes: Array, given: Mapping[str, float]) -> Array:
    """1% of an objective's value, or near zero a tenth of that of its scale; for an equality, 1% of its scale."""
    terms, m = problem.terms(x, values), len(problem.objectives)
    lower, upper = problem.term_range(x, values, -TOLERANCE * sizes, TOLERANCE * sizes)
    scaled = np.nan_to_num(np.minimum((upper - lower) / 2, TOLERANCE * sizes.max()), posinf=0)
    leeway = np.maximum(TOLERANCE * np.abs(terms), 0.1 * scaled)
    leeway[:, m:] = scaled[:, m:] * problem.equalities
    for j, objective in enumerate(problem.objectives):
        leeway[:, j] = given.get(objective.text, leeway[:, j])
    return leeway
