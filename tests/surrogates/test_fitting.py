"""`fit`, `predict`, `save` and `load` as users call them, awkward data included."""

import subprocess
import sys

import gpytorch
import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

import sciml_opt as so

both = pytest.mark.parametrize("surrogate", ["kriging", "auto"])
X = so.latin_hypercube(40, [(0, 1)] * 2)
NEW = np.random.default_rng(0).random((300, 2))


def wave(x):
    return np.sin(5 * x[:, 0]) * np.cos(3 * x[:, 1]) + x[:, 1]


def error(model, function=wave):
    return np.sqrt(np.mean((model.predict(NEW) - function(NEW)) ** 2)) / function(NEW).std()


@pytest.mark.parametrize(
    "recipe",
    [
        "kriging",
        "auto",
        so.Kriging("gaussian", "linear", 0),
        so.Kriging("matern", 2, 1e-8),
        so.Kriging("matern32", warp=True),
        so.Kriging("power-exponential"),
        so.Kriging(additive=True),
        so.Kriging(gpytorch.kernels.ScaleKernel(gpytorch.kernels.MaternKernel(ard_num_dims=2))),
        so.Kriging(trend=gpytorch.means.LinearMean(2)),
    ],
)
def test_every_recipe_learns_a_smooth_function(recipe):
    model = so.fit(X, wave(X), recipe)
    mean, std = model.predict(NEW, return_std=True)
    assert error(model) < 0.04
    assert np.mean(np.abs(mean - wave(NEW)) < 3 * std) > 0.9


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.exp(12 * x[:, 0] * x[:, 1]),
        lambda x: np.sin(14 * x[:, 0]) + np.cos(11 * x[:, 1]),
        lambda x: 3 * x[:, 0] ** 2 - x[:, 0] * x[:, 1],
    ],
    ids=["orders of magnitude", "additive", "polynomial"],
)
def test_auto_finds_structure(function):
    auto, plain = (error(so.fit(X, function(X), name), function) for name in ("auto", "kriging"))
    assert auto < plain / 4


@both
def test_noise_is_smoothed_not_chased(surrogate):
    x = so.latin_hypercube(150, [(0, 1)] * 2)
    assert (
        error(so.fit(x, wave(x) + np.random.default_rng(1).normal(0, 0.2, 150), surrogate))
        < 0.1 / wave(NEW).std()
    )


@both
def test_equal_repeats_merge_and_clashing_ones_are_noise(surrogate):
    x = [0, 0.25, 0.5, 0.5, 0.75, 1]
    assert so.fit(x, [1, 2, 4, 4, 3, 0], surrogate).predict([0.5]) == pytest.approx(4, abs=1e-3)
    with pytest.warns(UserWarning, match="noise"):
        assert 4 < so.fit(x, [1, 2, 4, 4.6, 3, 0], surrogate).predict([0.5])[0] < 4.6


@both
def test_near_repeats_change_nothing(surrogate):
    x = np.vstack([X[:20], X[:5] + 1e-11])
    assert so.fit(x, wave(x), surrogate).predict(NEW) == pytest.approx(
        so.fit(x[:20], wave(x[:20]), surrogate).predict(NEW), abs=1e-6
    )


@both
def test_a_constant_output_and_a_constant_input(surrogate):
    mean, std = so.fit(np.c_[X, np.ones(40)], np.full(40, 7.5), surrogate).predict(
        np.c_[NEW, NEW[:, 0]], True
    )
    assert mean == pytest.approx(7.5) and (std < 1e-3).all()


@both
def test_other_units_give_the_same_model(surrogate):
    scale, offset = np.array([1e-6, 3e4]), np.array([5e-5, -2e6])
    mean, std = so.fit(X, wave(X), surrogate).predict(NEW, True)
    other, other_std = so.fit(X * scale + offset, 1e9 * wave(X) + 4e11, surrogate).predict(
        NEW * scale + offset, True
    )
    assert (other - 4e11) / 1e9 == pytest.approx(mean, abs=1e-6)
    assert other_std / 1e9 == pytest.approx(std, abs=1e-6)


def test_rows_without_a_value_are_set_aside_and_counted():
    y = wave(X)
    y[[3, 9]] = np.nan, np.inf
    with pytest.warns(UserWarning, match="2 row"):
        model = so.fit(X, y)
    keep = np.isfinite(y)
    assert model.set_aside == 2
    assert (model.predict(NEW) == so.fit(X[keep], y[keep]).predict(NEW)).all()
    assert (np.isfinite(model.held_out().errors) == keep).all()


def test_known_noise_follows_its_rows():
    rng = np.random.default_rng(0)
    noise, order = np.where(X[:, 0] > 0.5, 0.25, 1e-8), rng.permutation(40)
    y = wave(X) + rng.normal(0, noise**0.5)
    model = so.fit(X, y, noise=noise)
    assert model.predict(NEW) == pytest.approx(so.fit(X[order], y[order], noise=noise[order]).predict(NEW))
    off = np.abs(model.predict(X) - y)
    assert off[noise < 1e-3].max() < 1e-3 < off[noise > 1e-3].mean()


@both
def test_std_is_sound_at_and_beside_the_rows_in_any_batch(surrogate):
    model, points = so.fit(X, wave(X), surrogate), np.vstack([X, X + 1e-9, NEW, [[50, -50]]])
    std = model.predict(points, True)[1]
    assert np.isfinite(std).all() and (std >= 0).all() and std[:80].max() < 1e-3
    assert [model.predict(point, True)[1][0] for point in points] == pytest.approx(std, abs=1e-7, rel=1e-5)


