"""Distributions as engineers state them: a mean with a standard deviation or coefficient of variation, or bounds."""

import functools
import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.errors import InputError, suggest
from sciml_opt.problem.schema import Positive, Table, check_range
from sciml_opt.sampling.marginals import Marginal, Tabulated, is_distribution, trapezoid

FAMILIES = (
    "normal",
    "uniform",
    "lognormal",
    "gumbel",
    "beta",
    "weibull",
    "gamma",
    "triangular",
    "truncated-normal",
)
_SPELLINGS = {name.replace("-", ""): name for name in FAMILIES} | {
    "truncnorm": "truncated-normal",
    "gaussian": "normal",
}
_POSITIVE, _BOUNDED = ("lognormal", "weibull", "gamma"), ("beta", "truncated-normal")
# Half the width, in standard deviations, of the families that bounds alone can state.
_HALF_WIDTH = {"uniform": math.sqrt(3), "triangular": math.sqrt(6)}


class DistributionTable(Table):
    dist: Any = None
    mean: float | None = None
    std: Positive | None = None
    cov: Positive | None = None
    bounds: list[float] | None = None
    mode: float | None = None


@functools.cache
def _weibull_table() -> tuple[Array, Array]:
    """Log coefficients of variation, and the log of one over the shape that gives each."""
    from scipy.special import gammaln

    inverse = np.geomspace(1e-5, 20, 20_000)
    return np.log(np.expm1(gammaln(1 + 2 * inverse) - 2 * gammaln(1 + inverse))) / 2, np.log(inverse)


def _with_moments(family: str, mean: Any, std: Any, low: Any, high: Any) -> Marginal:
    from scipy import special, stats

    match family:
        case "normal" | "truncated-normal":
            return Marginal(stats.norm, (mean, std), None if family == "normal" else (low, high))
        case "uniform":
            return Marginal(stats.uniform, (mean - math.sqrt(3) * std, math.sqrt(12) * std))
        case "triangular":
            return Marginal(stats.triang, (0.5, mean - math.sqrt(6) * std, math.sqrt(24) * std))
        case "gumbel":
            scale = std * math.sqrt(6) / math.pi
            return Marginal(stats.gumbel_r, (mean - np.euler_gamma * scale, scale))
        case "lognormal":
            variance = np.log1p((std / mean) ** 2)
            return Marginal(stats.lognorm, (np.sqrt(variance), 0, mean * np.exp(-variance / 2)))
        case "gamma":
            return Marginal(stats.gamma, ((mean / std) ** 2, 0, std**2 / mean))
        case "weibull":
            inverse = np.exp(np.interp(np.log(std / mean), *_weibull_table()))
            return Marginal(stats.weibull_min, (1 / inverse, 0, mean / special.gamma(1 + inverse)))
    share, size = (mean - low) / (high - low), (mean - low) * (high - mean) / std**2 - 1
    return Marginal(stats.beta, (share * size, (1 - share) * size, low, high - low))


@dataclass(frozen=True)
class Law:
    """A distribution that can be moved to any mean. `bounds` are offsets from that mean.

    Either a named family, whose shape may depend on the mean, or a `fixed` one that was centred on `origin`.
    """

    family: str = ""
    std: float = 0.0
    cov: float = 0.0
    bounds: tuple[float, float] = (0.0, 0.0)
    fixed: Marginal | None = None
    origin: float = 0.0

    def marginal(self, mean: Any) -> Marginal:
        std = self.std or self.cov * np.abs(mean)
        return self.fixed or _with_moments(
            self.family, mean, std, mean + self.bounds[0], mean + self.bounds[1]
        )

    def at(self, mean: Any, z: Array, limits: tuple[float, float] | None = None) -> Array:
        """The values at standard normal scores, with the distribution truncated to `limits`."""
        marginal, shift = self.marginal(mean), 0.0 if self.fixed is None else mean - self.origin
        if limits is None:
            return shift + marginal.at(z)
        own = marginal.limits or (-np.inf, np.inf)
        cut = np.maximum(own[0], limits[0] - shift), np.minimum(own[1], limits[1] - shift)
        return np.clip(shift + replace(marginal, limits=cut).at(z), *limits)


def _fixed(marginal: Marginal) -> Law:
    z, weights = trapezoid(0.01)
    return Law(fixed=marginal, origin=float(f"{marginal.at(z) @ weights:.12g}"))


