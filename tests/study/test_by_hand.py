"""ask and tell, earlier runs, status, and certifying designs from elsewhere."""

import numpy as np
import pytest

import sciml_opt as so
from sciml_opt.report.summary import summary
from sciml_opt.tables.writing import to_csv

GRID = so.latin_hypercube(25, [(0, 1)] * 2)


def bowl(x1, x2):
    return {"y": (x1 - 0.3) ** 2 + (x2 - 0.6) ** 2, "z": x1 + x2}


def table(x):
    return {"x1": x[:, 0], "x2": x[:, 1]} | bowl(*x.T)


def test_rows_come_back_late_shuffled_rounded_or_not_at_all(tmp_path, square):
    study, rng, late, asked = square(None, minimize="y", budget=170), np.random.default_rng(0), [], set()
    while points := so.ask(study, tmp_path, 12):
        asked |= {tuple(point.values()) for point in points}
        rows = [
            {k.upper(): f"{v:.6g}" for k, v in (p | bowl(**p)).items()} for p in points if rng.random() > 0.1
        ]
        so.tell(study, [*rng.permutation(late + rows[2:])], tmp_path)
        late = rows[:2]
    result = so.result(tmp_path)
    assert result.certificate.passed and result.calls.total == len(result.history) == len(asked) <= 170
    assert result.designs[0].objectives["y"] < 1e-5 and (tmp_path / "report.html").exists()


def test_telling_twice_clashing_failing_and_unasked_rows(tmp_path):
    study = so.Study(None, {"x": {"bounds": [0, 1]}, "c": {"values": ["=A1", "b"]}}, minimize="y", budget=20)
    points = so.ask(study, tmp_path, 3) + so.ask(study, tmp_path, 1)
    file = tmp_path / "runs.csv"
    file.write_text(
        to_csv(["x", "c", "y"], [[*p.values(), y] for p, y in zip(points, (1, 2, ""), strict=False)])
    )
    assert "\n=" not in file.read_text().replace(",", "\n")
    assert vars(so.tell(study, file, tmp_path)) == {
        "answered": 3,
        "repeated": 0,
        "unasked": 0,
        "waiting": 1,
        "failed": 1,
    }
    assert so.tell(study, file, tmp_path).repeated == 3
    with pytest.raises(so.InputError, match="row 1 has other outputs"):
        so.tell(study, [points[3] | {"y": 0}, points[0] | {"y": 9}], tmp_path)
    with pytest.raises(so.InputError, match="x = 7"):
        so.tell(study, [{"x": 7, "c": "b", "y": 0}], tmp_path)
    assert so.tell(study, [{"x": 0.123456, "c": "B", "y": 0.5}], tmp_path).unasked == 1
    status = so.status(tmp_path)
    assert (status.finished, status.earlier, status.running, sum(status.failures.values())) == (
        3,
        1,
        False,
        1,
    )
    assert status.best["y"].variables == {"x": 0.123456, "c": "b"} and "3 of a budget of 20" in str(status)


def test_earlier_runs_cost_no_budget_and_are_not_repeated(tmp_path, square, logged):
    model, data = logged(bowl), table(np.vstack([GRID, [2, 2]]))
    for _ in range(2):
        result = so.run(square(model, minimize="y", budget=4, data=data), tmp_path)
        assert result.calls.total == len(model.calls) == 4 and len(result.history) == 29
    assert result.designs[0].objectives["y"] < 1e-6


def test_a_table_alone_proposes_a_design_and_the_runs_that_certify_it(tmp_path, square):
    study = square(None, minimize="y", budget=200, data=table(GRID))
    first = so.run(study, tmp_path)
    assert first.designs[0].variables == pytest.approx({"x1": 0.3, "x2": 0.6}, abs=1e-3)
    assert not first.ok and not first.designs[0].verified and "next_runs.csv" in first.certificate.advice
    so.tell(study, [run | bowl(**run) for run in first.next_runs], tmp_path)
    result = so.result(tmp_path)
    assert (
        result.certificate.passed and result.designs[0].verified and not (tmp_path / "next_runs.csv").exists()
    )


