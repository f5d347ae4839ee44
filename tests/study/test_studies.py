"""Whole studies, checked against closed forms and brute force."""

import itertools
import math

import moocore
import numpy as np
import pytest

import sciml_opt as so

OFF = {"calls": 0}


def bowl(x1, x2):
    return {"y": (x1 - 0.3) ** 2 + (x2 - 0.6) ** 2, "z": (x1 - 0.9) ** 2 + x2**2}


def rows(designs):
    return [tuple(design.values()) for design in designs]


def test_a_certified_front_is_true_and_honestly_labelled(tmp_path, square, logged):
    def truth(x1, x2):
        return {"a": x1, "b": -x2, "c": math.hypot(1 - x1, 1 - x2)}

    model = logged(truth)
    result = so.run(square(model, minimize="a", maximize="b", subject_to="c <= 0.9", budget=260), tmp_path)
    assert result.certificate.verdict == "passed" and result.stopped == "converged"
    assert (
        result.calls.total == len(model.calls) == len(set(rows(model.calls)))
        and result.calls.certificate <= 190
    )
    for design in result.designs:
        assert design.verified == (design.variables in model.calls)
        assert design.outputs == pytest.approx(truth(**design.variables), abs=0 if design.verified else 0.009)
        assert design.objectives["b"] == design.outputs["b"] < 0 and truth(**design.variables)["c"] <= 0.9
    assert (
        moocore.hypervolume(rows(d.variables for d in result.designs), ref=[1, 1]) > 0.99 * math.pi * 0.81 / 4
    )

    training = set(rows(model.calls[: result.calls.search]))
    assert len(result.surrogate.y) == len(training) and not training & set(map(tuple, result.certificate.x))
    assert result.certificate.tolerance[:2] == pytest.approx([0.009, 0.009], rel=0.1)


def test_a_single_best_design_is_evaluated_and_the_search_stops_early(tmp_path, square):
    result = so.run(square(bowl, maximize="5 - y", subject_to="z <= 0.18", budget=300), tmp_path)
    (best,) = result.designs
    assert best.verified and result.ok and result.calls.search < 60
    assert best.variables == pytest.approx({"x1": 0.6, "x2": 0.3}, abs=1e-3) and best.outputs["z"] <= 0.18
    assert best.objectives == pytest.approx({"5 - y": 4.82}, abs=1e-4)


def test_mixed_variables_reach_the_model_as_values(tmp_path, logged):
    def cost(t, n, size, metal, fixed):
        return {
            "y": (t - 0.1 * n) ** 2
            + (n - size) ** 2 / 20
            + {"Al": 1, "Ti": 0.2, "Fe": 2}[metal]
            + fixed / size
        }

    variables = {
        "t": {"bounds": [0, 1]},
        "n": {"bounds": [2, 9], "integer": True},
        "size": {"values": [3, 5, 8]},
        "metal": {"values": ["Al", "Ti", "Fe"]},
        "fixed": {"bounds": [4, 4]},
    }
    model = logged(cost)
    result = so.run(
        so.Study(model, variables, minimize="y", subject_to="n * size < 56", budget=70, certificate=OFF),
        tmp_path,
    )
    assert all(c["n"] * c["size"] < 56 and c["size"] in (3, 5, 8) and c["fixed"] == 4 for c in model.calls)
    assert {(type(c["n"]), type(c["size"])) for c in model.calls} == {(int, int)}
    expected = {"t": pytest.approx(0.6, abs=0.03), "n": 6, "size": 8, "metal": "Ti", "fixed": 4}
    assert result.designs[0].variables == expected and result.certificate is None and result.ok
    saved = so.load(tmp_path / "surrogate.safetensors")
    assert saved.predict([[0.6, 6, 8, "Ti", 4]])[0] == pytest.approx([0.9], abs=0.01)


def test_a_small_discrete_space_gives_its_exact_front(tmp_path, logged):
    table = np.random.default_rng(0).random((3, 4, 2))
    model = logged(lambda i, j: dict(zip("ab", table[i, j], strict=True)))
    variables = {"i": {"values": [0, 1, 2]}, "j": {"bounds": [0, 3], "integer": True}}
    result = so.run(so.Study(model, variables, minimize=["a", "b"], budget=50), tmp_path)
    assert sorted(rows(model.calls)) == list(itertools.product(range(3), range(4)))
    assert rows(d.objectives for d in result.designs) == sorted(
        map(tuple, moocore.filter_dominated(table.reshape(-1, 2)))
    )
    assert result.stopped == "exhausted" and result.ok


def test_an_exact_equality_is_never_broken(tmp_path, square, logged):
    model = logged(bowl)
    result = so.run(
        square(model, minimize="y", subject_to="x1**2 + x2**2 == 1", budget=25, certificate=OFF), tmp_path
    )
    assert np.linalg.norm(rows(model.calls), axis=1) == pytest.approx(1, abs=1e-11)
    assert result.designs[0].objectives["y"] == pytest.approx((1 - math.hypot(0.3, 0.6)) ** 2, abs=1e-5)


def test_a_modelled_equality(tmp_path, square):
    result = so.run(square(bowl, minimize="y", subject_to="z == 0.18", budget=160), tmp_path)
    assert result.ok and result.designs[0].variables == pytest.approx({"x1": 0.6, "x2": 0.3}, abs=5e-3)


