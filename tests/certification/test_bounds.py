import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sciml_opt.certification.bounds import Claim, error_share
from sciml_opt.certification.certificate import Finding
from sciml_opt.certification.sampling import draw_from_cells


@pytest.mark.parametrize(
    ("size", "coverage", "error", "draws"),
    [
        (10**5, 0.95, 0.01, 90),
        (10**5, 0.99, 0.01, 459),
        (10**5, 0.95, 0.008, 95),
        (200, 0.95, 0.008, 70),
        (1, 0.95, 0.01, 1),
    ],
)
def test_sample_sizes(size, coverage, error, draws):
    assert Claim(size, 0, coverage, error).draws_needed() == draws


def test_all_rounds_together_spend_at_most_the_error_rate():
    assert 0.999 < sum(error_share(k) for k in range(1, 40)) <= 1


@given(
    st.integers(1, 900),
    st.floats(0, 1),
    st.sampled_from([0.8, 0.9, 0.95, 0.99]),
    st.integers(0, 4),
    st.integers(1, 400),
)
def test_no_plan_for_a_small_set_passes_a_false_claim_too_often(size, known, coverage, allowed, most):
    claim = Claim(size, int(known * size), coverage, 0.01)
    plan, false = (
        claim.plan(allowed, most),
        next(m for m in range(size + 1) if size - m < coverage * size - 1e-9),
    )
    assert plan.draws <= most
    if false <= claim.unknown and plan.allowed >= 0:
        assert stats.hypergeom.cdf(plan.allowed, claim.unknown, false, plan.draws) <= 0.01 + 1e-12


@given(st.integers(1, 300), st.integers(0, 8), st.sampled_from([150, 900, 50_000]))
def test_the_verdict_follows_the_bounds(draws, misses, size):
    plan = Claim(size, 0, 0.95, 0.01).largest_plan(draws)
    finding = Finding.judge(plan, np.arange(plan.draws) < misses)
    assert finding.lower <= finding.upper
    assert (finding.verdict == "passed") == (finding.lower >= 0.95)
    assert (finding.verdict == "failed") == (finding.upper < 0.95)


def test_large_sets_get_clopper_pearson_bounds():
    exact = stats.binomtest(93, 100).proportion_ci(0.98)
    assert Claim(10**6, 0, 0.95, 0.01).bounds(100, 7) == pytest.approx((exact.low, exact.high))


def test_an_unfinished_sample_never_passes():
    plan = Claim(10**5, 0, 0.95, 0.01).plan(allowed=2)
    assert Finding.judge(plan, np.zeros(plan.draws - 1, bool)).verdict == "inconclusive"


def test_cells_give_every_member_the_same_weight_even_in_a_lopsided_population():
    rng = np.random.default_rng(0)
    members = np.vstack([rng.normal(0, 1e-3, (19, 2)), rng.random((4, 2)) * 100])
    counts = np.bincount(
        np.concatenate([draw_from_cells(members, 7, rng) for _ in range(6000)]), minlength=23
    )
    assert stats.chisquare(counts).pvalue > 0.01


def test_cells_are_compact_enough_to_catch_a_cluster():
    rng = np.random.default_rng(0)
    members = rng.random((20_000, 2))
    cluster = np.linalg.norm(members - 0.4, axis=1) < 0.13
    assert all(cluster[draw_from_cells(members, 90, rng)].any() for _ in range(300))
