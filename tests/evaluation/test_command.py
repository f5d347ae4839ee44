import json
import shutil
import sys
import time
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sciml_opt as so
from sciml_opt.evaluation import solver_output, templates
from sciml_opt.evaluation.journal import Call
from sciml_opt.evaluation.workers import load_model, started
from sciml_opt.problem.schema import OutputTable

VARIABLES = {"x": {"bounds": [0, 1]}, "metal": {"values": ["Al; echo $HOME"]}}
POINT = {"x": 0.1 + 0.2, "metal": "Al; echo $HOME"}


@pytest.fixture
def call(tmp_path):
    """Outcomes of calls to a script, each through the same worker."""

    def run(script, *points, model=None, **settings):
        (tmp_path / "solver.py").write_text(script)
        model = model or {"command": [sys.executable, "solver.py", "{x}", "{metal}"]}
        study = so.Study(model | settings, VARIABLES, minimize="y", budget=9, folder=tmp_path)
        with started(study, load_model(study), tmp_path / "out") as workers:
            return [workers.submit([Call(1, "initial", 0, p, {})]).result()[0] for p in points or [POINT]]

    return run


def test_arguments_inputs_and_decks_arrive_exactly(call, tmp_path):
    (tmp_path / "deck.in").write_bytes(b"\xb5 {x} {x:9.2e} {R1} ${HOME}\r\n")
    script = "import sys, json; print(sys.argv[2]); json.dump({'y': float(sys.argv[1])}, open('outputs.json', 'w'))"
    assert [o.outputs for o in call(script, POINT, POINT, templates=["deck.in"])] == [{"y": 0.1 + 0.2}] * 2
    for folder in (tmp_path / "out/calls/00001", tmp_path / "out/calls/00001-2"):
        assert (folder / "deck.in").read_bytes() == b"\xb5 0.30000000000000004  3.00e-01 {R1} ${HOME}\r\n"
        assert json.loads((folder / "inputs.json").read_text()) == POINT
        assert (folder / "stdout.txt").read_text().strip() == POINT["metal"]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("raise SystemExit('bad mesh')", "exit status 1: bad mesh"),
        ("import os; os.abort()", "signal"),
        ("print('licence')", "no outputs.json: licence"),
        ("open('outputs.json', 'w').write('{')", "not valid JSON"),
    ],
)
def test_a_failure_carries_the_solver_s_own_words(call, script, reason):
    assert reason in call(script)[0].reason


def test_a_timeout_ends_the_whole_tree(call, tmp_path):
    script = (
        "import subprocess, sys, time\n"
        "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(99)'], start_new_session=True)\n"
        "print(child.pid, flush=True); time.sleep(99)"
    )
    assert "Timeout" in call(script, timeout=2)[0].reason
    pid = int((tmp_path / "out/calls/00001/stdout.txt").read_text())
    time.sleep(0.2)
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_python_model_that_takes_its_process_down_costs_one_call(call):
    script = "import os\ndef f(x, metal):\n    return {'y': x or os._exit(7)}"
    crashed, fine = call(script, POINT | {"x": 0}, POINT, model={"python": "solver.py:f"})
    assert "exit status 7" in crashed.reason and fine.outputs == {"y": POINT["x"]}


