import contextlib
import sqlite3

import pytest

import sciml_opt as so
from sciml_opt.study.runner import claimed


class Model:
    def __init__(self, stop_at=()):
        self.calls, self.stop_at = [], list(stop_at)

    def __call__(self, x1, x2):
        if len(self.calls) in self.stop_at:
            self.stop_at.remove(len(self.calls))
            raise KeyboardInterrupt
        self.calls.append((x1, x2))
        return dict(y=(x1 - 0.3) ** 2 + x2**3, z=(1 - x1) ** 2 + (1 - x2) ** 2)  # noqa: C408 - names that only a call shows


def test_an_interrupted_run_ends_exactly_like_an_unbroken_one(tmp_path, square):
    whole, broken = Model(), Model([0, 4, 10, 17, 21, 40, 59])
    expected = so.run(square(whole, minimize=["y", "z"], budget=60), tmp_path / "a")
    for _ in range(7):
        with pytest.raises(KeyboardInterrupt):
            so.run(square(broken, minimize=["y", "z"], budget=60), tmp_path / "b")
    result = so.run(square(broken, minimize=["y", "z"], budget=60), tmp_path / "b")
    assert broken.calls == whole.calls and result.designs == expected.designs and result.calls.certificate > 0
    assert (tmp_path / "a/result.json").read_text() == (tmp_path / "b/result.json").read_text()


def test_budgets_larger_equal_and_smaller(tmp_path, square):
    model = Model()
    totals = [
        so.run(square(model, minimize="y", budget=budget), tmp_path).calls.total for budget in (8, 8, 14, 5)
    ]
    assert totals == [8, 8, 14, 14] and len(set(model.calls)) == len(model.calls) == 14


def test_a_lowered_budget_stops_an_open_round_and_a_raised_one_finishes_it(tmp_path, square):
    model = Model([50])
    with pytest.raises(KeyboardInterrupt):
        so.run(square(model, minimize="y", budget=200), tmp_path)
    cut = so.run(square(model, minimize="y", budget=55), tmp_path)
    assert len(model.calls) == 55 and cut.certificate.verdict == "inconclusive"
    result = so.run(square(model, minimize="y", budget=200), tmp_path)
    assert result.certificate.passed and len(result.rounds) == 1


def test_a_changed_model_variable_or_seed_is_refused(tmp_path, square):
    def other(x1, x2):
        return {"y": x1}

    first = so.run(square(Model(), minimize="y", budget=6), tmp_path)
    wider = so.Study(Model(), {"x1": {"bounds": [0, 2]}, "x2": {"bounds": [0, 1]}}, minimize="y", budget=9)
    for study, message in (
        (square(other, minimize="y", budget=9), "model has changed"),
        (square(Model(), minimize="y", budget=9, seed=1), "seed 0"),
        (wider, "variables have changed.*: x1"),
    ):
        with pytest.raises(so.InputError, match=message):
            so.run(study, tmp_path)
    assert so.run(square(other, minimize="y", budget=6), tmp_path, same_model=True).history == first.history


def test_a_changed_goal_reuses_the_calls_but_not_the_verdict(tmp_path, square, caplog):
    model = Model()
    first = so.run(square(model, minimize="y", budget=140), tmp_path)
    result = so.run(square(model, minimize="z", budget=first.calls.total), tmp_path)
    assert first.certificate.passed and not result.certificate.passed and "goal" in caplog.text
    assert len(model.calls) == first.calls.total
    assert result.designs[0].objectives["z"] == min(call.outcome.outputs["z"] for call in first.history)


def test_a_mistyped_output_costs_one_call_which_is_kept(tmp_path, square):
    model = Model()
    for _ in range(2):
        with pytest.raises(so.InputError, match=r"'yy'.*'y'"):
            so.run(square(model, minimize="yy", budget=6), tmp_path)
    assert len(model.calls) == 1
    assert so.run(square(model, minimize="y", budget=6), tmp_path).calls.failed == 0 and len(model.calls) == 6


def test_an_old_verdict_does_not_outlive_new_calls(tmp_path, square):
    model = Model([7])
    so.run(square(model, minimize="y", budget=6), tmp_path)
    with pytest.raises(KeyboardInterrupt):
        so.run(square(model, minimize="y", budget=12), tmp_path)
    assert not (tmp_path / "result.json").exists()


def test_a_folder_in_use_a_newer_journal_and_a_damaged_one(tmp_path, square):
    study = square(Model(), minimize="y", budget=3)
    with claimed(tmp_path), pytest.raises(so.RunError, match="Another run"):
        so.run(study, tmp_path)
    with contextlib.closing(sqlite3.connect(tmp_path / "journal.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(so.InputError, match="format 99"):
        so.run(study, tmp_path)
    (tmp_path / "journal.sqlite").write_bytes(b"junk" * 999)
    with pytest.raises(so.RunError, match="not a database"):
        so.run(study, tmp_path)
