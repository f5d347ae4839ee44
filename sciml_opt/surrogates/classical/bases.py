"""The classical surrogates that are weighted sums of a basis."""

import itertools
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.linalg import cho_solve, solve_triangular

from sciml_opt.arrays import Array, Index
from sciml_opt.errors import InputError
from sciml_opt.surrogates.chaos.selection import select
from sciml_opt.surrogates.kriging.trend import total_degree
from sciml_opt.surrogates.linear import Basis, LinearModel
from sciml_opt.surrogates.validated import Parts, Validated


def _widths(u: Array, factors: tuple[float, ...]) -> list[float]:
    return [factor / (float(u.var(axis=0).sum()) or 1) for factor in factors]


@dataclass(frozen=True)
class Polynomial(Validated):
    """A second-order polynomial with an elastic-net penalty."""

    model = LinearModel

    def choices(self, u: Array, v: Array) -> list[dict[str, Any]]:
        if u.shape[1] > 60:
            raise InputError(f"A second-order polynomial takes up to 60 inputs, and X has {u.shape[1]}.")
        return [
            {"alpha": alpha, "ratio": ratio}
            for alpha in (1e-9, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.5)
            for ratio in (0.3, 0.95)
        ]

    def train(self, u: Array, v: Array, seed: int, **choice: Any) -> Parts:
        from sklearn.linear_model import ElasticNet

        basis = Basis(total_degree(u.shape[1], 2), u[:0], 0)
        with warnings.catch_warnings(action="ignore"):  # a descent that stops early is judged like any other
            net = ElasticNet(
                choice["alpha"], l1_ratio=choice["ratio"], precompute=True, tol=1e-10, max_iter=2_000
            )
            net.fit(basis(torch.tensor(u)).numpy()[:, 1:], v)
        settings, arrays = basis.parts(np.append(net.intercept_, net.coef_))
        return settings | {"name": f"second-order elastic net, {np.count_nonzero(net.coef_)} terms"}, arrays


@dataclass(frozen=True)
class SupportVectors(Validated):
    """Support vector regression with a Gaussian kernel."""

    model, most_rows = LinearModel, 20_000

    def choices(self, u: Array, v: Array) -> list[dict[str, Any]]:
        grid = itertools.product(
            _widths(u, (0.05, 0.25, 1, 4)), ((1, 0.1), (10, 0.1), (30, 0.01), (1_000, 0.003))
        )
        return [
            {"gamma": gamma, "C": c, "epsilon": tube} for gamma, (c, tube) in grid if c < 100 or len(v) <= 500
        ]

    def train(self, u: Array, v: Array, seed: int, **choice: Any) -> Parts:
        from sklearn.svm import SVR

        with warnings.catch_warnings(action="ignore"):
            machine = SVR(**choice, max_iter=20_000 + 20 * len(v)).fit(u, v)
        basis = Basis(total_degree(u.shape[1], 0), machine.support_vectors_, choice["gamma"])
        settings, arrays = basis.parts(np.append(machine.intercept_, machine.dual_coef_))
        return settings | {"name": f"SVR, {len(machine.support_)} support vectors"}, arrays


def _relevant(design: Array, v: Array) -> tuple[Index, Array, Array]:
    """Tipping's iteration: the columns that stay, their weights, and a root of their covariance over the noise."""
    n, norms = len(v), np.linalg.norm(design, axis=0) + 1e-150
    design = design / norms
    gram, pull = design.T @ design, v @ design
    kept, precision, noise = np.arange(len(norms)), np.full(len(norms), 0.1 / n), 0.01
    for step in range(120):
        lower = np.linalg.cholesky(gram[np.ix_(kept, kept)] + np.diag(noise * precision + 1e-12))
        root = solve_triangular(lower, np.eye(len(kept)), lower=True, check_finite=False).T
        weights = cho_solve((lower, True), pull[kept], check_finite=False)
        determined = np.clip(1 - noise * precision * np.square(root).sum(axis=1), 1e-12, 1)
        update = determined / (weights**2 + 1e-200)
        stay = (update < 1e4 / noise) | (kept == 0)
        if step == 119 or (stay.all() and np.abs(np.log(update / precision))[1:].max(initial=0) < 0.02):
            break
        noise = max(np.square(v - design[:, kept] @ weights).sum() / max(n - determined.sum(), 0.5), 1e-12)
        kept, precision = kept[stay], np.minimum(update[stay], 1e4 / noise)
    return kept, weights / norms[kept], root / norms[kept, None]


@dataclass(frozen=True)
class RelevanceVectors(Validated):
    """Sparse Bayesian learning on Gaussian kernels. With `polynomials` beside them, it is PC-GK-SBL."""

    polynomials: bool = False
    model, most_rows, has_variance = LinearModel, 20_000, True

    def choices(self, u: Array, v: Array) -> list[dict[str, Any]]:
        return [{"gamma": gamma} for gamma in _widths(u, (0.1, 0.35, 1.2, 4))]

    def train(self, u: Array, v: Array, seed: int, **choice: Any) -> Parts:
        powers = select(u, v, 6, 0.7).powers if self.polynomials else total_degree(u.shape[1], 0)
        centres = np.random.default_rng(seed).permutation(np.unique(u, axis=0))[:400]
        kept, weights, root = _relevant(Basis(powers, centres, choice["gamma"])(torch.tensor(u)).numpy(), v)
        terms, bumps = kept[kept < len(powers)], kept[kept >= len(powers)] - len(powers)
        settings, arrays = Basis(powers[terms], centres[bumps], choice["gamma"]).parts(weights, root)
        name = f"PC-GK-SBL, {len(terms)} polynomials and" if self.polynomials else "RVM,"
        return settings | {"name": f"{name} {len(bumps)} kernels"}, arrays
