"""Robust studies against closed forms."""

import contextlib
import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import sciml_opt as so
from sciml_opt.evaluation.journal import Journal, Outcome
from sciml_opt.study.loop import Loop
from sciml_opt.study.robust.intervals import moment_shift

OFF = {"calls": 0}
MIXED = {"x": {"bounds": [0, 2]}, "load": {"dist": "normal", "mean": 1, "std": 0.1}}
MODELS = Path(__file__).parents[2] / "models"


def bowl(x, load):
    return {"y": (x - 1.5) ** 2 + load, "s": x * load}


def test_a_certified_design_keeps_its_constraint_and_its_intervals_hold(tmp_path, logged):
    model = logged(bowl)
    study = so.Study(model, MIXED, minimize="mean(y)", subject_to="mean(s) + 3*std(s) <= 1.3", budget=220)
    result = so.run(study, tmp_path)
    (best,), (objective, constraint) = result.designs, result.certificate.intervals
    x = best.variables["x"]
    assert (
        result.certificate.passed and not best.verified and list(best.variables) == ["x"] and 0.998 < x <= 1
    )
    assert objective.lower <= (x - 1.5) ** 2 + 1 <= objective.upper
    assert constraint.lower <= 1.3 * x - 1.3 <= constraint.upper <= 0
    assert len(result.surrogate.y) == result.calls.search and result.calls.total == len(model.calls)
    assert so.run(study, tmp_path).designs == result.designs and result.calls.total == len(model.calls)


def test_an_error_confined_to_the_tail_is_not_passed(tmp_path):
    """The training calls see a clean model; the test's calls see a step in the top 1% of the load."""
    with contextlib.closing(Journal(tmp_path / "journal")) as journal:
        loop = Loop(so.Study(bowl, MIXED, minimize="mean(y) + 3*std(y)", budget=175), journal)
        for (call,) in iter(loop.ask, []):
            step = call.role == "scatter" and call.variables["load"] > 1.233
            loop.tell(call, Outcome({"y": bowl(**call.variables)["y"] + step}))
        assert not loop.result().certificate.passed


def test_moment_intervals_cover_heavy_tailed_errors():
    rng, held = np.random.default_rng(0), []
    for _ in range(1_000):
        low, high = moment_shift("mean", rng.lognormal(size=143), np.ones(143), 0.01, False)
        held.append(low <= math.exp(0.5) <= high)
    assert np.mean(held) >= 0.99


def test_minimax_over_a_tolerance_and_an_interval_within_limits(tmp_path, logged):
    model = logged(lambda x, t: {"y": 1 + (x - t) ** 2})
    variables = {"x": {"bounds": [0, 1], "tolerance": 0.1, "limits": [0, 1]}, "t": {"interval": [0.2, 0.6]}}
    result = so.run(so.Study(model, variables, minimize="worst(y)", budget=200), tmp_path)
    assert result.certificate.passed and result.designs[0].objectives["worst(y)"] == pytest.approx(
        1.09, abs=1e-3
    )
    assert all(0 <= call["x"] <= 1 and 0.2 <= call["t"] <= 0.6 for call in model.calls)


def test_the_worst_mean_with_correlated_inputs(tmp_path):
    unit = {"dist": "normal", "mean": 0, "std": 1}
    study = so.Study(
        lambda k, t, a, b: {"y": a + k * b + t},
        {"k": {"values": [-1, -0.5, 0, 0.5]}, "t": {"interval": [0, 1]}, "a": unit, "b": unit},
        minimize="worst(mean(y) + std(y))",
        correlation={"a": {"b": 0.5}},
        budget=24,
        certificate=OFF,
    )
    (best,) = so.run(study, tmp_path).designs
    assert best.variables == {"k": -0.5} and [*best.objectives.values()] == pytest.approx(
        [1 + 0.75**0.5], rel=1e-3
    )


def test_the_front_of_mean_against_std(tmp_path):
    study = so.Study(lambda x, load: {"y": x * (load - 2)}, MIXED, minimize=["mean(y)", "std(y)"], budget=200)
    result = so.run(study, tmp_path)
    x, mean, std = np.array([[d.variables["x"], *d.objectives.values()] for d in result.designs]).T
    assert len(x) > 50 and np.ptp(x) > 1.95 and result.certificate.passed
    np.testing.assert_allclose([mean, std], [-x, 0.1 * x], atol=1e-4)


def test_the_published_method_stops_by_its_own_tests(tmp_path):
    variables = {"x": {"bounds": [0, 2], "scatter": {"dist": "normal", "std": 0.1}}}
    settings = {"criterion": "song", "budget": 60, "certificate": OFF}
    result = so.run(
        so.Study(lambda x: {"y": math.cosh(x - 0.8)}, variables, minimize="mean(y)", **settings), tmp_path
    )
    assert result.stopped == "converged" and result.calls.total < 30
    assert result.designs[0].variables["x"] == pytest.approx(0.8, abs=1e-3)


@pytest.mark.parametrize("budget", [1, 3, 16])
def test_nothing_feasible_returns_nothing(tmp_path, budget):
    result = so.run(
        so.Study(bowl, MIXED, minimize="mean(s)", subject_to="mean(y) <= -9", budget=budget), tmp_path
    )
    assert not result.designs and not result.ok and result.calls.total == budget


def test_the_frame_matches_the_reference_displacements():
    simulate = runpy.run_path(MODELS / "frame/model.py")["simulate"]
    for areas, v, u in (((9, 0, 0, 0, 3, 0), 0.26967, 1.39805), ((3, 0, 1, 2, 0, 1), 0.99793, 703.365)):
        assert simulate(*areas, 100, 100)["displacement"] == pytest.approx(5 * v + u, rel=2e-5)
    assert simulate(0, 1, 1, 0, 0, 1, 100, 100)["displacement"] == 1e5


@pytest.mark.parametrize(
    ("law", "goal"),
    [(stats.t(2.2), "mean(g) + std(g)"), ({"dist": "lognormal", "mean": 1, "cov": 1}, "std(g**4)")],
)
def test_a_goal_that_lives_in_the_untested_tails_is_not_certified(tmp_path, law, goal):
    variables = {"x": {"bounds": [0, 1]}, "z": law}
    study = so.Study(lambda x, z: {"g": (x - 0.3) ** 2 + 1 + z}, variables, minimize=goal, budget=180)
    result = so.run(study, tmp_path)
    assert not result.certificate.passed and "tails" in result.certificate.advice
