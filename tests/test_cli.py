import json
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
STUDY = """
[model]
python = "model.py:f"
[variables]
x = { bounds = [0, 1] }
[goal]
minimize = ["y"]
[run]
budget = 12
"""
MODEL = """
import os, pathlib, time

def f(x):
    log = pathlib.Path("log")
    done = log.read_text().split() if log.exists() else []
    if len(done) == int(os.environ.get("DIE_AT", -1)):
        os.kill(os.getppid(), int(os.environ["SIGNAL"]))
        time.sleep(9)
    log.write_text(" ".join([*done, repr(x)]))
    print("chatter")
    os.write(1, b"chatter")
    return {"y": (x - 0.3) ** 2}
"""


def command(*arguments, cwd, flags=()):
    return subprocess.run(
        [sys.executable, *flags, "-m", "sciml_opt", *arguments], cwd=cwd, capture_output=True, text=True
    )


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    (tmp_path / "model.py").write_text(MODEL)
    return tmp_path


def test_the_starter_from_a_built_wheel_ends_certified(tmp_path, monkeypatch):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert all(name.startswith("sciml_opt") for name in wheel.namelist())
        wheel.extractall(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    assert command("init", "my study", cwd=tmp_path).returncode == 0
    assert command("init", "my study", cwd=tmp_path).returncode == 2
    done = command("run", "my study/study.toml", "--out", "out", cwd=tmp_path)
    assert done.returncode == 0 and "Certificate: Passed" in done.stdout and "Certifying" in done.stderr
    files = {"result.json", "front.csv", "report.html", "surrogate.safetensors", "journal.sqlite"}
    assert files <= {path.name for path in (tmp_path / "out").iterdir()}


def test_a_killed_run_resumes_and_pays_for_no_call_twice(folder, monkeypatch):
    for at, how, status in ((3, signal.SIGKILL, -signal.SIGKILL), (7, signal.SIGINT, 1), (-1, 0, 3)):
        monkeypatch.setenv("DIE_AT", str(at))
        monkeypatch.setenv("SIGNAL", str(int(how)))
        done = command("run", "study.toml", "--out", "out", "--seed", "4", cwd=folder)
        assert done.returncode == status and "Traceback" not in done.stderr
    assert "chatter" not in done.stdout and "chatter" in done.stderr
    calls, result = (folder / "log").read_text().split(), json.loads((folder / "out/result.json").read_text())
    assert len(calls) == len(set(calls)) == result["calls"]["search"] + result["calls"]["certificate"] == 12
    assert result["seed"] == 4


def test_help_and_bad_input_are_answered_without_torch(folder):
    (folder / "study.toml").write_text(STUDY.replace("[0, 1]", "[9, 2]"))
    for arguments, status, message in (
        (["--help"], 0, "init"),
        (["run", "study.toml"], 2, "variables.x.bounds"),
    ):
        done = command(*arguments, cwd=folder, flags=["-X", "importtime"])
        assert (
            done.returncode == status and message in done.stdout + done.stderr and " torch" not in done.stderr
        )
    assert not (folder / "log").exists()
