import csv
import json

import pytest

import sciml_opt as so

NAMES = ["<b>Al</b> & Si", "=1+1", 'Ti, "µ" $x$']


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    def model(t, metal):
        return {"a": t + NAMES.index(metal), "b": (t - 1) ** 2 - 2 * NAMES.index(metal), "unused": 7}

    out = tmp_path_factory.mktemp("out")
    variables = {"t": {"bounds": [0, 1]}, "metal": {"values": NAMES}}
    return so.run(so.Study(model, variables, minimize="a", maximize="-b", budget=50), out), out


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_result_json(run):
    result, out = run
    stored = json.loads((out / "result.json").read_text())
    assert stored["format"] == 1 and stored["stopped"] == result.stopped
    assert stored["calls"] == {
        "search": result.calls.search,
        "certificate": result.calls.certificate,
        "failed": 0,
    }
    assert stored["certificate"]["verdict"] == "inconclusive"
    assert stored["certificate"]["rb"]["a"] == result.certificate.rb[0]
    assert [(d["variables"], d["objectives"], d["verified"]) for d in stored["designs"]] == [
        (d.variables, d.objectives, d.verified) for d in result.designs
    ]


def test_csv_keeps_every_digit_and_holds_no_formula(run):
    result, out = run
    rows = table(out / "front.csv")
    assert [float(row["t"]) for row in rows] == [design.variables["t"] for design in result.designs]
    assert {row["metal"] for row in rows} == {NAMES[0], "'=1+1", NAMES[2]} and "'-b" in rows[0]
    assert [row["unused"] for row in table(out / "calls.csv")] == ["7.0"] * result.calls.total