def test_a_thin_feasible_region_and_outputs_over_orders_of_magnitude(tmp_path, square):
    def model(x1, x2):
        return {"y": 10 ** (8 * x1), "ring": (math.hypot(x1 - 0.5, x2 - 0.5) - 0.3)}

    result = so.run(
        square(model, minimize="y", subject_to="-0.002 <= ring <= 0.002", budget=60, certificate=OFF),
        tmp_path,
    )
    assert result.designs[0].variables["x1"] == pytest.approx(0.198, abs=1e-3)


def test_failures_cost_their_call_and_are_avoided(tmp_path, square, logged):
    def fragile(x1, x2):
        if x1 + x2 > 1.6:
            raise RuntimeError("mesh")
        return {"y": math.nan if x1 > 0.8 else math.inf if x2 < 0.1 else (x1 - 0.9) ** 2 + (x2 - 0.5) ** 2}

    model = logged(fragile)
    result = so.run(square(model, minimize="y", budget=60, certificate=OFF), tmp_path)
    bad = [c for c in model.calls if c["x1"] > 0.8 or c["x2"] < 0.1 or c["x1"] + c["x2"] > 1.6]
    assert 0 < result.calls.failed == len(bad) <= result.calls.total / 3 and result.calls.total == len(
        model.calls
    )
    assert "y is not a number" in result.failures and result.designs[0].objectives["y"] < 0.013


def test_a_finite_strip_is_found(tmp_path, square):
    study = square(lambda x1, x2: {"y": (x2 - 0.4) ** 2 if x1 > 0.97 else math.nan}, minimize="y", budget=90)
    assert so.run(study, tmp_path).designs[0].objectives["y"] < 1e-3


def test_a_model_that_is_never_finite_stops_cleanly(tmp_path, square):
    result = so.run(square(lambda x1, x2: {"y": math.nan}, minimize="y", budget=20), tmp_path)
    assert (result.designs, result.calls.failed, result.ok, result.certificate.passed) == (
        (),
        20,
        False,
        False,
    )


def test_a_model_that_always_raises_does_not_eat_the_budget(tmp_path, square, logged):
    model = logged(lambda x1, x2: 1 / 0)
    with pytest.raises(so.RunError, match="ZeroDivisionError"):
        so.run(square(model, minimize="y", budget=300), tmp_path)
    assert len(model.calls) == 8
    assert so.run(square(bowl, minimize="y", budget=8), tmp_path).calls.failed == 0


@pytest.mark.parametrize(("constraint", "least"), [("y <= -1", 1), ("x1 + x2 >= 3", 1)])
def test_nothing_feasible_shows_the_least_violation_and_passes_nothing(tmp_path, square, constraint, least):
    result = so.run(square(bowl, minimize="z", subject_to=constraint, budget=30), tmp_path)
    assert not result.designs and not result.ok and not result.certificate.passed
    assert result.least_violation.constraints == pytest.approx({constraint: least}, abs=0.05)


@pytest.mark.parametrize("objectives", [["y"], ["y", "z"]])
@pytest.mark.parametrize("budget", [1, 2, 3, 7])
def test_a_tiny_budget_is_kept_and_certifies_nothing(tmp_path, square, logged, budget, objectives):
    model = logged(bowl)
    result = so.run(square(model, minimize=objectives, budget=budget), tmp_path)
    assert len(model.calls) == budget and result.designs and result.certificate.verdict == "inconclusive"


def test_a_model_that_cannot_be_learned_is_not_passed(tmp_path, square):
    def rough(x1, x2):
        return {"a": x1, "b": 1 - x1 + x2 + 0.2 * math.sin(1e5 * x1 + 3e5 * x2)}

    result = so.run(square(rough, minimize=["a", "b"], budget=120), tmp_path)
    assert result.certificate.verdict == "failed" and "budget" in result.certificate.advice


def test_objectives_that_do_not_conflict_still_end_certified(tmp_path, square):
    result = so.run(square(bowl, minimize=["y", "3 * y + 1"], budget=220), tmp_path)
    assert result.ok and len(result.designs) == 1 and result.designs[0].objectives["y"] < 1e-6


def test_an_equality_on_an_output_that_spans_orders_of_magnitude(tmp_path, square):
    def model(x1, x2):
        return {"y": x1 + x2, "h": math.exp(14 * x1) + x2}

    result = so.run(
        square(model, minimize="y", subject_to="h == 50", budget=60, certificate=OFF), tmp_path / "a"
    )
    assert result.designs[0].outputs["h"] == pytest.approx(50, abs=0.5)
    assert not so.run(square(model, minimize="y", subject_to="h == -5", budget=30), tmp_path / "b").designs


def test_a_model_that_is_never_finite_does_not_spend_a_large_budget(tmp_path, square, logged):
    model = logged(lambda x1, x2: {"y": math.nan})
    with pytest.raises(so.RunError, match="y is not a number"):
        so.run(square(model, minimize="y", budget=300), tmp_path)
    assert len(model.calls) == 24


def test_unsure_predictions_do_not_push_evaluated_designs_off_the_front(tmp_path, square):
    def model(x1, x2):
        return {"cost": x1 + x2, "breach": 1e6 * max(0.02 - x1**2 * x2, 0) + max(x1 - 2 * x2, 0)}

    def volume(points):
        return moocore.hypervolume([[*model(**point).values()] for point in points], ref=[1, 22_000])

    for seed in range(3):
        study = square(model, minimize=["cost", "breach"], budget=16, seed=seed, certificate={"calls": 0})
        result = so.run(study, tmp_path / str(seed))
        evaluated = volume(call.variables for call in result.history)
        assert volume(design.variables for design in result.designs) > 0.97 * evaluated