def test_a_table_alone_is_not_extrapolated(tmp_path):
    variables = {"x1": {"bounds": [-50, 1]}, "x2": {"bounds": [0, 1]}}
    data = {"x1": GRID[:, 0], "x2": GRID[:, 1], "y": GRID.sum(axis=1)}
    result = so.run(so.Study(None, variables, minimize="y", budget=200, data=data), tmp_path)
    assert -0.06 < result.designs[0].variables["x1"] < 0.03


@pytest.mark.parametrize(("bias", "verdict"), [(0, "passed"), (0.1, "failed")])
def test_a_saved_surrogate_is_tested_on_a_table_of_designs(tmp_path, square, bias, verdict):
    so.fit(GRID, bowl(*GRID.T)["y"] + bias).save(tmp_path / "m")
    designs = dict(zip(("x1", "x2"), so.latin_hypercube(200, [(0, 1)] * 2, seed=1).T, strict=True))
    result = so.certify_designs(
        square(bowl, minimize="y", budget=99), designs, tmp_path / "out", surrogate=tmp_path / "m"
    )
    assert result.certificate.verdict == verdict and (result.calls.search, result.calls.certificate) == (
        0,
        70,
    )


@pytest.mark.parametrize(
    ("row", "ok"), [((0.3, 0.4, 0.04), True), ((0.3, 0.4, 0.03), False), ((0.3, 0.6, 0), False)]
)
def test_another_tool_s_optimum_must_be_true_and_feasible(tmp_path, square, row, ok):
    study = square(bowl, minimize="y", subject_to="z <= 0.8", budget=9)
    result = so.certify_designs(study, [dict(zip(("x1", "x2", "y"), row, strict=True))], tmp_path)
    assert result.ok == ok and result.calls.total == 1


def test_another_tool_s_robust_optimum(tmp_path):
    variables = {"x": {"bounds": [0, 2], "scatter": {"dist": "normal", "std": 0.1}}}
    study = so.Study(lambda x: {"y": x * x}, variables, minimize="mean(y)", budget=200)
    assert so.certify_designs(study, [{"x": 1, "mean(y)": 1.01}], tmp_path).ok
    assert so.certify_designs(study, [{"x": 1, "mean(y)": 0.9}], tmp_path).certificate.verdict == "failed"


def test_a_wrong_row_of_the_table_is_never_certified(tmp_path, square):
    def model(x1, x2):
        return {"y": (x1 - 0.3) ** 2 + (x2 - 0.6) ** 2}

    study = square(model, minimize="y", budget=400, data=[{"x1": 0.3, "x2": 0.6, "y": -0.001}])
    result = so.run(study, tmp_path)
    (design,) = result.designs
    assert design.verified and design.outputs == model(**design.variables)


def test_a_table_s_row_does_not_vouch_for_a_given_design(tmp_path, square):
    rows = [{"x1": 0.3, "x2": 0.6, "y": 5.0}]
    study = square(lambda x1, x2: {"y": x1 + x2}, minimize="y", budget=9, data=rows)
    result = so.certify_designs(study, rows, tmp_path)
    assert not result.certificate.passed and "y is 0.9, not 5" in summary(result)
    assert "The table has y = 5" in result.notes[0]


def test_rows_rounded_until_they_look_alike_still_end_the_study(tmp_path):
    study = so.Study(None, {"x": {"bounds": [0, 1]}}, minimize="y", budget=25, certificate={"calls": 0})
    for _ in range(26):
        if not (points := so.ask(study, tmp_path)):
            break
        x = round(points[0]["x"], 2)
        assert so.tell(study, [{"x": f"{x:.2f}", "y": round((x - 0.3) ** 2, 2)}], tmp_path).answered == 1
    assert not points


def dish(x1, x2):
    return {"y": (x1 - 0.3) ** 2 + (x2 - 0.6) ** 2}