@pytest.mark.parametrize(
    ("text", "pattern", "value"),
    [
        ("E = 1\nE = 1.0D+03 J", "E =", 1000),
        ("E: -2.5-103,", "E", -2.5e-103),
        ("a 7 b", r"a (\S+)", 7),
        ("E = 1x", "E", None),
        ("E = 1,234", "E", None),
        ("E = 1\r\nE = 2\rE = 3\r\n", r"^E = (\d)$", 3),
    ],
)
def test_patterns_take_the_last_match_and_fortran_s_numbers(tmp_path, text, pattern, value):
    (tmp_path / "stdout.txt").write_text(text)
    outputs, reason = solver_output.read(tmp_path, {"y": OutputTable(pattern=pattern)})
    assert outputs.get("y") == value and (reason is None) == (value is not None)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_deck_keeps_every_digit(value):
    assert float(templates.fill(b"{x}", {"x": value})) == value


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"command": ["no-such-solver"]}, "no-such-solver"),
        ({"command": ["echo", "--x={X}"]}, "Did you mean 'x'"),
        ({"command": ["echo", "{x:d}"]}, "format"),
        ({"command": ["echo", "{x:.1f}"]}, "more digits"),
        ({"command": ["echo"], "templates": ["nothing.in"]}, "nothing.in"),
        ({"command": ["echo"], "outputs": {"Y": "y"}}, "'y'"),
        ({"command": ["echo"], "outputs": {"y": "("}}, "regular expression"),
        ({"command": "echo 1"}, "list"),
    ],
)
def test_a_bad_command_is_refused_before_any_call(tmp_path, settings, message):
    with pytest.raises(so.InputError, match=message):
        so.run(so.Study(settings, VARIABLES, minimize="y", budget=9, folder=tmp_path), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(not shutil.which("ngspice"), reason="needs ngspice")
def test_ngspice_from_its_deck_to_a_certified_result(tmp_path):
    result = so.run(Path(__file__).parents[2] / "models/amplifier/study.toml", tmp_path)
    assert result.certificate.passed and 26 <= result.designs[0].outputs["gain"] < 26.1


ECHO = "import sys, json; json.dump({'y': float(open(sys.argv[1]).read())}, open('outputs.json', 'w'))"


@pytest.mark.parametrize("files", [[], ["case"]])
def test_an_argument_that_names_a_template_gets_the_filled_deck(call, tmp_path, files):
    (tmp_path / "case").mkdir()
    (tmp_path / "case/deck.in").write_text("{x}")
    model = {"command": [sys.executable, "solver.py", "case/deck.in"], "templates": ["case/deck.in"]}
    assert call(ECHO, model=model, files=files)[0].outputs == {"y": POINT["x"]}


def test_a_solver_cannot_overwrite_a_file_that_its_command_names(call, tmp_path):
    (tmp_path / "run.log").write_text("7")
    model = {"command": [sys.executable, "solver.py", "run.log"]}
    outcomes = call(f"{ECHO}; open(sys.argv[1], 'w').write('8')", POINT, POINT, model=model)
    assert [o.outputs["y"] for o in outcomes] == [7, 7] and (tmp_path / "run.log").read_text() == "7"


def test_a_copied_result_is_not_taken_for_the_call_s_own(call, tmp_path):
    (tmp_path / "case").mkdir()
    (tmp_path / "case/log").write_text("y = 1")
    outputs = {"y": {"pattern": "y =", "file": "case/log"}}
    assert "missing" in call("pass", files=["case"], outputs=outputs)[0].reason


def test_a_solver_s_full_disk_fails_no_design(call):
    with pytest.raises(so.RunError, match="No space"):
        call("raise OSError(28, 'No space left on device')")


def test_a_python_model_can_use_multiprocessing(call):
    script = (
        "import multiprocessing\ndef twice(x):\n    return 2 * x\n"
        "def f(x, metal):\n    with multiprocessing.get_context('spawn').Pool(1) as pool:\n"
        "        return {'y': pool.apply(twice, [x])}"
    )
    assert call(script, model={"python": "solver.py:f"}, timeout=60)[0].outputs == {"y": 2 * POINT["x"]}


def test_the_fingerprint_covers_what_a_script_imports(tmp_path):
    (tmp_path / "solver.py").write_text("import physics")
    study = so.Study(
        {"command": [sys.executable, "solver.py"]}, VARIABLES, minimize="y", budget=9, folder=tmp_path
    )
    found = set()
    for text in ("G = 9.8", "G = 1.6"):
        (tmp_path / "physics.py").write_text(text)
        found.add(load_model(study).fingerprint)
    assert len(found) == 2
