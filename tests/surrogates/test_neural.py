import math

import numpy as np
import pytest
import torch
from scipy import stats

import sciml_opt as so
from sciml_opt.surrogates.folds import folds
from sciml_opt.surrogates.neural import finish, rung, search
from sciml_opt.surrogates.neural.network import Shape
from sciml_opt.tuning.hyperband import Hyperband, LogRange

X = so.latin_hypercube(200, [(0, 1), (100, 300)])
QUICK = so.Neural({"width": [8, 12]}, max_epochs=3, members=2)
DATA = torch.tensor(np.column_stack([X[:, 0], X[:, 1] / 200, np.sin(3 * X[:, 0])])).float()
SHAPES = [Shape(2, 1, 5, "tanh"), Shape(2, 3, 4, "silu"), Shape(2, 2, 6, "relu"), Shape(2, 2, 3, "sin")]


def truth(x):
    return 1e6 + 1e3 * np.sin(3 * x[:, 0]) * x[:, 1] / 200


def test_a_padded_stack_trains_each_network_as_torch_s_adamw_would():
    learners = [rung.Learner.new(shape, 0.01 * (k + 1), 16, 0.1, k) for k, shape in enumerate(SHAPES)]
    rows = torch.randint(200, (20, 4, 16), generator=torch.Generator().manual_seed(0))
    halfway = rung._train_stack(learners, DATA, rows[:9], 0)
    for k, (start, end) in enumerate(
        zip(learners, rung._train_stack(halfway, DATA, rows[9:], 0), strict=True)
    ):
        weights = start.state[0].clone().requires_grad_()
        optimiser = torch.optim.AdamW([weights], start.rate, weight_decay=0.1)
        for batch in DATA[rows[:, k]]:
            optimiser.zero_grad()
            (start.shape.forward(weights, batch[:, :2]) - batch[:, 2]).square().mean().backward()
            optimiser.step()
        torch.testing.assert_close(end.state[0], weights.detach(), atol=2e-3, rtol=0)


def test_running_out_of_memory_splits_the_rung(monkeypatch):
    def run():
        learners = [rung.Learner.new(SHAPES[0], 0.01, 16, 0, seed) for seed in range(5)]
        return rung.train(learners, [8] * 5, DATA, search.shuffled([np.arange(200)] * 5, [16] * 5, 0))

    def cramped(learners, *rest):
        if len(learners) > 2:
            raise torch.OutOfMemoryError
        return whole(learners, *rest)

    expected, whole = run(), rung._train_stack
    monkeypatch.setattr(rung, "_train_stack", cramped)
    torch.testing.assert_close([k.state for k in run()], [k.state for k in expected])


@pytest.mark.parametrize("method", ["weights", "rows", "products"])
def test_every_solver_gives_the_gauss_newton_step(method, monkeypatch):
    monkeypatch.setattr(finish, "_costs", lambda *_: {method: 1})
    shape, x = SHAPES[1], DATA[:, :2].double()
    weights, target = shape.initial(0).double(), shape.initial(1).double()
    jacobian = torch.func.jacrev(shape.forward)(weights, x)
    expected = torch.linalg.solve(jacobian.T @ jacobian + 0.5 * torch.eye(shape.size), target)
    torch.testing.assert_close(finish._Jacobian(shape, weights, x).solver(0.5)(target), expected)


def test_diverged_trials_rank_last_and_promoted_ones_continue():
    hyperband = Hyperband({"a": range(6)}, 3)
    hyperband.ask()
    hyperband.tell([math.nan, 0.4, 0.1, math.inf, 0.3, math.nan])
    assert [(t.values["a"], t.start, t.stop) for t in hyperband.ask()] == [(2, 1, 3), (4, 1, 3)]

    hyperband = Hyperband({"a": LogRange(1, 9)}, 9)
    while trials := hyperband.ask():
        hyperband.tell([math.nan if t.values["a"] < 2 else t.values["a"] for t in trials])
    bracket = {t.candidate: t.values["a"] for t in hyperband.trials if t.stop == 1}
    assert (
        len(bracket) == 9 and sum(t.stop - t.start for t in hyperband.trials if t.candidate in bracket) == 21
    )
    assert min(a for a in bracket.values() if a >= 2) in [
        t.values["a"] for t in hyperband.trials if t.stop == 9
    ]


