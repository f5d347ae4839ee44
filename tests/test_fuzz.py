"""Any input to our own parsers gives a right answer or a clear error. `--hypothesis-profile long` tries far more."""

import contextlib
import copy
import functools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import sciml_opt as so
from sciml_opt.evaluation import solver_output, templates
from sciml_opt.problem.schema import OutputTable
from sciml_opt.surrogates import storage
from sciml_opt.tables.table import Table

VARIABLES = {"a": {"bounds": [1, 2]}, "n": {"bounds": [1, 9], "integer": True}, "m": {"values": ["Al", "Ti"]}}
PROBLEM = so.Study(None, VARIABLES, minimize="y", budget=9).problem
X = so.latin_hypercube(24, [(0, 1)] * 2)
Y = np.sin(5 * X[:, 0]) + X[:, 1]


def made_of(words, most=14):
    return st.lists(st.sampled_from(words.split("|")), max_size=most).map("".join)


GOALS = made_of(
    "a|n|m|y|s|1|0|1e999|9**9|.|+|-|*|/|**|(|)|,|<=|==|>| |mean(|std(|worst(|max(|log(|pi|é|\0|'|True|#| if "
)


@given(
    GOALS,
    GOALS,
    st.sampled_from([{}, {"s": {"dist": "normal", "mean": 1, "std": 1}}, {"s": {"interval": [0, 1]}}]),
)
def test_goals(objective, constraint, more):
    for goal in ({"minimize": objective}, {"minimize": "mean(y)" if more else "y", "subject_to": constraint}):
        with contextlib.suppress(so.InputError):
            problem = so.Study(None, VARIABLES | more, budget=9, **goal).problem
            x = np.array([[variable.ends[0] for variable in problem.variables]])
            assert len(problem.terms(x, np.ones((1, len(problem.quantities))))) == 1


@given(
    made_of("{|}|{a|{n|{m|:|.|9|999|e|d|s|c|<|=|0|!r|__class__|[0]|\n| |é|\0").map(str.encode)
    | st.binary(max_size=30)
)
def test_templates(deck):
    with contextlib.suppress(so.InputError):
        templates.check([], {"deck": deck + b"|{a}"}, PROBLEM)
        filled = templates.fill(deck + b"|{a}", {"a": 1.25, "n": 7, "m": "{a}"})
        assert filled.endswith(b"|1.25") and len(filled) < 200 * (len(deck) + 1)


JUNK = made_of('y|=|:| |\n|\r|1|.|5|e|D|+|-|,|999|nan|inf|*|{|}|"|[|]|null|true|\0|é').map(
    str.encode
) | st.binary(max_size=30)


@given(JUNK, st.floats(allow_nan=False, allow_infinity=False))
def test_solver_outputs(tmp_path_factory, junk, value):
    folder, pattern = tmp_path_factory.getbasetemp(), {"y": OutputTable(pattern="^y")}
    for name, patterns in (("stdout.txt", pattern), ("outputs.json", {})):
        for start in (b"", b"y = ", b'{"y": '):
            (folder / name).write_bytes(start + junk)
            outputs, reason = solver_output.read(folder, patterns)
            assert all(type(number) is float for number in outputs.values()) and (
                reason or not patterns or outputs
            )
    (folder / "stdout.txt").write_bytes(junk + f"\ny = {value:.17E}\n".replace("E", "D").encode())
    assert solver_output.read(folder, pattern) == ({"y": value}, None)


@given(
    made_of('a|y|1|2.5|3,5|,|;|\t| |\n|\r|"|#|%|-|e9|nan|[m]|\0|é', 40).map(str.encode)
    | st.binary(max_size=40)
)
def test_tables(tmp_path_factory, content):
    (path := tmp_path_factory.getbasetemp() / "table.csv").write_bytes(content)
    with contextlib.suppress(so.InputError):
        table = Table.read(path, ["a", "y"])
        assert all(len(table.numbers(name)) == len(table) for name in table.names)


@functools.cache
def saved(name):
    return so.fit(
        X, Y, so.Neural(max_epochs=1, effort=0) if name == "neural" else name, device="cpu"
    ).to_bytes()


def predictions(content):
    return so.Surrogate.from_bytes(content, "file", torch.device("cpu"), {}).predict(X[:3], return_std=True)


@given(st.data())
def test_a_damaged_model_is_refused_or_unchanged(data):
    content = bytearray(saved("kriging"))
    at = data.draw(st.integers(0, len(content) - 1))
    content[at : at + data.draw(st.sampled_from([1, 1, 9, 10**6]))] = data.draw(st.binary(max_size=2))
    with contextlib.suppress(so.InputError):
        assert np.array_equal(predictions(bytes(content)), predictions(saved("kriging")))


def test_the_checksum_covers_types():
    with pytest.raises(so.InputError, match="damaged"):
        predictions(saved("kriging").replace(b'"F64"', b'"I64"', 1))


@pytest.mark.parametrize("name", ["kriging", "pck", "pce", "neural", "forest", "rbf", "knn", "svr", "auto"])
@given(data=st.data())
def test_a_model_that_another_program_rewrote(name, data):
    header, tensors = copy.deepcopy(storage.unpack(saved(name), name))
    if data.draw(st.booleans()):
        key = data.draw(st.sampled_from(sorted(tensors)))
        tensors[key] = data.draw(
            st.sampled_from([t := tensors[key], t.flatten()[:1], t * 0, t * -(10**9), t.int()])
        )
    else:
        inner = header
        while isinstance(inner, dict | list) and inner:
            outer, key = (
                inner,
                data.draw(st.sampled_from(sorted(inner) if isinstance(inner, dict) else range(len(inner)))),
            )
            inner = outer[key] if data.draw(st.integers(0, 5)) else None
        outer[key] = data.draw(st.sampled_from([None, -1, 0, 10**9, math.nan, "os.system", [], {}, [[1]]]))
    with contextlib.suppress(so.InputError), np.errstate(all="ignore"):
        assert len(predictions(storage.pack(header, tensors))[0]) == 3
