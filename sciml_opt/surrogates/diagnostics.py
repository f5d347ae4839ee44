"""How good a surrogate is, from predictions that did not see the rows they are scored on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from sciml_opt.arrays import Array, Mask


def _root_mean_square(values: Array) -> Array:
    size = np.maximum(np.nanmax(np.abs(values), axis=0), 1e-300)  # squares may overflow
    return size * np.sqrt(np.nanmean((values / size) ** 2, axis=0))


@dataclass(frozen=True)
class HeldOut:
    """For each training row, y minus a prediction that did not see it; NaN where there is none."""

    errors: Array
    std: Array
    y: Array = field(repr=False)

    @property
    def rmse(self) -> Array:
        return _root_mean_square(self.errors)

    @property
    def mse(self) -> Array:
        return self.rmse**2

    @property
    def mae(self) -> Array:
        return np.nanmean(np.abs(self.errors), axis=0)

    @property
    def rmae(self) -> Array:
        """The mean of |error / y| in percent, as in Ullah et al. Rows where y is 0 are left out."""
        ratios = np.abs(self.errors / np.where(self.y == 0, np.nan, self.y))
        return (
            100
            * np.nansum(ratios, axis=0)
            / np.where((count := np.isfinite(ratios).sum(axis=0)), count, np.nan)
        )

    @property
    def r2(self) -> Array:
        y = np.where(np.isnan(self.errors), np.nan, self.y)
        spread = _root_mean_square(y - np.nanmean(y, axis=0))
        return 1 - (self.rmse / np.where(spread > 0, spread, np.inf)) ** 2

    @property
    def coverage(self) -> Array:
        """The share of the rows that lie within the 95% band."""
        return np.sum(np.abs(self.errors) <= 1.96 * self.std, axis=0) / np.isfinite(self.errors).sum(axis=0)


def importance(predict: Callable[[Array], Array], x: Array, names: list[str]) -> Mapping[str, Array]:
    rng = np.random.default_rng(0)
    x = np.resize(rng.permutation(x), (1_000, x.shape[1]))
    before, others = predict(x), rng.permutation(x)
    changes = np.array(
        [
            _root_mean_square(predict(np.where(own, others, x)) - before)
            for own in np.eye(x.shape[1], dtype=bool)
        ]
    )
    shares = (changes / np.maximum(changes.max(axis=0), 1e-300)) ** 2
    return dict(zip(names, shares / np.maximum(shares.sum(axis=0), 1), strict=True))


def outside(u: Array, seen: Array) -> Mask:
    """Rows far out, by Mahalanobis distance, beside the farthest training row."""
    centre = seen.mean(axis=0)
    whitener = np.linalg.inv(
        np.linalg.cholesky((seen - centre).T @ (seen - centre) / len(seen) + 1e-6 * np.eye(len(centre)))
    )
    reach = np.square((seen - centre) @ whitener.T).sum(axis=1).max()
    return np.square((u - centre) @ whitener.T).sum(axis=1) > 2 * reach + 4 * len(centre)
