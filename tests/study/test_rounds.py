"""The certificate's rounds, with the loop driven by hand so that chosen calls can go wrong."""

import contextlib

import numpy as np
import pytest

from sciml_opt.evaluation.journal import Journal, Outcome
from sciml_opt.study.loop import Loop


def truth(x1, x2):
    return {"a": x1, "b": (1 - x1) ** 2 + x2, "c": x1 + x2}


@pytest.fixture
def drive(tmp_path, square):
    def run(budget, answer=lambda call: Outcome(truth(**call.variables)), limit=0.2, **settings):
        study = square(truth, minimize=["a", "b"], subject_to=f"c >= {limit}", budget=budget, **settings)
        with contextlib.closing(Journal(tmp_path / "journal")) as journal:
            loop = Loop(study, journal)
            for (call,) in iter(loop.ask, []):
                loop.tell(call, answer(call))
            return loop.result()

    return run


def failing_first_draw(role):
    failed = []

    def answer(call):
        if call.role == role and not failed:
            failed.append(call)
            return Outcome({}, "crashed")
        return Outcome(truth(**call.variables))

    return answer


def test_a_miss_ends_the_round_at_once_and_the_next_one_has_less_error_to_spend(drive):
    result = drive(450, failing_first_draw("designs"))
    first, second = result.rounds
    assert (first["calls"], first["misses"], first["verdict"]) == (1, 1, "inconclusive")
    assert (first["error"], second["error"]) == pytest.approx((0.008, 0.001))
    assert result.certificate.passed and result.certificate.sets["near-optimal population"].drawn >= 100


def test_a_lost_round_s_sample_becomes_training_data(drive):
    result = drive(450, failing_first_draw("population"))
    assert len(result.surrogate.y) == result.calls.search + result.rounds[0]["calls"] - 1


def test_a_continued_run_pays_for_the_earlier_look(drive):
    short = drive(60)
    assert short.certificate.verdict == "inconclusive" and 0.5 < short.certificate.shown < 0.95
    budget = int(short.certificate.advice.split("budget = ")[1].split()[0])
    longer = drive(budget)
    assert longer.certificate.passed and [r["error"] for r in longer.rounds] == pytest.approx([0.008, 0.001])
    assert longer.history[:60] == short.history
    assert drive(budget + 500, pytest.fail).designs == longer.designs


def test_the_cap_on_certificate_calls_holds(drive):
    result = drive(300, certificate={"calls": 40})
    assert result.calls.certificate <= 40 and result.certificate.verdict == "inconclusive"
    assert "[certificate] calls" in result.certificate.advice


def test_a_tight_budget_certifies_a_smaller_front(drive):
    result = drive(150)
    assert result.certificate.passed and 20 < len(result.designs) < 150 and result.calls.total <= 150


def test_a_design_that_proves_infeasible_is_a_miss_and_is_dropped(drive):
    def answer(call):
        outputs = truth(**call.variables)
        return Outcome(outputs | {"c": outputs["c"] - 2e-3 * (call.role == "designs")})

    result = drive(100, answer, limit=0.9)  # nearly the whole front lies on this limit
    assert result.certificate.sets["returned designs"].misses > 0 and not result.certificate.passed
    assert np.abs(result.certificate.errors).max() < 3e-3 < result.certificate.tolerance[2]
    assert all(design.outputs["c"] >= 0.9 for design in result.designs)
