import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import sciml_opt as so
from sciml_opt.problem.variables import parse_variable
from sciml_opt.sampling.marginals import trapezoid

Z, WEIGHTS = trapezoid(0.01)
NORMAL = {"dist": "normal", "mean": 1, "std": 0.1}


def moments(variable, centre):
    x = variable.scattered(np.array(float(centre)), Z)
    return x @ WEIGHTS, math.sqrt((x - x @ WEIGHTS) ** 2 @ WEIGHTS)


@pytest.mark.parametrize(
    "family", ["normal", "uniform", "LogNormal", "gumbel", "weibull", "gamma", "triangular"]
)
@given(mean=st.floats(0.1, 1e4), cov=st.floats(0.01, 0.8))
def test_a_family_has_the_stated_moments(family, mean, cov):
    random = parse_variable("a", {"dist": family, "mean": mean, "cov": cov})
    scattered = parse_variable("a", {"bounds": [0.1, 1e4], "scatter": {"dist": family, "std": mean * cov}})
    for variable in (random, scattered):
        assert moments(variable, mean) == pytest.approx((mean, mean * cov), rel=1e-5)


@pytest.mark.parametrize(
    ("table", "truth"),
    [
        ({"dist": "uniform", "bounds": [2, 5]}, stats.uniform(2, 3)),
        ({"dist": "triangular", "bounds": [0, 4], "mode": 1}, stats.triang(0.25, 0, 4)),
        ({"dist": "triangular", "bounds": [-1, 2], "mean": 0}, stats.triang(0, -1, 3)),
        ({"dist": "beta", "bounds": [0, 7], "mean": 2, "std": math.sqrt(1.25)}, stats.beta(2, 5, 0, 7)),
        ({"dist": "truncated normal", "mean": 1, "std": 2, "bounds": [0, 5]}, stats.truncnorm(-0.5, 2, 1, 2)),
        ({"dist": "normal", "mean": 1, "std": 2, "limits": [0, math.inf]}, stats.truncnorm(-0.5, 99, 1, 2)),
        (stats.rayleigh(scale=2), stats.rayleigh(scale=2)),
    ],
)
def test_quantiles_match_scipy(table, truth):
    variable, z = parse_variable("a", table), np.array([-3.0, -0.5, 0, 2])
    assert variable.scattered(np.array(variable.lower), z) == pytest.approx(truth.ppf(stats.norm.cdf(z)))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (NORMAL | {"std": -1}, "std"),
        (NORMAL | {"cov": 0.1}, "not both"),
        (NORMAL | {"dist": "gumble"}, "'gumbel'"),
        (NORMAL | {"dist": "lognormal", "mean": -1}, "above 0"),
        (NORMAL | {"bounds": [0, 2]}, "truncated-normal"),
        (NORMAL | {"dist": "beta", "bounds": [0.95, 1.05]}, "std must be under 0.05"),
        ({"dist": "uniform", "bounds": [1, 1]}, "different"),
        ({"dist": stats.cauchy()}, "variance"),
        ({"bounds": [0, 1], "std": 1}, "scatter = "),
        ({"bounds": [0, 1], "scatter": NORMAL}, "design value is the mean"),
        ({"bounds": [0, 1], "scatter": {"dist": "normal", "cov": 0.1}}, "other than 0"),
        ({"bounds": [0, 1], "tolerance": 0.1, "limits": [0.5, 2]}, "include the bounds"),
        ({"values": ["Al"], "tolerance": 1}, "category"),
    ],
)
def test_an_impossible_variable_is_named(table, message):
    with pytest.raises(so.InputError, match=f"variables.load.*{message}"):
        parse_variable("load", table)


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ("y", r"Write mean\(y\)"),
        ("mean(y) + a", r"Write mean\(a\)"),
        ("worst(y)", r"mean\(y\) \+ 3\*std\(y\)"),
        ("mean(std(y))", "cannot stand inside"),
        ("mean(y, y)", "one argument"),
    ],
)
def test_a_goal_that_is_no_definite_number_says_what_to_write(goal, message):
    with pytest.raises(so.InputError, match=message):
        so.Study(dict, {"x": {"bounds": [0, 1]}, "a": NORMAL}, minimize=goal, budget=9)


def test_worst_takes_the_unfavourable_end_wherever_it_stands():
    goal = {"minimize": "1 - worst(y)", "maximize": "worst(y)", "subject_to": "0 <= worst(y) <= 9"}
    problem = so.Study(dict, {"x": {"bounds": [0, 1], "tolerance": 0.1}}, **goal, budget=9).problem
    assert problem.terms(np.zeros((1, 1)), np.array([[2.0, 5.0]])).tolist() == [[-1, -2, -2, -4]]


def test_correlations_must_be_possible_together():
    pairs = {"a": {"b": 0.9, "c": 0.9}, "b": {"c": -0.9}}
    with pytest.raises(so.InputError, match="positive definite"):
        so.Study(dict, dict.fromkeys("abc", NORMAL), minimize="mean(y)", correlation=pairs, budget=9)