RUNS = [{"x1": a / 4, "x2": b / 4} | dish(a / 4, b / 4) for a in range(5) for b in range(5)]


def test_results_typed_into_next_runs_are_never_erased(tmp_path, square):
    study = square(None, minimize="y", budget=300, data=RUNS)
    so.run(study, tmp_path)
    so.run(study, tmp_path)
    header, first, *_ = (tmp_path / "next_runs.csv").read_text().splitlines()
    (tmp_path / "next_runs.csv").write_text(filled := f"{header},y\n{first},7\n")
    so.run(study, tmp_path)
    assert [path.read_text() for path in tmp_path.glob("next_runs.edited*")] == [filled]


def test_a_table_is_not_overwritten_by_the_results(tmp_path, square):
    (tmp_path / "calls.csv").write_text("x1,x2,y\n0,0,1\n")
    with pytest.raises(so.InputError, match="overwritten"):
        so.run(square(dish, minimize="y", budget=9, data=tmp_path / "calls.csv"), tmp_path)


def test_a_value_replaces_the_blank_that_was_told_before(tmp_path, square):
    study = square(None, minimize="y", budget=30)
    points = so.ask(study, tmp_path, 4)
    assert (
        so.tell(study, [p | (dish(**p) if k else {"y": None}) for k, p in enumerate(points)], tmp_path).failed
        == 1
    )
    told = so.tell(study, [p | dish(**p) for p in points], tmp_path)
    assert (told.answered, told.repeated, told.unasked) == (1, 3, 0)
    assert so.tell(study, [p | dish(**p) for p in points], tmp_path).repeated == 4


def test_a_wild_row_is_not_taken_for_a_noisy_model(tmp_path, square):
    rows = [*RUNS[:-1], RUNS[-1] | {"y": -0.5}]
    result = so.run(square(dish, minimize="y", budget=130, data=rows), tmp_path)
    assert result.stopped != "noise" and result.designs[0].outputs == dish(**result.designs[0].variables)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"x1": 0.3, "x2": 0.6, "c": 0, "y_pred": 77}], "Rename 'y_pred'"),
        ([{"x1": 0.3, "x2": 0.6, "y": 0}, {"x1": 0.3, "x2": 0.6, "y": 50}], "other outputs"),
    ],
)
def test_claims_that_would_go_untested_are_refused(tmp_path, square, rows, message):
    study = square(lambda x1, x2: dish(x1, x2) | {"c": 0}, minimize="y", subject_to="c <= 1", budget=9)
    with pytest.raises(so.InputError, match=message):
        so.certify_designs(study, rows, tmp_path)


def test_a_damaged_digit_in_the_journal_is_noticed(tmp_path, square):
    study = square(None, minimize="y", budget=30)
    so.tell(study, [{"x1": 0, "x2": 0, "y": 1234.5}], tmp_path)
    journal = tmp_path / "journal.sqlite"
    journal.write_bytes(journal.read_bytes().replace(b"1234.5", b"1234.6"))
    with pytest.raises(so.RunError, match="damaged"):
        so.ask(study, tmp_path)


def test_certifying_into_a_search_s_folder_changes_nothing_there(tmp_path, square):
    before = so.run(square(dish, minimize="y", budget=12), tmp_path)
    with pytest.raises(so.InputError, match="holds a search"):
        so.certify_designs(square(dish, maximize="y", budget=12), RUNS[:1], tmp_path)
    assert so.result(tmp_path).designs == before.designs


def test_a_comma_in_a_category_is_no_edit_of_next_runs(tmp_path):
    metals = ["Al, cast", "Al, rolled"]
    rows = [{"x": k / 7, "metal": metals[k % 2], "y": (k / 7 - 0.3) ** 2 + k % 2} for k in range(8)]
    variables = {"x": {"bounds": [0, 1]}, "metal": {"values": metals}}
    for _ in range(2):
        so.run(so.Study(None, variables, minimize="y", budget=300, data=rows), tmp_path)
    assert [path.name for path in tmp_path.glob("next_runs*")] == ["next_runs.csv"]