def _from_scipy(table: DistributionTable, key: str) -> Law:
    marginal = Marginal.of(table.dist, f"{key}.dist")
    if table.model_fields_set & (DistributionTable.model_fields.keys() - {"dist"}):
        raise InputError(f"{key}: a scipy distribution carries its own parameters, so give dist alone.")
    if marginal.at(np.zeros(1)).shape != (1,):
        raise InputError(f"{key}.dist must be one distribution, not an array of them.")
    return _fixed(marginal)


def _from_bounds(family: str, table: DistributionTable, low: float, high: float, key: str) -> Law:
    from scipy import stats

    middle = (low + high) / 2
    if table.std or table.cov or (table.mean is not None and (table.mode is not None or family == "uniform")):
        raise InputError(
            f"{key}: a {family} distribution takes bounds, or a mean with std or cov, and not both."
        )
    if family == "uniform":
        return _fixed(Marginal(stats.uniform, (low, high - low)))
    mode = next(m for m in (table.mode, table.mean and 3 * table.mean - 2 * middle, middle) if m is not None)
    mode = -2 * middle if table.mean == 0 else mode
    if not low <= mode <= high:
        raise InputError(f"{key}: the peak would be at {mode:g}, outside the bounds [{low:g}, {high:g}].")
    return _fixed(Marginal(stats.triang, ((mode - low) / (high - low), low, high - low)))


def parse_law(table: DistributionTable, key: str, means: tuple[float, float] | None = None) -> Law:
    """A random variable; or, given the range of `means`, scatter round a design value."""
    if isinstance(table.dist, dict) and table.dist.keys() == {"quantiles"}:
        table = table.model_copy(update={"dist": Tabulated(table.dist["quantiles"])})
    if is_distribution(table.dist):
        return _from_scipy(table, key)
    family = _SPELLINGS.get(re.sub("[-_ ]", "", str(table.dist).lower()))
    if family is None:
        raise InputError(f"{key}.dist {table.dist!r} is unknown. {suggest(table.dist, FAMILIES)}")
    if table.mode is not None and (family != "triangular" or table.bounds is None):
        raise InputError(f"{key}.mode is for a triangular distribution with bounds.")
    if means is not None and table.mean is not None:
        raise InputError(f"{key} takes no mean: the design value is the mean.")
    bounds = None if table.bounds is None else check_range(table.bounds, f"{key}.bounds", wide=True)
    if bounds and family in _HALF_WIDTH:
        law = _from_bounds(family, table, *bounds, key)
        if means is not None and abs(law.origin) > 1e-5 * (bounds[1] - bounds[0]):
            raise InputError(f"{key}.bounds are offsets from the design value, so their mean must be 0.")
        return law

    if bounds and family not in _BOUNDED:
        other = "dist = 'truncated-normal'" if family == "normal" else "limits"
        raise InputError(f"{key}: a {family} distribution has no bounds. Leave them out, or use {other}.")
    if (table.std is None) == (table.cov is None) or (means is None and table.mean is None):
        needs = "std or cov" if means else "a mean, and std or cov"
        raise InputError(f"{key} needs {needs} (not both){', or else bounds' * (family in _HALF_WIDTH)}.")
    mean = table.mean or 0.0
    low, high = means or (mean, mean)
    if family == "beta" and bounds is None and means is None and 0 < mean < 1:
        bounds = 0.0, 1.0
    if family in _BOUNDED and not (bounds and bounds[0] <= mean <= bounds[1]):
        raise InputError(f"{key}: a {family} distribution needs bounds on either side of its mean.")
    if (family in _POSITIVE and low <= 0) or (table.cov and low <= 0 <= high):
        what = (
            f"a {family} distribution needs a mean above 0"
            if family in _POSITIVE
            else "cov needs a mean other than 0"
        )
        raise InputError(f"{key}: {what}, but it can be {min(low, 0) if family in _POSITIVE else 0:g}.")
    offsets = (bounds[0] - mean, bounds[1] - mean) if bounds else (0.0, 0.0)
    law = Law(family, table.std or 0.0, table.cov or 0.0, offsets)
    if family == "beta" and (law.std or law.cov * max(-low, high)) >= (
        most := math.sqrt(-offsets[0] * offsets[1])
    ):
        raise InputError(f"{key}: within these bounds, a beta distribution's std must be under {most:g}.")
    return law if means else _fixed(law.marginal(mean))
