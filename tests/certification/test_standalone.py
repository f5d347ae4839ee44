import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sciml_opt as so

BIG = np.random.default_rng(0).random((20_000, 2))


def plane(x):
    return x[:, 0] + x[:, 1]


@pytest.mark.parametrize("size", [1, 7, 20, 200, 20_000])
def test_a_surrogate_with_no_miss_always_passes(size):
    for seed in range(20):
        assert so.certify(lambda x: plane(x) + 0.049, plane, BIG[:size], seed=seed).verdict == "passed"


@pytest.mark.parametrize("calls", [None, 250])
@pytest.mark.parametrize("size", [20, 200, 2000])
def test_just_over_five_percent_wrong_rarely_passes(size, calls):
    population = np.c_[BIG[:size], np.zeros(size)]
    wrong = size // 20 + 1
    population[:wrong, 2] = np.resize([1, -1], wrong)  # errors that cancel
    looks = [
        so.certify(lambda x: x[:, 2], lambda x: 0 * x[:, 2], population, calls=calls, seed=s)
        for s in range(600)
    ]
    assert sum(look.passed for look in looks) <= stats.binom.ppf(0.999, 600, 0.01)


def test_too_few_calls_are_inconclusive_and_say_how_many_are_needed():
    certificate = so.certify(plane, plane, BIG, coverage=0.99, confidence=0.9, calls=100)
    assert (certificate.verdict, certificate.calls, certificate.calls_needed) == ("inconclusive", 100, 230)
    assert "230" in str(certificate)
    assert so.certify(plane, plane, BIG, calls=0).verdict == "inconclusive"


def test_a_bad_surrogate_fails_and_rb_is_the_sum_of_errors():
    seen = []
    certificate = so.certify(lambda x: plane(x) - x[:, 0], lambda x: seen.append(x) or plane(x), BIG)
    assert certificate.verdict == "failed" and certificate.calls == len(seen[0]) <= 90
    assert certificate.rb == pytest.approx(seen[0][:, 0].sum()) and certificate.mae == pytest.approx(
        seen[0][:, 0].mean()
    )


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_values_that_are_not_finite_are_misses(bad):
    def broken(x):
        return np.where(x[:, 0] > 0.7, bad, plane(x))

    for pair in ((broken, plane), (plane, broken), (broken, broken)):
        assert so.certify(*pair, BIG).verdict == "failed"


def test_each_output_has_its_own_tolerance():
    verdicts = [
        so.certify(lambda x: x + np.array([0, 0.5]), lambda x: x, BIG, t).verdict
        for t in ([0.1, 1], [1, 0.1])
    ]
    assert verdicts == ["passed", "failed"]


def test_any_surrogate_and_a_data_frame():
    frame = pd.DataFrame(BIG, columns=["a", "b"])
    model = so.fit(frame[:12], plane(BIG[:12]))
    assert so.certify(model, lambda rows: rows.a + rows.b, frame).passed


def test_rb_test_is_the_published_one():
    seen = []
    test = so.rb_test(lambda x: plane(x) + 10, lambda x: seen.append(x) or plane(x), BIG)
    assert test.calls == len(np.unique(seen[0], axis=0)) == 664
    assert (test.rb, test.mae) == pytest.approx((-6640, 10)) and test.passed  # the sum is signed
    assert so.rb_test(plane, plane, BIG, confidence=0.95).calls == 385
    assert so.rb_test(plane, plane, BIG[:50]).calls == 50
    assert not so.rb_test(lambda x: plane(x) - 0.001, plane, BIG).passed


@pytest.mark.parametrize(
    "settings", [{"coverage": 95}, {"confidence": 1}, {"tolerance": -1}, {"tolerance": [1, 2]}, {"calls": -1}]
)
def test_bad_input_is_refused_before_any_call(settings):
    with pytest.raises(so.InputError, match=next(iter(settings))):
        so.certify(plane, pytest.fail, BIG, **settings)
