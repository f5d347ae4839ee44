import numpy as np
import pytest

import sciml_opt as so
from sciml_opt.problem.study import CRITERIA, NOISY_ONLY
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.noisy.frozen import FrozenMeans

OFF = {"calls": 0}


def means(x1, x2):
    return {
        "y": 4 * (x1 - 0.3) ** 2 + 4 * (x2 - 0.6) ** 2,
        "z": 4 * (x1 - 0.8) ** 2 + 4 * (x2 - 0.6) ** 2,
        "c": x1,
    }


def noisy(size=0.05, seed=1, **more):
    rng = np.random.default_rng(seed)
    return lambda x1, x2: {k: v + size * rng.standard_normal() for k, v in means(x1, x2).items()} | more


def test_a_constrained_mean_is_certified_on_fresh_replicates(tmp_path, square):
    study = square(noisy(), minimize="mean(y)", subject_to="c >= 0.5", noisy=True, budget=420)
    result = so.run(study, tmp_path)
    design, truth = result.designs[0], means(**result.designs[0].variables)
    assert result.certificate.passed and 0.5 < truth["c"] < 0.56 and truth["y"] < 0.3 and not design.verified
    fresh = [call.outcome.outputs["y"] for call in result.history if call.round == len(result.rounds)]
    assert len(fresh) == design.replicates and design.objectives["mean(y)"] == pytest.approx(np.mean(fresh))
    assert np.ptp(design.intervals["y"]) == pytest.approx(2 * 2 * 0.05 / np.sqrt(len(fresh)), rel=0.25)
    assert result.certificate.intervals[0].lower < truth["y"] < result.certificate.intervals[0].upper
    assert so.result(tmp_path).designs == result.designs


def test_a_front_claims_only_the_designs_that_it_replicated(tmp_path, square):
    result = so.run(square(noisy(0.002), minimize=["y", "z"], noisy=True, budget=150), tmp_path)
    replicated = [design for design in result.designs if design.replicates]
    assert result.certificate.passed and 1 < len(replicated) < len(result.designs)
    assert f"each of the {len(replicated)} replicated" in str(result.certificate)


def test_a_small_budget_gives_an_interval_and_says_what_the_noise_needs(tmp_path, square):
    result = so.run(square(noisy(0.2), minimize="y", noisy=True, budget=30), tmp_path)
    low, high = result.designs[0].intervals["y"]
    assert result.certificate.verdict == "inconclusive" and "at this noise level" in result.certificate.advice
    assert low < means(**result.designs[0].variables)["y"] < high
    assert result.designs[0].objectives["y"] > min(call.outcome.outputs["y"] for call in result.history)


@pytest.mark.parametrize("draw", ["normal", "exponential"])
def test_a_prediction_just_out_of_tolerance_rarely_passes(square, draw):
    problem, rng, n = square(None, minimize="y", noisy=True, budget=9).problem, np.random.default_rng(0), 120
    x, y = np.zeros((1, 2)), np.zeros((1, 1))
    frozen = FrozenMeans(x, y, y, 1, n, n, 1, 0.008, np.array([0.5]), np.empty(0), np.zeros(1), x[:0], y[:0])

    def passes(shift):
        seen = shift + getattr(rng, draw)(size=(n, 1)) - (draw == "exponential")
        evidence = Evidence(
            problem, x.repeat(n, 0), seen, np.array(["mean"] * n), seen, seen, np.ones(n), seen
        )
        return frozen.certificate(evidence, 0, 0, 0).passed

    assert np.mean([passes(0) for _ in range(200)]) > 0.95
    assert max(np.mean([passes(shift) for _ in range(1_500)]) for shift in (0.501, -0.501)) <= 0.01


@pytest.mark.parametrize("objectives", [["y"], ["y", "z"]])
def test_undeclared_noise_is_noticed_and_its_calls_are_reused(tmp_path, square, objectives):
    model = noisy()
    result = so.run(square(model, minimize=objectives, budget=300), tmp_path)
    assert (
        result.stopped == "noise"
        and not result.ok
        and result.calls.total < 60
        and "noisy = true" in result.notes[0]
    )
    again = so.run(
        square(model, minimize=objectives, noisy=True, budget=result.calls.total + 4),
        tmp_path,
        same_model=True,
    )
    assert again.history[: result.calls.total] == result.history and again.designs[0].intervals


