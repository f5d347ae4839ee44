"""Continuous distributions as maps from a standard normal score, and quadrature rules in those scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.errors import InputError

# Past this score, a normal tail has less probability than float64 resolves.
_REACH = 8.4


def is_distribution(given: Any) -> bool:
    return hasattr(given, "ppf") or hasattr(given, "icdf")


@dataclass(frozen=True)
class Marginal:
    """A scipy distribution with its arguments, which may be arrays, cut off at `limits`."""

    family: Any
    arguments: tuple[Any, ...] = ()
    limits: tuple[Any, Any] | None = None

    @classmethod
    def of(cls, frozen: Any, name: str) -> Self:
        """From a frozen scipy distribution. A parameter that is an array gets a trailing axis for the scores."""
        if not hasattr(frozen, "pdf") or not (hasattr(frozen, "dist") or hasattr(frozen, "iccdf")):
            raise InputError(
                f"{name} must be a frozen continuous scipy distribution, such as stats.norm(1, 0.2)."
            )
        if hasattr(frozen, "dist"):
            keys = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
            given = {"loc": 0, "scale": 1} | dict(zip(keys, frozen.args, strict=False)) | frozen.kwds
            found = cls(frozen.dist, tuple(np.asarray(given[key], dtype=float)[..., None] for key in keys))
        else:
            found = cls(_Modern(frozen))
        with np.errstate(all="ignore"):
            if not np.isfinite(found.at(np.zeros(1))).all():
                raise InputError(f"{name} has impossible parameters, such as a scale that is not positive.")
        variance = getattr(frozen, "var", None) or getattr(frozen, "variance", None)
        if variance and not np.isfinite(variance()).all():
            raise InputError(f"{name} has no finite variance, so means and standard deviations do not exist.")
        return found

    def at(self, z: Array) -> Array:
        from scipy.special import ndtr

        family, arguments = self.family, self.arguments
        if self.limits is None and family.name == "norm":
            return arguments[0] + np.where(arguments[1] > 0, arguments[1], np.nan) * z
        below, above = ndtr(z), ndtr(-z)
        if self.limits is not None:
            under, over = family.cdf(self.limits[0], *arguments), family.sf(self.limits[1], *arguments)
            below, above = under + below * (1 - under - over), over + above * (1 - under - over)
        # Each tail comes from its own side, which keeps its digits.
        x = np.where(
            z < 0,
            family.ppf(np.maximum(below, 1e-17), *arguments),
            family.isf(np.maximum(above, 2e-16), *arguments),
        )
        return x if self.limits is None else np.clip(x, *self.limits)


class _Modern:
    """scipy's newer random variables, under the older names."""

    def __init__(self, variable: Any) -> None:
        self.name, self.ppf, self.isf = "", variable.icdf, variable.iccdf
        self.cdf, self.sf = variable.cdf, variable.ccdf


def described(frozen: Any) -> dict[str, list[float]]:
    """Any distribution in a form that JSON can hold."""
    return {"quantiles": Marginal.of(frozen, "dist").at(trapezoid(0.05)[0]).tolist()}


class Tabulated:
    """The distribution that was `described`, as far as reading its study's results again needs it."""

    def __init__(self, quantiles: list[float]) -> None:
        self.x, (self.z, self.weights) = np.array(quantiles), trapezoid(0.05)
        self.pdf = None

    def icdf(self, p: Array) -> Array:
        from scipy.special import ndtri

        return np.interp(ndtri(p), self.z, self.x)

    def iccdf(self, p: Array) -> Array:
        from scipy.special import ndtri

        return np.interp(-ndtri(p), self.z, self.x)

    def cdf(self, x: Array) -> Array:
        from scipy.special import ndtr

        return ndtr(np.interp(x, self.x, self.z))

    def ccdf(self, x: Array) -> Array:
        return 1 - self.cdf(x)

    def variance(self) -> float:
        return float(self.weights @ (self.x - self.weights @ self.x) ** 2)


def trapezoid(step: float) -> tuple[Array, Array]:
    """Evenly spaced scores and their weights. For a smooth function, halving the step squares the error."""
    count = 2 * round(_REACH / step / 2)
    z = step * np.arange(-count, count + 1)
    weights = np.exp(-(z**2) / 2)
    return z.astype(float), weights / weights.sum()


def gauss(marginal: Marginal, order: int) -> tuple[Array, Array]:
    """The marginal's own Gauss rule, with its nodes given as scores."""
    z, weights = trapezoid(0.025)
    x = marginal.at(z).reshape(-1, len(z))[0]
    x = (x - weights @ x) / (np.sqrt(weights @ (x - weights @ x) ** 2) or 1)
    if not x.any():
        x = z
    # Lanczos: the rule's nodes are the eigenvalues of x in the basis of the orthonormal polynomials.
    basis = np.sqrt(weights)[None]
    for _ in range(order - 1):
        row = x * basis[-1]
        for _ in range(2):
            row -= basis @ row @ basis
        basis = np.vstack([basis, row / np.linalg.norm(row)])
    nodes, vectors = np.linalg.eigh(basis * x @ basis.T)
    from scipy.interpolate import PchipInterpolator

    distinct = np.diff(x, prepend=-np.inf) > 1e-12
    return PchipInterpolator(x[distinct], z[distinct])(nodes), vectors[0] ** 2


def cubature(marginals: Sequence[Marginal], size: int, mixing: Array | None = None) -> tuple[Array, Array]:
    """About `size` joint scores (nodes, marginals) and their weights. `mixing` is a copula's Cholesky factor.

    A tensor rule where that leaves each variable five nodes or more, and quasi-Monte Carlo beyond.
    """
    dims = len(marginals)
    order = int(size ** (1 / max(dims, 1)) + 1e-9)
    if order < 5:
        z = quasi_normal(size, dims)
        return z if mixing is None else z @ mixing.T, np.full(len(z), 1 / len(z))
    if order > 40:
        rules = [trapezoid(2 * _REACH / min(order, 2_000))] * dims
    elif mixing is None:
        rules = [gauss(marginal, order) for marginal in marginals]
    else:
        rules = [np.polynomial.hermite_e.hermegauss(order)] * dims
    z, weights = np.empty((1, 0)), np.ones(1)
    for nodes, own in rules:
        z = np.column_stack([np.repeat(z, len(nodes), axis=0), np.tile(nodes, len(z))])
        weights = np.outer(weights, own / own.sum()).ravel()
    used = weights > 1e-19
    return z[used] if mixing is None else z[used] @ mixing.T, weights[used]


def quasi_uniform(size: int, dims: int) -> Array:
    """The same scrambled Sobol points every time. `size` is rounded up to a power of two."""
    from scipy.stats import qmc

    return qmc.Sobol(dims, rng=0).random_base2(int(np.ceil(np.log2(size)))) + 2.0**-31


def quasi_normal(size: int, dims: int) -> Array:
    """Scores in mirrored pairs, whose mean and covariance are exact."""
    from scipy.special import ndtri

    half = ndtri(quasi_uniform(max(size // 2, dims + 1), dims))
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return np.vstack([half, -half])


def copula_factor(correlation: Array, name: str) -> Array:
    """The Cholesky factor of a correlation matrix."""
    if not (np.allclose(correlation, correlation.T) and np.allclose(correlation.diagonal(), 1)):
        raise InputError(f"{name} must be symmetric, with ones on its diagonal.")
    try:
        return np.linalg.cholesky(correlation).astype(float)
    except np.linalg.LinAlgError:
        raise InputError(
            f"{name}: no variables can have these correlations together (the matrix is not positive definite)."
        ) from None
