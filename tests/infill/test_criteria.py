"""Each criterion against Monte Carlo or brute force, on a Gaussian belief about a few points."""

import moocore
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import sciml_opt as so
from sciml_opt.infill import entropy, several, single

N, DRAWS = 9, 200_000
Z = stats.norm.ppf((np.arange(DRAWS) + 0.5) / DRAWS)


def belief(m, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    t, std = np.linspace(0, 1, N), rng.uniform(0.2, 0.7, (N, m))
    joint = np.exp(-np.abs(t[:, None] - t) / 0.3) * std.T[:, None] * std.T[..., None]
    mean, sampled = rng.uniform(0, 1.5, (N, m)), np.arange(N) % 2 == 0
    return so.Candidates(
        {},
        mean,
        std,
        np.full((N, m), noise),
        sampled,
        t >= 0,
        lambda rows: joint[:, rows],
        np.ones(m),
        10,
        rng,
    )


def test_improvements():
    c = belief(1)
    m, s, tau = c.mean[:, 0], c.std[:, 0], 0.3

    def improvement(target, centre, spread):
        return np.maximum(target - centre[:, None] - spread[:, None] * Z, 0).mean(axis=1)

    assert np.exp(single.expected_improvement(c)) == pytest.approx(improvement(m[::2].min(), m, s), abs=1e-5)
    huang = improvement(m[::2][np.argmin((m + s)[::2])], m, s) * (1 - tau / np.hypot(s, tau))
    assert np.exp(single.augmented_improvement(c)) == pytest.approx(huang, abs=1e-5)
    # One observation, by Bayes' rule: where the new 90% quantile lands.
    weight, beta = s**2 / (s**2 + tau**2), stats.norm.ppf(0.9)
    after = improvement(
        (m + beta * s)[::2].min(), m + beta * s * np.sqrt(1 - weight), weight * np.hypot(s, tau)
    )
    assert np.exp(single.quantile_improvement(c)) == pytest.approx(after, abs=1e-5)
    assert -single.lower_bound(c) == pytest.approx(stats.norm(m, s).ppf(stats.norm.cdf(-2)))
    assert np.exp(single.mean_squared_error(c)) == pytest.approx(s**2)


@pytest.mark.parametrize("approximate", [True, False])
def test_knowledge_gradients(approximate):
    c = belief(1)
    joint, m = c.covariance(np.arange(N))[0], c.mean[:, 0]
    found = np.exp((single.approximate_knowledge if approximate else single.correlated_knowledge)(c))
    for i in range(N):
        rows = c.sampled | (np.arange(N) == i) | (not approximate)
        after = m[rows, None] + joint[rows, i, None] / np.sqrt(joint[i, i] + 0.09) * Z
        assert found[i] == pytest.approx(m[rows].min() - after.min(axis=0).mean(), abs=2e-5)


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(-3, 3)), min_size=1, max_size=7))
def test_the_envelope_copes_with_ties(lines):
    a, b = np.array(lines, dtype=float).T
    truth = (a[:, None] + b[:, None] * Z).max(axis=0).mean() - a.max()
    assert np.exp(single.log_envelope_gain(a[None], b[None])[0]) == pytest.approx(truth, abs=1e-4)


def gain(point, c):
    return moocore.hypervolume(np.vstack([c.front, point]), ref=c.reference) - moocore.hypervolume(
        c.front, ref=c.reference
    )


@pytest.mark.parametrize("m", [2, 3, 4])
def test_expected_hypervolume(m):
    c, normals = belief(m, noise=0), stats.qmc.MultivariateNormalQMC(np.zeros(m), rng=0).random(2_048)
    truth = [np.mean([gain(point, c) for point in c.mean[i] + c.std[i] * normals]) for i in range(4)]
    assert np.exp(several.expected_hypervolume(c))[:4] == pytest.approx(truth, rel=0.03, abs=2e-4)


def test_sms_ego_is_the_gain_of_a_hopeful_point_or_a_penalty():
    c = belief(2, seed=3)
    hoped, scores = c.mean + stats.norm.ppf(0.5**1.5) * c.std, several.s_metric(c)
    assert (scores > 0).any() and (scores < 0).any()
    for point, score in zip(hoped, scores, strict=True):
        beaten = (c.front <= point + np.ptp(c.front, axis=0) / (len(c.front) + 7.5)).all(axis=1)
        penalty = max((np.prod(1 + np.maximum(point - p, 0)) - 1 for p in c.front[beaten]), default=0)
        assert score == pytest.approx(-penalty or gain(point, c))


def test_epsilon_pal_discards_only_what_is_surely_dominated():
    mean, std = (
        np.array([[0, 1], [1, 0], [9, 9], [1.1, 1.1]]),
        np.array([[0.01], [0.02], [1], [0.5]]) * [1, 1],
    )
    c = so.Candidates({}, mean, std, 0 * std, np.arange(4) < 2, np.ones(4, bool), None, np.ones(2), 9, None)
    assert np.argsort(-several.active_learning(c)).tolist() == [3, 1, 0, 2]


def test_pesmo_s_conditioning_is_close_to_rejection_sampling():
    c = belief(2, seed=1)
    joint, rows = c.covariance(np.arange(N)), np.array([1, 5, 0, 4, 8])
    found = entropy.conditioned_variance(c.mean.T, c.std.T**2, joint[:, rows], rows, 2)
    f = np.stack([c.rng.multivariate_normal(c.mean[:, j], joint[j], DRAWS) for j in range(2)], axis=2)
    for x in (2, 3, 6, 7):
        kept = np.all([~(f[:, k] < f[:, i]).all(axis=1) for i in rows[:2] for k in (*rows, x)], axis=0)
        assert found[:, x] == pytest.approx(f[kept, x].var(axis=0), rel=0.12)
    assert np.isfinite(entropy.predictive_entropy(c)).all()
