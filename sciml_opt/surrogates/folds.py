"""Folds for cross-validation."""

from collections.abc import Callable

import numpy as np

from sciml_opt.arrays import Array, Index
from sciml_opt.errors import InputError
from sciml_opt.surrogates.base import Regressor


def folds(u: Array, count: int, seed: int) -> Index:
    """Each row's fold. Repeated inputs share one, and rows that are appended leave the earlier ones in theirs."""
    _, first, group = np.unique(np.round(u, 9) + 0.0, axis=0, return_index=True, return_inverse=True)
    shuffled = np.random.default_rng(seed).random((len(first) // count + 1, count)).argsort(axis=1).ravel()
    return shuffled[first.argsort().argsort()][group]


def splits(u: Array, seed: int) -> list[Index]:
    """The rows of each of five folds. In a long table, one fold is enough."""
    fold = folds(u, 5, seed)
    if len(present := np.unique(fold)) < 2:
        raise InputError("Too few rows: cross-validation needs at least 2 distinct inputs.")
    return [np.flatnonzero(fold == k) for k in present[: 1 if len(u) > 5_000 else 5]]


def band_scale(errors: Array, std: Array) -> tuple[float, Array]:
    """The factor on `std` at which 95% of held-out errors lie within 1.96 of it; and each row's std under the
    factor that the other rows give, so that the band's coverage can be measured honestly. NaN rows are ignored."""
    ratios = np.abs(errors) / np.maximum(std, 1e-300) / 1.96
    rows, honest = np.flatnonzero(np.isfinite(ratios)), np.full(len(errors), np.nan)

    def factor(some: Index) -> float:
        return float(
            np.quantile(ratios[some], min(0.95 * (len(some) + 1) / len(some), 1), method="inverted_cdf")
        )

    for k in range(min(5, len(rows))):
        others = np.delete(rows, slice(k, None, 5))
        honest[rows[k::5]] = std[rows[k::5]] * factor(others if len(others) else rows)
    return factor(rows), honest


def few(u: Array) -> bool:
    """Whether Kriging's parameters and terms can follow these rows so closely that leaving one out flatters it."""
    return 10 <= len(np.unique(u[:1_000], axis=0)) <= min(max(15 * u.shape[1], 40), 300)


def refitted(fit: Callable[[Index], Regressor], u: Array, seed: int) -> Array:
    """Each row's prediction and standard deviation from a whole new fit to the other folds' rows."""
    found = np.full((2, len(u)), np.nan)
    for rows in splits(u, seed):
        model = fit(np.setdiff1d(np.arange(len(u)), rows))
        found[:, rows] = model.predict(u[rows]), model.observed_std(u[rows])
    return found
