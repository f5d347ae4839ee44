import contextlib
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sciml_opt import InputError
from sciml_opt.problem.expressions import parse_comparisons, parse_expression
from sciml_opt.problem.problem import Constraint

NONE = frozenset()
LEAVES = st.sampled_from([("a", 1.5), ("b", -0.25), ("2", 2.0), ("pi", math.pi)])


def grow(children):
    def join(left, right, kind):
        (s, x), (t, y) = left, right
        return [
            (f"({s} + {t})", x + y),
            (f"({s} - {t})", x - y),
            (f"({s} * {t})", x * y),
            (f"({s} / (1 + {t}**2))", x / (1 + y**2)),
            (f"max({s}, -{t}, 0)", max(x, -y, 0)),
            (f"sqrt(abs({s}))", math.sqrt(abs(x))),
        ][kind]

    return st.builds(join, children, children, st.integers(0, 5))


@given(st.recursive(LEAVES, grow, max_leaves=8))
def test_values_match_python_arithmetic(pair):
    text, value = pair
    assert parse_expression(text, NONE)({"a": np.array(1.5), "b": np.array(-0.25)}) == pytest.approx(value)


@given(st.text("ab12.+-*/()[],<=> _'\"^jmax", max_size=20))
def test_any_text_gives_an_expression_or_an_input_error(text):
    with contextlib.suppress(InputError):
        expression = parse_expression(text, NONE)
        assert np.ndim(expression(dict.fromkeys(expression.names, np.array(1.0)))) == 0


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("__import__('os').getcwd()", "not allowed"),
        ("a.real", "not allowed"),
        ("a[0]", "not allowed"),
        ("(lambda: 1)()", "not allowed"),
        ("a ^ 2", r"\*\*"),
        ("2a", r"2\*x"),
        ("sqr(a)", "sqrt"),
        ("sqrt(a, a)", "1 argument"),
        ("a <= 1", "subject_to"),
        ("-" * 1000 + "a", "nested"),
        ("a+" * 9000 + "a", "limit"),
    ],
)
def test_refusals_say_what_to_write(text, hint):
    with pytest.raises(InputError, match=hint):
        parse_expression(text, NONE)


def test_a_tower_of_powers_overflows_instead_of_hanging():
    assert parse_expression("a + 9**9**9**9", NONE)({"a": np.array(0.0)}) == np.inf


@pytest.mark.parametrize(
    ("text", "holds"),
    [("a <= 2", [1, 2]), ("a < 2", [1]), ("a >= 2", [2, 3]), ("2 > a", [1]), ("1 < a <= 2", [2])],
)
def test_comparisons(text, holds):
    a = np.array([1.0, 2, 3])
    residuals = [Constraint(text, part).residual({"a": a}) for part in parse_comparisons(text, NONE)]
    assert a[np.all(np.array(residuals) <= 0, axis=0)].tolist() == holds
