"""From errors in the outputs to intervals on the goal's statistics, and on to its terms."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import stdtrit

from sciml_opt.arrays import Array
from sciml_opt.problem.expressions import Expression, Statistic


def mean_interval(values: Array, error: float) -> tuple[float, float]:
    """A t-interval, widened as Bernstein's inequality would be if no value exceeded the largest one seen."""
    n = len(values)
    if n < 3 or not np.isfinite(values).all():
        return -math.inf, math.inf
    half = stdtrit(n - 1, 1 - error / 2) * values.std(ddof=1) / math.sqrt(n)
    half += np.abs(values - values.mean()).max() * math.log(2 / error) / n
    return float(values.mean() - half), float(values.mean() + half)


def moment_shift(kind: str, errors: Array, weights: Array, error: float, pooled: bool) -> tuple[float, float]:
    """How far the rigorous mean or std can be from the surrogate's, which is the control variate.

    mean(f) = mean(h) + mean(f - h), and |std(f) - std(h)| <= rms(f - h). Errors that are `pooled` over a
    front may cancel between designs, so their mean is bounded by their rms too.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        if kind == "mean" and not pooled:
            return mean_interval(weights * errors, error)
        size = math.sqrt(mean_interval(weights * errors**2, error)[1]) * (2 if pooled else 1)
    return -size, size


def worst_shift(
    statistic: Statistic, inside: dict[str, Array], largest: Callable[[Expression], float]
) -> float:
    """How far a worst case can move if no error is above the `largest` for its expression.

    `inside` holds its argument's inputs at the predicted worst points.
    """
    nested = statistic.inner.statistics
    if not nested:
        return largest(statistic.inner)
    centre = statistic.inner(inside)
    with np.errstate(invalid="ignore"):
        moves = [
            [
                statistic.inner(inside | {s.name: inside[s.name] + sign * largest(s.inner)}) - centre
                for sign in (-1, 1)
            ]
            for s in nested
        ]
    return float(np.nan_to_num(np.abs(moves), nan=np.inf, posinf=np.inf).max(axis=1).sum(axis=0).max())
