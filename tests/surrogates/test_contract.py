"""What every surrogate must do."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.utils.estimator_checks import check_estimator

import sciml_opt as so
from sciml_opt.surrogates.classical.trees import Forest, TreesModel
from sciml_opt.surrogates.fitting import RECIPES

X, TEST = (so.latin_hypercube(n, [(0, 1), (100, 300)], seed=n) for n in (60, 200))
every = pytest.mark.parametrize("name", list(RECIPES))


def truth(x):
    return 1e4 + np.sin(2 * x[:, 0]) + x[:, 1] / 200


def recipe(name):
    return so.Neural({"width": [8]}, max_epochs=1, members=2) if name == "neural" else name


@every
def test_it_predicts_saves_and_knows_its_error(name, tmp_path):
    model = so.fit(X, truth(X), recipe(name))
    mean, std = model.predict(TEST, return_std=True)
    assert mean.shape == std.shape == (200,) and np.std(mean - truth(TEST)) < 0.2 * truth(TEST).std()
    assert np.mean(np.abs(mean - truth(TEST)) <= 1.96 * std + 1e-6) > 0.75 and model.held_out().r2 > 0.9
    assert model.predict(TEST[:3]) == pytest.approx(mean[:3], abs=1e-6) and model.predict(TEST[:0]).shape == (
        0,
    )
    model.save(tmp_path / "m")
    for copy in (so.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):  # noqa: S301
        np.testing.assert_allclose(copy.predict(TEST, return_std=True), [mean, std], rtol=0, atol=1e-6)
    line = np.column_stack([np.full(4_000, 0.5), 100 + (np.arange(4_000) + 0.5) / 20])
    assert so.moments(model, [0.5, stats.uniform(100, 200)])[1] == pytest.approx(
        model.predict(line).std(), rel=5e-3
    )


@every
def test_constant_tiny_repeated_and_dependent_rows(name):
    x = np.column_stack([X[:12], X[:12].sum(axis=1), np.ones(12)])
    with warnings.catch_warnings(action="ignore"):
        flat = so.fit(x, np.full(12, 7.5), recipe(name)).predict(x + 0.01, return_std=True)
        others = [
            so.fit(x[rows], np.arange(len(rows)), recipe(name)) for rows in ([0, 1], [0, 0, 1, 2, 3, 3])
        ]
    assert (
        flat[0] == pytest.approx(7.5, abs=0.01)
        and np.isfinite([flat, *(m.predict(x, return_std=True) for m in others)]).all()
    )


@pytest.mark.parametrize("name", [name for name in RECIPES if name not in ("auto", "kriging", "neural")])
def test_it_works_in_a_study(name, tmp_path, square):
    study = square(lambda x1, x2: {"y": (x1 - 0.3) ** 2 + x2}, minimize="y", budget=12, surrogate=name)
    result = so.run(study, tmp_path)
    assert result.calls.total == 12 and result.designs[0].objectives["y"] < 0.25


def test_stored_trees_are_scikit_learn_s():
    u, v = X / X.max(axis=0), truth(X)
    settings, arrays = Forest().train(u, v, 3, extra=True, leaf=1)
    expected = ExtraTreesRegressor(random_state=3).fit(u, v).predict(u**2)
    assert TreesModel(settings, arrays | {"u": u}).scaled(u**2) == pytest.approx(expected)


def test_kriging_s_folds_match_refitting_without_them():
    model = so.fit(X, truth(X) + np.cos(9 * X[:, 0]), so.Kriging("matern32", nugget=0.01)).models[0]
    part = np.arange(0, 60, 5)
    rest = model.data.part(np.setdiff1d(np.arange(60), model.rows[part]))
    refitted = type(model)(rest, np.arange(48), model.structure, model.values, 0, model.device)
    assert model.cross_validated([part])[0][part] == pytest.approx(
        refitted.predict(model.data.u[model.rows[part]]), abs=1e-7
    )


def test_auto_takes_trees_for_steps_and_its_band_holds_noisy_rows():
    rng = np.random.default_rng(0)
    x = rng.random((1_200, 3))
    y = 3.0 * (x[:, 0] > 0.5) * (x[:, 1] > 0.3) + 0.2 * rng.standard_normal(1_200)
    model = so.fit(x[:200], y[:200])
    mean, std = model.predict(x[200:], return_std=True)
    assert (
        model.models[0].ranking[0][0] in ("forest", "boosting")
        and 0.9 < np.mean(np.abs(mean - y[200:]) < 1.96 * std) < 0.99
    )
    assert model.importance()["x2"] < 0.02 and 0.9 < model.held_out().coverage < 0.99


def test_frames_with_categories_go_in_and_come_out_by_name():
    frame = pd.DataFrame({"a": X[:, 0], "twice": 2 * X[:, 0], "metal": ["Al", "Ti", "fe"] * 20})
    model = so.fit(frame, (frame.a + frame.metal.map({"Al": 0, "Ti": 5, "fe": 2})).rename("mass"))
    found = model.predict_frame(
        pd.DataFrame({"metal": ["Ti"] * 3, "twice": [1, 0.1, 4], "a": [0.5, 0.9, 2]}, [7, 8, 9])
    )
    assert found.mass[7] == pytest.approx(5.5, abs=1e-3) and found.outside.tolist() == [False, True, True]


def test_the_estimator_passes_scikit_learn_s_checks():
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(so.SurrogateRegressor("kriging"))
    assert len(results) > 40 and not [r for r in results if r["status"] == "failed"]
