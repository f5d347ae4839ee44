"""The Kriging mathematics, against GPyTorch, dense algebra, brute force and finite differences."""

import gpytorch
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import sciml_opt as so
from sciml_opt.surrogates.kriging.data import Data
from sciml_opt.surrogates.kriging.kernels import Radial
from sciml_opt.surrogates.kriging.likelihood import Likelihood
from sciml_opt.surrogates.kriging.model import KrigingModel
from sciml_opt.surrogates.kriging.posterior import Posterior
from sciml_opt.surrogates.kriging.structure import Structure
from sciml_opt.surrogates.kriging.warping import Warp

CPU = torch.device("cpu")
U = np.random.default_rng(0).random((25, 3))
Y = np.sin(4 * U[:, 0]) + U[:, 1] * U[:, 2]
NEW = np.random.default_rng(1).random((40, 3))
VALUES = {"kernel": np.log([0.4, 0.6, 0.9])}


def fixed(u, y, degree=1):
    return KrigingModel(*Data.merge(u, y), Structure("matern", degree, nugget=0.0), VALUES, len(u), CPU)


@pytest.mark.parametrize(
    ("family", "reference"),
    [
        ("gaussian", gpytorch.kernels.RBFKernel(ard_num_dims=3)),
        ("matern", gpytorch.kernels.MaternKernel(2.5, ard_num_dims=3)),
        ("matern32", gpytorch.kernels.MaternKernel(1.5, ard_num_dims=3)),
    ],
)
def test_kernels_match_gpytorch(family, reference):
    kernel, a, b = Radial(family, 3), torch.tensor(U), torch.tensor(NEW)
    kernel.assign(torch.tensor(VALUES["kernel"]))
    reference.double().lengthscale = torch.tensor(np.exp(VALUES["kernel"]))
    assert torch.allclose(kernel(a, b).to_dense(), reference(a, b).to_dense(), atol=1e-12)


@pytest.mark.parametrize("rows", ["plain", "repeats", "known noise"])
@pytest.mark.parametrize(
    "structure",
    [
        Structure("gaussian", 1),
        Structure("matern", additive=True, warp_inputs=True, warp_output=True),
        Structure("matern32", 2, warp_inputs=True),
        Structure("power-exponential", warp_inputs=True),
        Structure(gpytorch.kernels.RQKernel(ard_num_dims=3), warp_inputs=True),
        Structure("gaussian", mean=gpytorch.means.LinearMean(3)),
    ],
    ids=str,
)
def test_gradients_match_finite_differences(structure, rows):
    u, y = (np.vstack([U, U[:4]]), np.append(Y, Y[:4] + 0.1)) if rows == "repeats" else (U, Y)
    data = Data.merge(u, y, np.linspace(0.01, 0.1, 25) if rows == "known noise" else None)[0]
    posterior = Posterior(data, structure, CPU)
    theta = posterior._pack({"nugget": np.array([-5.0])})
    theta += np.random.default_rng(2).uniform(0.1, 0.4, len(theta))
    with torch.no_grad():
        gradient = posterior._loss(theta, True)[1]
        steps = 1e-5 * np.eye(len(theta))
        numeric = [
            (posterior._loss(theta + h, False)[0] - posterior._loss(theta - h, False)[0]) / 2e-5
            for h in steps
        ]
    assert gradient == pytest.approx(numeric, rel=1e-5, abs=1e-5)


def test_merged_repeats_have_the_likelihood_of_all_rows():
    u, y = np.vstack([U, U[:4]]), np.append(Y, Y[:4] + 0.1)
    data, points = Data.merge(u, y)[0], torch.tensor(u)
    likelihood, v = Likelihood(data, Structure("matern"), CPU), (y - data.offset) / data.span
    gaps = []
    for nugget in (0.01, 0.3):
        c = likelihood.kernel.gram(points, torch.tensor(VALUES["kernel"]))[0].numpy() + nugget * np.eye(29)
        inverse = np.linalg.inv(c)
        residual = v - inverse.sum(0) @ v / inverse.sum()
        dense = (29 * np.log(residual @ inverse @ residual / 29) + np.linalg.slogdet(c)[1]) / 2
        gaps.append(likelihood.evaluate(VALUES | {"nugget": np.log([nugget])}).loss - dense)
    assert gaps[0] == pytest.approx(gaps[1])


def test_prediction_matches_the_bordered_kriging_system():
    model = fixed(U, Y)
    k, r = (model.kernel(torch.tensor(a), torch.tensor(U)).to_dense().numpy() for a in (U, NEW))
    basis, right = np.c_[np.ones(25), U], np.c_[r, np.ones(40), NEW].T
    weights = np.linalg.solve(np.block([[k, basis], [basis.T, np.zeros((4, 4))]]), right)
    mean, upper = model.quantiles(NEW, np.array([0.0, 1.0]))
    assert mean == pytest.approx(weights[:25].T @ Y)
    assert (upper - mean) ** 2 == pytest.approx(
        model.variance * model.data.span**2 * (1 - (weights * right).sum(0))
    )


def test_leave_one_out_matches_refitting_without_each_row():
    brute = [fixed(np.delete(U, i, 0), np.delete(Y, i)).predict(U[[i]])[0] for i in range(25)]
    assert fixed(U, Y).held_out()[0] == pytest.approx(brute)


def test_lookahead_matches_adding_the_points():
    def doubt(model):
        return (
            np.diff(model.quantiles(NEW, np.array([0.0, 1.0])), axis=0)[0]
            / model.variance**0.5
            / model.data.span
        )

    ahead = fixed(U, Y).lookahead(NEW)
    ahead.observe(3)
    ahead.observe(7)
    grown = fixed(np.vstack([U, NEW[[3, 7]]]), np.append(Y, [0.2, 0.9]))
    assert ahead.remaining() == pytest.approx(doubt(grown) / doubt(fixed(U, Y)), abs=1e-5)


@given(st.floats(-10, 10))
def test_a_warp_is_monotone_and_undone_outside_the_data_too(t):
    u, warp = torch.linspace(-2, 3, 51, dtype=torch.float64), Warp(torch.tensor(t, dtype=torch.float64))
    assert (warp(u).diff() > 0).all()
    assert torch.allclose(warp.undo(warp(u)), u, atol=1e-8)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("surrogate", ["kriging", "auto"])
def test_cuda_agrees_with_the_cpu(surrogate, tmp_path):
    gpu = so.fit(U, Y, surrogate, device="cuda")
    gpu.save(tmp_path / "m")
    for on_cpu, on_gpu in zip(
        so.load(tmp_path / "m", device="cpu").predict(NEW, True), gpu.predict(NEW, True), strict=True
    ):
        assert on_cpu == pytest.approx(on_gpu, abs=1e-4)
    assert so.fit(U, Y, surrogate, device="cpu").predict(NEW) == pytest.approx(gpu.predict(NEW), abs=0.02)
