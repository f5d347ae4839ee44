"""Moments against quadrature of the same surrogate, and against the closed forms of Song et al."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import ndtr

import sciml_opt as so
from sciml_opt.robustness.analytical import Moments
from sciml_opt.sampling.marginals import Marginal, gauss
from sciml_opt.surrogates.expansion import Expansion

X = so.latin_hypercube(70, [(0, 2), (0, 2), (0, 2)])
Y = np.sin(2 * X[:, 0]) * X[:, 1] + np.exp(X[:, 2] * X[:, 0] / 2)


def quadrature(model, first, second, third):
    """Gauss-Hermite in the first input, and Gauss-Legendre in the second."""
    (a, p), (b, q) = np.polynomial.hermite_e.hermegauss(120), np.polynomial.legendre.leggauss(120)
    grid = np.meshgrid(first.ppf(ndtr(np.clip(a, -8, 8))), second.ppf((b + 1) / 2), [third], indexing="ij")
    values, weights = model.predict(np.reshape(grid, (3, -1)).T), np.outer(p / p.sum(), q / 2).ravel()
    return weights @ values, math.sqrt(weights @ (values - weights @ values) ** 2)


@pytest.mark.parametrize(
    "recipe",
    [
        "kriging",
        "auto",
        "pce",
        "pck",
        so.PCKriging(mode="sequential"),
        so.Kriging("matern", additive=True),
        so.Kriging("matern32", trend=2),
        so.Kriging("matern", separable=False),
        so.Kriging("power-exponential"),
        so.Kriging("gaussian", warp=True),
    ],
    ids=str,
)
def test_moments_match_quadrature_of_the_same_surrogate(recipe):
    model, designs = so.fit(X, Y, recipe), np.array([0.2, 1.0, 1.9])
    for first in (stats.norm(1, 0.2), stats.lognorm(0.2), stats.gumbel_r(0.9, 0.1)):
        found = so.moments(model, [first, stats.uniform(0.5, 1), designs])
        expected = np.transpose([quadrature(model, first, stats.uniform(0.5, 1), d) for d in designs])
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_a_nearly_exact_fit_keeps_its_digits_under_tiny_scatter():
    x = np.linspace(499.9, 500.1, 30)
    for recipe in (so.Chaos(8), "pck", so.Kriging(trend=8)):
        mean, std = so.moments(so.fit(x, 3 * x + 1, recipe), [stats.norm(500, 0.02)])
        assert (mean, std) == pytest.approx((1501, 0.06), rel=1e-6)


@given(st.floats(-1, 1), st.floats(0.05, 0.6), st.floats(0.1, 2), st.floats(-1, 1), st.floats(-1, 1))
def test_the_closed_forms_of_appendices_a_to_c(mu, sigma, theta, c1, c2):
    """g = x + r(x, c1) - 2 r(x, c2), under a normal and under a uniform input."""
    centres, a = np.array([c1, c2]), np.array([1.0, -2.0])

    def factors(k, t):
        return torch.cat([t[:, None], (-(((t[:, None] - torch.tensor(centres)) / theta) ** 2) / 2).exp()], 1)

    def normal(c, width):
        """E[r] and E[x r] for a kernel of this width: Eqs. A.2 to A.5."""
        total = sigma**2 + width**2
        mass = width / np.sqrt(total) * np.exp(-((c - mu) ** 2) / (2 * total))
        return mass, mass * (c * sigma**2 + mu * width**2) / total

    def uniform(c, width):
        """Eq. B.2 and Table B.1."""
        low, high = (mu - sigma - c) / width, (mu + sigma - c) / width
        mass = math.sqrt(2 * math.pi) * width * (ndtr(high) - ndtr(low)) / (2 * sigma)
        return mass, c * mass - width**2 * (np.exp(-(high**2) / 2) - np.exp(-(low**2) / 2)) / (2 * sigma)

    for form, dist in ((normal, stats.norm(mu, sigma)), (uniform, stats.uniform(mu - sigma, 2 * sigma))):
        # Appendix C: the product of two kernels is a narrower one between them.
        pairs = np.exp(-((centres[:, None] - centres) ** 2) / (4 * theta**2))
        pairs = pairs * form((centres[:, None] + centres) / 2, theta / math.sqrt(2))[0]
        mean = mu + a @ form(centres, theta)[0]
        square = mu**2 + dist.var() + 2 * a @ form(centres, theta)[1] + a @ pairs @ a
        expansion = Expansion(torch.tensor([1.0, *a]).double(), factors, 0, 1)
        marginal = Marginal.of(dist, "x")
        found = Moments(expansion, {0: lambda z, m=marginal: torch.tensor(m.at(z))})(torch.zeros(1, 1))
        assert [float(v) for v in found] == pytest.approx([mean, math.sqrt(square - mean**2)], abs=1e-7)


@pytest.mark.parametrize("recipe", ["pck", so.Kriging(warp=True)], ids=["analytical", "sampled"])
def test_scatter_round_each_design_and_sobol_indices(recipe):
    model, designs = so.fit(X, X[:, 0] * X[:, 1] + X[:, 2], recipe), np.array([0.7, 1.2])
    for first in ((designs, stats.norm(0, 0.1)), stats.norm(designs, 0.1)):
        inputs = [first, stats.norm(1, 0.2), stats.uniform(0.7, 0.6)]
        parts = np.array([0.01 + 0 * designs, 0.04 * designs**2, 0.03 + 0 * designs]).T
        variance = parts.sum(axis=1) + 0.0004
        np.testing.assert_allclose(so.moments(model, inputs), [designs + 1, np.sqrt(variance)], rtol=1e-3)
        indices = so.sobol_indices(model, inputs)
        np.testing.assert_allclose(indices.first, parts / variance[:, None], atol=2e-3)
        np.testing.assert_allclose(
            indices.total, (parts + np.array([4e-4, 4e-4, 0])) / variance[:, None], atol=2e-3
        )


def test_gradients_match_finite_differences():
    model = so.fit(X, Y, so.Kriging("matern", additive=True))

    def robust(design):
        mean, std = so.moments(model, [(design[:1], stats.norm(0, 0.1)), stats.uniform(0.5, 1), design[1:]])
        return mean + 3 * std

    design = torch.tensor([0.8, 1.3], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(robust, design, eps=1e-3, atol=1e-4)


def test_a_copula_and_several_outputs():
    model = so.fit(X, np.column_stack([X[:, 0] + X[:, 1], X[:, 0] - X[:, 1] + X[:, 2]]), "pce")
    inputs = [stats.norm(1, 0.1), stats.Normal(mu=1, sigma=0.1), 3.0]
    found = so.moments(model, inputs, correlation=[[1, 0.5], [0.5, 1]])
    np.testing.assert_allclose(found, [[2, 3], [math.sqrt(0.03), 0.1]], rtol=1e-8)
    np.testing.assert_allclose(so.moments(model, [1, 1, 3]), [[2, 3], [0, 0]], atol=1e-9)


@pytest.mark.parametrize("dist", [stats.gamma(3), stats.beta(2, 5), stats.gumbel_r(), stats.uniform()])
def test_a_gauss_rule_integrates_polynomials(dist):
    marginal = Marginal.of(dist, "x")
    z, weights = gauss(marginal, 5)
    assert weights @ marginal.at(z) ** 4 == pytest.approx(dist.moment(4), rel=1e-5)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([1, 2], "each of the 3"),
        ([stats.poisson(3), 1, 1], "Input 0.*continuous"),
        ([stats.norm, 1, 1], "frozen"),
        ([1, stats.norm(0, -1), 1], "Input 1.*impossible"),
        ([[1, 2], [1, 2, 3], 1], "one length"),
        ([1, 1, math.nan], "Input 2"),
    ],
)
def test_bad_inputs_are_named(inputs, message):
    with pytest.raises(so.InputError, match=message):
        so.moments(so.fit(X, Y, "pce"), inputs)