def test_shapes_frames_and_tensors():
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = so.fit(frame, torch.tensor(np.c_[wave(X), X[:, 0]], requires_grad=True))
    assert model.predict(NEW).shape == (300, 2) and model.predict(NEW[:0]).shape == (0, 2)
    assert (model.predict(frame[["b", "a"]]) == model.predict(torch.tensor(X))).all()
    with pytest.raises(so.InputError, match="no column 'b'"):
        model.predict(frame[["a"]])


@pytest.mark.parametrize(
    ("x", "y", "settings", "message"),
    [
        ([[0.5]], [1], {}, "Too few rows"),
        ([[0.5], [0.5]], [1, 1], {}, "Too few rows"),
        ([[0], [np.nan]], [1, 2], {}, "row 1"),
        (X, [1, 2], {}, r"\(40,\)"),
        (X, X, {"surrogate": "krigging"}, "'kriging'"),
        (X, X, {"noise": -1}, "variance"),
        (X, X, {"device": "cuda:99"}, "GPU"),
        (np.arange(10_001.0), np.arange(10_001.0), {"surrogate": "rbf"}, "10,000"),
    ],
)
def test_bad_input(x, y, settings, message):
    with pytest.raises(so.InputError, match=message):
        so.fit(x, y, **settings)


def test_fitting_leaves_global_state_alone():
    def state():
        return (
            torch.get_num_threads(),
            torch.get_default_dtype(),
            torch.is_grad_enabled(),
            torch.get_rng_state().tolist(),
        )

    before = state()
    so.fit(X, wave(X))
    assert state() == before


def test_another_process_predicts_the_same_in_bounded_memory(tmp_path):
    x = so.latin_hypercube(300, [(0, 1)] * 2)
    model = so.fit(x, np.exp(5 * wave(x)))
    model.save(tmp_path / "m.safetensors")
    np.save(tmp_path / "new.npy", NEW)
    script = """
import resource, sys, numpy as np, sciml_opt as so
model, many = so.load("m.safetensors"), np.random.default_rng(0).random((500_000, 2))
np.save("got.npy", model.predict(np.load("new.npy"), return_std=True))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
model.predict(many, return_std=True)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / (2**20 if sys.platform == "darwin" else 2**10))
"""
    grown = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True
    ).stdout
    assert np.load(tmp_path / "got.npy") == pytest.approx(
        np.array(model.predict(NEW, True)), rel=1e-4, abs=1e-4
    )
    assert float(grown) < 300


def test_damaged_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "m.safetensors"
    so.fit(X, wave(X)).save(path)
    whole = path.read_bytes()
    with safe_open(path, "pt") as file:
        save_file({"y": file.get_tensor("y")}, tmp_path / "newer", file.metadata() | {"format": "2"})
    with pytest.raises(so.InputError, match="format 2"):
        so.load(tmp_path / "newer")
    for damaged in (b"", whole[:500], whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]):
        path.write_bytes(damaged)
        with pytest.raises(so.InputError, match="damaged"):
            so.load(path)


def test_own_kernel_is_left_alone_and_asked_for_on_load(tmp_path):
    kernel = gpytorch.kernels.MaternKernel(2.5)
    model = so.fit(X, wave(X), so.Kriging(kernel))
    assert kernel.raw_lengthscale.item() == 0
    model.save(tmp_path / "m")
    assert so.load(tmp_path / "m", kernel=kernel).predict(NEW) == pytest.approx(model.predict(NEW))
    for wrong, message in ((None, "pass kernel="), (gpytorch.kernels.MaternKernel(0.5), "not the one")):
        with pytest.raises(so.InputError, match=message):
            so.load(tmp_path / "m", kernel=wrong)


@pytest.mark.parametrize("name", ["auto", "kriging", "pck"])
def test_a_fit_to_a_little_pure_noise_does_not_flatter_itself(name, tmp_path):
    rng = np.random.default_rng(1)
    model = so.fit(rng.random((20, 8)), rng.standard_normal(20), name)
    model.save(tmp_path / "m")
    assert so.load(tmp_path / "m").held_out().r2 == model.held_out().r2 < 0.3


def test_frames_that_would_be_misread_are_refused():
    frame = pd.DataFrame({"x": np.arange(12.0), "metal": ["Al", "Ti"] * 6, "y": np.arange(12.0) ** 2})
    for inputs, message in [
        (frame, "also in X"),
        (frame[["x"]][::-1], "different orders"),
        (frame[["x", "metal"]].mask(frame[["x", "metal"]] == "Ti"), "row 1: metal is empty"),
        (frame[["x"]].assign(run=[f"r{k}" for k in range(12)]), "every row"),
    ]:
        with pytest.raises(so.InputError, match=message):
            so.fit(inputs, frame.y)
    model = so.fit(frame[["x", "metal"]], frame.y, "kriging")
    assert (
        model.predict(frame.iloc[3]) == model.predict([{"x": 3, "metal": "Ti"}]) == pytest.approx(9, abs=0.01)
    )


def test_the_band_beside_a_prediction_holds_new_runs():
    rng = np.random.default_rng(0)
    x = rng.random((1_200, 1))
    y = x[:, 0] + 0.2 * rng.standard_normal(1_200)
    found = so.fit(x[:200], y[:200], "kriging").predict_frame(x[200:])
    assert 0.91 < np.mean(np.abs(found.y - y[200:]) < 1.96 * found.y_std) < 0.98
