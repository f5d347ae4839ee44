import functools
import logging
import math
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.interpolate import interp1d

import sciml_opt as so
from sciml_opt.evaluation import fingerprint
from sciml_opt.evaluation.fingerprint import of_callable
from sciml_opt.evaluation.python_model import PythonModel

SOURCE = "from helper import K\n\ndef f(x):\n    return {'y': K * x}\n"


def load(folder, source=SOURCE, helper="K = 2"):
    folder.mkdir(exist_ok=True)
    (folder / "model.py").write_text(source)
    (folder / "helper.py").write_text(helper)
    return PythonModel.load("model.py:f", folder)


def test_a_file_s_fingerprint_follows_code_and_helpers_but_not_comments(tmp_path):
    first = load(tmp_path).fingerprint
    assert load(tmp_path, f'"""Doc."""\n# note\n{SOURCE}\n\n').fingerprint == first
    assert load(tmp_path, SOURCE.replace("*", "+")).fingerprint != first
    assert load(tmp_path, helper="K = 3").fingerprint != first


def test_each_model_gets_its_own_helpers_as_they_are_now(tmp_path):
    assert [
        load(tmp_path / name, helper=f"K = {k}")({"x": 1}).outputs["y"]
        for name, k in zip("aba", (2, 3, 4), strict=True)
    ] == [2, 3, 4]


def test_a_model_reads_files_beside_it(tmp_path):
    (tmp_path / "k.txt").write_text("5")
    assert load(tmp_path, "def f(x):\n    with open('k.txt') as k: return {'y': k.read()}")(
        {"x": 1}
    ).outputs == {"y": 5}


def test_a_callable_s_fingerprint_follows_its_constants_but_not_its_counters():
    def build(k):
        count, log = 0, []

        def model(x):
            nonlocal count
            count += 1
            log.append(x)
            return {"y": k["a"] * x}

        return model

    model = build({"a": 2})
    before = of_callable(model)
    model(1)
    assert of_callable(model) == before == of_callable(build({"a": 2})) != of_callable(build({"a": 3}))
    assert of_callable(functools.partial(math.pow, 2)) != of_callable(functools.partial(math.pow, 3))


def test_an_object_s_fingerprint_follows_its_attributes(logged):
    model = logged(lambda x: {"y": x})
    before = of_callable(model)
    model(x=1)
    assert of_callable(model) == before != of_callable(logged(lambda x: {"y": 2 * x}))


def test_outcomes():
    def outcome(function):
        return PythonModel(function, "")({})

    assert "ZeroDivisionError" in outcome(lambda: 1 / 0).reason
    assert "SystemExit" in outcome(sys.exit).reason
    outputs = outcome(lambda: {"a": np.float32(2), "b": np.ones((1, 1)), "c": [1, 2], "d": 1j}).outputs
    assert list(outputs.values()) == pytest.approx([2, 1, np.nan, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("spec", "source", "message"),
    [
        ("model.py", SOURCE, "model.py:simulate"),
        ("modle.py:f", SOURCE, "'model.py'"),
        ("model.py:g", "def f(x): pass", "no function 'g'"),
        ("model.py:f", "import nowhere", "nowhere.*line 1"),
        ("model.py:f", "def f(x:", "SyntaxError"),
        ("model.py:f", "def f(z): raise SystemError", "'z'"),
        ("model.py:f", "def f(x): return {'Y': 1 / 0}", "'y'.*'Y'"),
    ],
)
def test_a_mismatch_is_refused_before_any_call(tmp_path, spec, source, message):
    (tmp_path / "model.py").write_text(source)
    with pytest.raises(so.InputError, match=message):
        so.run(
            so.Study(spec, {"x": {"bounds": [0, 1]}}, minimize="y", budget=9, folder=tmp_path),
            tmp_path / "out",
        )
    assert not (tmp_path / "out").exists()


class Plain:
    shared = 1.0

    def __init__(self, k):
        self.k = k


@dataclass(slots=True)
class Slotted:
    k: float


@pytest.mark.parametrize(
    "holder",
    [
        Plain,
        Slotted,
        lambda k: SimpleNamespace(k=k),
        lambda k: type("Settings", (Plain,), {"shared": k, "__module__": __name__}),
        lambda k: torch.tensor([k], requires_grad=True),
        lambda k: np.poly1d([k, 1]),
        lambda k: interp1d([0, 1], [0, k]),
        lambda k: {k, "text"},
    ],
)
def test_a_constant_is_seen_whatever_holds_it(holder):
    def fingerprint(k):
        held, log = holder(k), logging.getLogger(f"model{k}")
        return of_callable(lambda x: {"y": log.debug(held)})

    assert fingerprint(2.0) == fingerprint(2.0) != fingerprint(3.0)


def test_helpers_on_a_path_that_the_model_adds(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "src").mkdir()
    source = f"import sys\nsys.path.insert(0, {str(tmp_path / 'src')!r})\n{SOURCE.replace('helper', 'deep')}"
    found = []
    for k in (2, 30):
        (tmp_path / "src/deep.py").write_text(f"K = {k}")
        found.append(load(tmp_path, source))
    assert found[0].fingerprint != found[1].fingerprint and found[1]({"x": 1}).outputs == {"y": 30}


def test_a_masked_value_is_no_value():
    assert math.isnan(PythonModel(lambda: {"y": np.ma.sqrt(-1.0)}, "")({}).outputs["y"])
    x = np.arange(100.0)
    assert not so.certify(lambda p: 0 * p, lambda p: np.ma.masked_all(p.shape) * 0, x).passed


def test_libraries_are_no_part_of_the_model_however_their_path_is_spelled(tmp_path):
    (tmp_path / "link").symlink_to(Path(np.__file__).parents[1])
    roundabout = Path(np.__file__).parents[2] / ".." / Path(*Path(np.__file__).parts[-4:])
    assert not any(
        fingerprint.is_own(str(file)) for file in (roundabout, tmp_path / "link/numpy/__init__.py")
    )
    assert fingerprint.is_own(str(tmp_path / "model.py"))
