import numpy as np
import pytest

import sciml_opt as so
from sciml_opt.surrogates.kriging import large, recipe

X = so.latin_hypercube(60, [(1, 2), (100, 300), (0, 1)])
Y = np.exp(X[:, 0] * X[:, 2]) * X[:, 1]


@pytest.mark.parametrize(("noise", "kept"), [(0.2, "variational"), (0, "")])
def test_past_the_exact_limit_the_better_model_is_kept_and_said_so(noise, kept, monkeypatch, tmp_path):
    for module in (large, recipe):
        monkeypatch.setattr(module, "exact_rows", lambda device: 150)
    monkeypatch.setattr(recipe, "_POLISH_ROWS", 150)
    rng = np.random.default_rng(0)
    x = rng.random((4_000, 2))
    truth = np.sin(4 * x[:, 0]) * x[:, 1]
    with pytest.warns(UserWarning, match="held-out rows"):
        model = so.fit(x, truth + noise * rng.standard_normal(4_000), "kriging")
    mean, std = model.predict(x, return_std=True)
    assert kept in repr(model) and np.std(mean - truth) < 0.1 * noise + 1e-4
    assert np.mean(np.abs(mean - truth) < 2.5 * std) > 0.85 and model.predict(x) == pytest.approx(
        mean, abs=1e-6
    )
    model.save(tmp_path / "m")
    assert so.load(tmp_path / "m").predict(x) == pytest.approx(model.predict(x), abs=1e-9)


@pytest.mark.parametrize("name", ["kriging", "pck"])
def test_hyperband_does_not_make_kriging_worse(name):
    test = so.latin_hypercube(300, [(1, 2), (100, 300), (0, 1)], seed=1)
    tuned, plain = (
        so.fit(X, Y, name, tune=tune).predict(test) - np.exp(test[:, 0] * test[:, 2]) * test[:, 1]
        for tune in ("hyperband", None)
    )
    assert tuned.std() <= plain.std() * (0.5 if name == "kriging" else 1.2)


@pytest.mark.parametrize(
    "surrogate",
    [
        so.Kriging("gaussian"),
        so.Kriging("matern", trend=2, additive=True, warp=True),
        so.Neural(max_epochs=1, effort=0.1),
        "pce",
    ],
    ids=["gaussian", "structured", "neural", "pce"],
)
def test_onnxruntime_predicts_the_same(surrogate, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    model = so.fit(X, np.column_stack([Y, 1e9 + Y]) if isinstance(surrogate, so.Neural) else Y, surrogate)
    model.to_onnx(tmp_path / "m.onnx")
    session = runtime.InferenceSession(tmp_path / "m.onnx")
    for x in (X[:1], X * 1.01):
        assert session.run(None, {"x": x})[0].ravel() == pytest.approx(
            model.predict(x).ravel(), abs=1e-5 * np.ptp(Y)
        )