def test_all_trials_diverging_is_a_clear_error():
    with pytest.raises(so.RunError, match="diverged"):
        so.fit(X, truth(X), so.Neural({"learning_rate": [1e30], "activation": ["relu"]}, max_epochs=3))


def test_an_ensemble_is_accurate_calibrated_and_gives_moments():
    model, test = so.fit(X, truth(X), QUICK), so.latin_hypercube(500, [(0, 1), (100, 300)], seed=1)
    mean, std = model.predict(test, return_std=True)
    assert np.abs(mean - truth(test)).mean() < 1 and np.mean(np.abs(mean - truth(test)) < 1.96 * std) > 0.9
    assert 0.9999 < model.held_out().r2 <= 1 and model.held_out().mae ** 2 <= model.held_out().mse
    assert so.moments(model, [0.5, stats.uniform(100, 200)])[1] == pytest.approx(
        1e3 * math.sin(1.5) / 12**0.5, rel=1e-2
    )


def test_the_finish_does_not_fit_noise():
    noisy = truth(X) + 100 * np.random.default_rng(0).standard_normal(200)
    model = so.fit(X, noisy, QUICK)
    assert np.std(model.predict(X) - truth(X)) < 50 and 80 < model.held_out().rmse < 130


def test_an_interrupted_search_resumes(tmp_path, monkeypatch):
    recipe, calls = so.Neural({"width": [8]}, max_epochs=9, effort=0, members=2, checkpoint=tmp_path), []

    def counted(learners, *rest):
        calls.append(len(learners))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return rung.train(learners, *rest)

    expected = so.fit(X, truth(X), so.Neural({"width": [8]}, max_epochs=9, effort=0, members=2))
    monkeypatch.setattr(search, "train", counted)
    with pytest.raises(KeyboardInterrupt):
        so.fit(X, truth(X), recipe)
    model = so.fit(X, truth(X), recipe)
    assert calls[1] == calls[2] < calls[0] and model.models[0].trials == expected.models[0].trials


def test_folds_keep_repeats_together_and_are_stable_as_rows_arrive():
    fold = folds(np.vstack([X, X[:50]]), 4, 0)
    assert (fold[200:] == fold[:50]).all() and (folds(X[:77], 4, 0) == fold[:77]).all()
    assert np.bincount(fold[:200]).tolist() == [50] * 4


@pytest.mark.parametrize("space", [{"widht": [3]}, {"width": [0]}, {"activation": ["gelu"]}, {"depth": []}])
def test_a_bad_space_is_named(space):
    with pytest.raises(so.InputError, match="space"):
        so.Neural(space)


def test_a_study_with_networks(tmp_path, square):
    study = square(
        lambda x1, x2: {"y": (x1 - 0.3) ** 2 + x2},
        minimize="y",
        budget=30,
        surrogate=QUICK,
        certificate={"calls": 0},
    )
    assert so.run(study, tmp_path).designs[0].objectives["y"] < 2e-3


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_both_devices_agree():
    learners = [rung.Learner.new(shape, 0.01, 16, 0.1, k) for k, shape in enumerate(SHAPES)]
    batches = search.shuffled([np.arange(200)] * 4, [16] * 4, 0)
    cpu, gpu = (rung.train(learners, [40] * 4, DATA.to(device), batches) for device in ("cpu", "cuda"))
    torch.testing.assert_close([k.state[0] for k in gpu], [k.state[0] for k in cpu], atol=2e-3, rtol=0)
    assert np.abs(so.fit(X, truth(X), QUICK, device="cuda").predict(X) - truth(X)).mean() < 1
