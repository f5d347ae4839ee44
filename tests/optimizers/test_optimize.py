import itertools

import moocore
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import sciml_opt as so

SQUARE = [(0, 1), (0, 1)]
HIMMELBLAU = np.array([(3, 2), (-2.805118, 3.131312), (-3.779310, -3.283186), (3.584428, -1.848126)])


def himmelblau(x):
    return (x[:, 0] ** 2 + x[:, 1] - 11) ** 2 + (x[:, 0] + x[:, 1] ** 2 - 7) ** 2


@pytest.mark.parametrize("seed", range(5))
def test_sliding_maps_all_four_minima_and_their_regions(seed):
    found = so.optimize(himmelblau, [(-5, 5)] * 2, seed=seed)
    gaps = np.linalg.norm(found.minima_x[:, None] - HIMMELBLAU, axis=2)
    assert len(gaps) == 4 and gaps.min(axis=0).max() < 0.01 and found.f[0, 0] < 1e-9
    region = found.region(5.0)
    assert set(region.minimum) == {0, 1, 2, 3} and region.f.max() <= 5 + 1e-9
    assert np.linalg.norm(region.x - found.minima_x[region.minimum], axis=1).max() < 1


@pytest.mark.parametrize("seed", range(5))
def test_a_curved_valley_is_one_minimum(seed):
    found = so.optimize(
        lambda x: 100 * (x[:, 1] - x[:, 0] ** 2) ** 2 + (1 - x[:, 0]) ** 2, [(-2, 2)] * 2, seed=seed
    )
    assert found.minima_x == pytest.approx(np.ones((1, 2)), abs=1e-3)


def test_the_fisher_snedecor_threshold():
    region = so.optimize(himmelblau, [(-5, 5)] * 2).region(variance=0.5, dof=10, level=0.9)
    assert region.delta == pytest.approx(0.5 * 2 * stats.f.ppf(0.9, 2, 10))


def test_binh_korn_front():
    def f(x):
        return np.c_[4 * (x**2).sum(1), ((x - 5) ** 2).sum(1)]

    def g(x):
        return np.c_[(x[:, 0] - 5) ** 2 + x[:, 1] ** 2 - 25, 7.7 - (x[:, 0] - 8) ** 2 - (x[:, 1] + 3) ** 2]

    found = so.optimize(f, [(0, 5), (0, 3)], constraints=g)
    assert found.x.shape == (200, 2) and (f(found.x) == found.f).all() and (g(found.x) <= 0).all()
    assert moocore.hypervolume(found.f, ref=[140, 50]) > 0.997 * 5285.3


def test_an_equality():
    found = so.optimize(lambda x: x.sum(1), [(-2, 2)] * 3, equalities=lambda x: (x**2).sum(1) - 1)
    assert found.f[0, 0] == pytest.approx(-np.sqrt(3), abs=2e-3)


def test_mixed_variables_match_brute_force():
    prices = np.array([3.0, -1, 4, -2, 5])

    def f(x):
        return (x[:, 0] - 0.3 * x[:, 1]) ** 2 + np.cos(x[:, 1]) + prices[x[:, 2].astype(int)]

    grid = np.array(list(itertools.product(np.linspace(0, 1, 101), range(1, 13), range(5))))
    found = so.optimize(f, [(0, 1), (1, 12), (0, 4)], integer=[1], categorical=[2])
    assert found.x[0] == pytest.approx(grid[f(grid).argmin()], abs=1e-4)
    assert (found.history.x[:, 1:] % 1 == 0).all()


@given(st.integers(1, 700), st.integers(1, 3), st.integers(1, 4), st.integers(0, 9))
def test_the_history_is_every_evaluation_within_bounds_and_budget(evaluations, objectives, d, seed):
    seen = []

    def f(x):
        seen.append(x)
        return np.cos(x.sum(1)[:, None] * np.arange(1, objectives + 1))

    found = so.optimize(f, [(-1, 2)] * d + [(7, 7)], evaluations=evaluations, seed=seed)
    assert (found.history.x == np.vstack(seen)).all() and found.evaluations <= evaluations
    assert (found.history.x >= [-1] * d + [7]).all() and (found.history.x <= [2] * d + [7]).all()
    assert found.f.min(axis=0) == pytest.approx(found.history.f.min(axis=0))


@pytest.mark.parametrize("columns", [[0], [0, 1]])
def test_a_finite_strip_is_found_and_no_finite_value_stops_cleanly(columns):
    found = so.optimize(lambda x: np.where(x[:, :1] > 0.97, x[:, columns], np.nan), SQUARE)
    assert found.f[:, 0].min() == pytest.approx(0.97, abs=1e-3)
    nothing = so.optimize(lambda x: x[:, columns] * np.nan, SQUARE)
    assert nothing.x.shape == (0, 2) and not nothing.feasible


def test_nothing_feasible_reports_the_least_violation():
    found = so.optimize(lambda x: x[:, 0], SQUARE, constraints=lambda x: 3 - x.sum(1))
    assert not found.feasible and found.least_violation == pytest.approx(1)


def test_a_very_thin_ring_ends_within_its_budget():
    def ring(x):
        return np.abs(np.hypot(*(x - 0.5).T) - 0.3) - 5e-10

    found = so.optimize(lambda x: x[:, 0], SQUARE, constraints=ring)
    assert found.evaluations <= 10_000 and (ring(found.x) <= 0).all() and found.least_violation < 1e-6


def test_the_seed_decides():
    a, b, c = (
        so.optimize(himmelblau, SQUARE, evaluations=500, seed=seed).history.x[:100] for seed in (1, 1, 2)
    )
    assert (a == b).all() and (a != c).any()


@pytest.mark.parametrize(
    ("f", "settings", "message"),
    [
        (lambda x: x.T, {}, "result of f"),
        (lambda x: 1.0, {}, "result of f"),
        (himmelblau, {"method": "pso"}, "cspso"),
        (himmelblau, {"evaluations": 0}, "evaluations"),
        (himmelblau, {"integer": [2]}, "integer"),
    ],
)
def test_bad_input(f, settings, message):
    with pytest.raises(so.InputError, match=message):
        so.optimize(f, SQUARE, **settings)


@pytest.mark.parametrize("method", ["ide", "icde", "slsqp"])
def test_the_other_methods_solve_g6_within_their_budget(method):
    def g(x):
        return np.column_stack(
            [100 - (x[:, 0] - 5) ** 2 - (x[:, 1] - 5) ** 2, (x[:, 0] - 6) ** 2 + (x[:, 1] - 5) ** 2 - 82.81]
        )

    found = so.optimize(
        lambda x: (x[:, 0] - 10) ** 3 + (x[:, 1] - 20) ** 3,
        [(13, 100), (0, 100)],
        constraints=g,
        method=method,
        evaluations=20_000,
    )
    assert found.f[0, 0] == pytest.approx(-6961.81388, rel=1e-4) and (g(found.x) <= 0).all()
    assert found.evaluations <= 20_000
    with pytest.raises(so.InputError, match="one objective"):
        so.optimize(lambda x: x, [(0, 1)] * 2, method=method)


@pytest.mark.parametrize("method", ["ide", "icde"])
def test_differential_evolution_takes_whole_numbers_and_failures(method):
    def f(x):
        return np.where(x[:, 1] < 0, np.nan, np.square(x - [2.4, 0.5]).sum(axis=1))

    found = so.optimize(f, [(-5, 5)] * 2, integer=[0], method=method, evaluations=3_000)
    assert found.x[0] == pytest.approx([2, 0.5], abs=1e-3)