@pytest.mark.parametrize("seed", range(4))
def test_a_discrete_study_is_not_passed_on_lucky_draws(tmp_path, seed):
    variables = {"x1": {"values": np.linspace(0, 1, 5)}, "x2": {"values": np.linspace(0, 1, 6)}}
    assert (
        so.run(so.Study(noisy(0.4, seed), variables, minimize="y", budget=200), tmp_path).stopped == "noise"
    )


def test_reported_variances_are_used(tmp_path, square):
    result = so.run(square(noisy(y_variance=0.25), minimize="y", noisy=True, budget=12), tmp_path)
    assert result.surrogate.noise([[0.5, 0.5]]).item() == pytest.approx(0.5, rel=0.01)


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind in ("single", "several") for name in CRITERIA[kind]]
)
def test_every_criterion_works_with_constraints_and_batches(tmp_path, square, kind, name):
    is_noisy = name in (*NOISY_ONLY, "aei", "eqi", "kg", "pesmo")
    model, goal = noisy(0.02 * is_noisy), ["y", "z"][: 1 + (kind == "several")]
    study = square(
        None, minimize=goal, subject_to="c >= 0.5", noisy=is_noisy, criterion=name, budget=22, certificate=OFF
    )
    while points := so.ask(study, tmp_path, 7):
        assert is_noisy or len({tuple(point.values()) for point in points}) == len(points)
        so.tell(study, [point | model(**point) for point in points], tmp_path)
    truths = [means(**design.variables) for design in so.result(tmp_path).designs]
    assert min(t["c"] for t in truths) > 0.48 and min(t["y"] for t in truths) < (
        0.8 if name == "mse" else 0.45
    )


def test_your_own_criterion_chooses_the_calls(tmp_path, square):
    study = square(
        means, minimize="y", budget=14, certificate=OFF, criterion=lambda c: -abs(c.variables["x1"] - 0.77)
    )
    chosen = [call.variables["x1"] for call in so.run(study, tmp_path).history if call.role == "improve"]
    assert len(chosen) > 2 and chosen == pytest.approx([0.77] * len(chosen), abs=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"criterion": "ei", "surrogate": "forest"}, "needs a variance"),
        ({"criterion": "kg", "surrogate": "pce"}, "needs a covariance"),
        ({"criterion": "ehi"}, "several objectives"),
        ({"criterion": "static"}, "noisy = true"),
        ({"noisy": True, "surrogate": "forest"}, "noise"),
        ({"noisy": True, "subject_to": "std(y) <= 1"}, "stands for its mean"),
    ],
)
def test_what_cannot_work_says_why_before_any_call(tmp_path, square, logged, settings, message):
    with pytest.raises(so.InputError, match=message):
        so.run(square(model := logged(means), minimize="y", budget=20, **settings), tmp_path)
    assert not model.calls


def test_told_replicates_may_tie_but_a_table_told_twice_counts_once(tmp_path):
    study = so.Study(None, {"x": {"values": [1, 2]}}, minimize="y", noisy=True, budget=40, certificate=OFF)
    first, second = so.ask(study, tmp_path, 4), so.ask(study, tmp_path, 4)
    assert so.tell(study, [point | {"y": 1} for point in first], tmp_path).answered == 4
    assert so.tell(study, [point | {"y": 1} for point in second[:2]], tmp_path).answered == 2
    rows = [second[2] | {"y": 0.123456}]
    assert [so.tell(study, rows, tmp_path).answered for _ in range(2)] == [1, 0]


def test_replicates_that_never_see_a_rare_event_do_not_rule_it_out(tmp_path):
    rng = np.random.default_rng(0)

    def model(x):
        return {"cost": (x - 0.3) ** 2 + 0.02 * rng.normal(), "fail": float(rng.random() < 0.004)}

    goal = {"minimize": "cost", "subject_to": "fail <= 0.001", "noisy": True, "budget": 200}
    result = so.run(so.Study(model, {"x": {"bounds": [0, 1]}}, **goal), tmp_path)
    assert not result.certificate.passed
    assert all(design.intervals["fail"][1] > 0.004 for design in result.designs if design.replicates)


def test_slight_undeclared_noise_in_an_active_constraint_is_noticed(tmp_path):
    rng = np.random.default_rng(0)
    study = so.Study(
        lambda x: {"y": 1 + x, "s": 1 - x + 0.001 * rng.normal()},
        {"x": {"bounds": [0, 1]}},
        minimize="y",
        subject_to="s <= 0.5",
        budget=150,
    )
    result = so.run(study, tmp_path)
    assert result.stopped == "noise" and not result.certificate.passed
