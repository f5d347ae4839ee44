import numpy as np
import pytest
from scipy import integrate, stats

from sciml_opt.infill.belief import _LEVELS, Outlook
from sciml_opt.infill.failures import SAFE, WORTH_TRYING, FailureMap
from sciml_opt.infill.improvement import Improvement, log_h


@pytest.mark.parametrize("z", [-300.0, -30, -5, -1.01, -0.99, 0, 3])
def test_log_h_matches_quadrature(z):
    shifted = integrate.quad(lambda t: t * np.exp(z * t - t**2 / 2), 0, 40 / max(-z, 1))[0]
    assert log_h(np.array(z)) == pytest.approx(np.log(shifted) + stats.norm.logpdf(z), rel=1e-7)


def test_one_objective_gives_expected_improvement_times_the_chance_of_feasibility():
    mean, std = (
        np.array([[1.0, -0.1], [0.4, 0.2], [2.0, 0.0]]),
        np.array([[0.5, 0.2], [0.1, 0.3], [0.6, 1.0]]),
    )
    steps = _LEVELS[:, None, None] * std
    score = Improvement(np.array([[0.7]]), np.array([10.0]))(Outlook(mean, np.ones(3), 1, steps, steps))
    draws = np.random.default_rng(0).normal(mean, std, (1_000_000, 3, 2))
    sampled = (np.maximum(0.7 - draws[..., 0], 0) * (draws[..., 1] <= 0)).mean(axis=0)
    assert 10 * np.exp(score) == pytest.approx(sampled, rel=0.03)


def test_a_skewed_term_is_located_on_its_own_distribution():
    falls, rises = (np.abs(np.exp(sign * _LEVELS) - 1)[:, None, None] for sign in (-1, 1))
    look = Outlook(np.ones((1, 1)), np.ones(1), 1, falls, rises)
    assert look.locate(np.array([[np.exp(-3.5) - 1]]))[0] == pytest.approx(-3.5)
    assert look.locate(np.array([[-2.0]]))[0] < -7  # a lognormal never gets there


def test_the_failure_map_learns_a_boundary_and_a_lone_failure():
    u, new = np.random.default_rng(0).random((2, 80, 3))
    failed = (u[:, 0] > 0.7) | (np.arange(80) == np.linalg.norm(u - 0.3, axis=1).argmin())
    clearance = FailureMap(u[~failed], u[failed]).clearance
    assert (clearance(u[failed] + 1e-3) < WORTH_TRYING).all() and (
        clearance(new[new[:, 0] > 0.8]) < WORTH_TRYING
    ).all()
    assert np.mean(clearance(new[new[:, 0] < 0.55]) >= SAFE) > 0.8
