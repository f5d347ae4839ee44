import numpy as np
import pytest

import sciml_opt as so

FILE = """
[model]
python = "model.py:simulate"
[variables]
span = { bounds = [0.1, 1.6] }
bolts = { bounds = [2, 12], integer = true }
area = { values = [16, 10, 12] }
metal = { values = ["Al", "Ti"] }
[goal]
minimize = ["mass"]
subject_to = ["stress <= 250", "span * bolts <= 9"]
[run]
budget = 300
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "study.toml").write_bytes(text.encode(encoding))
    return so.Study.from_file(tmp_path / "study.toml")


def test_a_file_and_python_give_the_same_study(tmp_path):
    variables = {
        "span": {"bounds": np.array([0.1, 1.6])},
        "bolts": {"bounds": (2, np.int64(12)), "integer": True},
        "area": {"values": (10, 12, 16)},
        "metal": {"values": ["Al", "Ti"]},
    }
    built = so.Study(
        print, variables, minimize="mass", subject_to=["stress <= 250", "span * bolts <= 9"], budget=300
    )
    study = read(tmp_path, FILE.replace("\n", "\r\n"), "utf-8-sig")
    assert (study.problem, study.run, study.certificate) == (built.problem, built.run, built.certificate)
    assert study.problem.outputs == ("mass", "stress")
    assert [constraint.text for constraint in study.problem.exact] == ["span * bolts <= 9"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[0.1, 1.6]", "[9, 2]", "variables.span.bounds"),
        ("[0.1, 1.6]", "[0, nan]", "variables.span.bounds"),
        ("[0.1, 1.6]", "[0, inf]", "variables.span.bounds"),
        ("[0.1, 1.6]", "[0,1, 1,6]", "variables.span.bounds"),
        ("[0.1, 1.6]", '["0", "1"]', "variables.span.bounds"),
        ("{ bounds = [0.1, 1.6] }", "[0.1, 1.6]", "variables.span should be a table"),
        ("[2, 12]", "[2.5, 12]", "bolts.bounds must be whole"),
        ("span = { bounds", "span = { bound", "span.*'bound'.*'bounds'"),
        ("[16, 10, 12]", "[10, 10]", "area.values lists 10 twice"),
        ("[16, 10, 12]", '[10, "a"]', "area.values"),
        ("[16, 10, 12]", "[]", "area.values"),
        ("area =", "lambda =", "'lambda'"),
        ("minimize", "minimise", "'minimise'.*'minimize'"),
        ('minimize = ["mass"]', "", "minimize or maximize"),
        ('["mass"]', '["mass * metal"]', "'metal', which is a category"),
        ('["mass"]', '["mass", "mass"]', "twice"),
        ("stress <= 250", "stress = 250", "subject_to.*=="),
        ("stress <= 250", "stress", "subject_to.*comparison"),
        ("[goal]", "[Goal]", "'Goal'.*'goal'"),
        ("[run]\n", "", r"'budget'.*\[run\]"),
        ("budget = 300", "", "run.budget is missing"),
        ("300", "0", "run.budget"),
        ("300", "true", "run.budget"),
        ("300", "1e9", "run.budget"),
        ("300", "300\nseed = -1", "run.seed"),
        ("300", "300\n[certificate]\ncoverage = 95", "certificate.coverage"),
        ("300", "300\n[certificate]\ntolerance = { mas = 1 }", "'mas'.*'mass'"),
        ("300", "300\n[certificate]\ntolerance = { mass = 0 }", "tolerance.mass"),
        ("= 300", "300", "line 13"),
    ],
)
def test_bad_input_names_its_key(tmp_path, old, new, message):
    with pytest.raises(so.InputError, match=message):
        read(tmp_path, FILE.replace(old, new))


def test_a_file_in_another_encoding_is_told_so(tmp_path):
    with pytest.raises(ValueError, match="UTF-8"):
        read(tmp_path, FILE, "utf-16")
