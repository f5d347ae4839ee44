import numpy as np
import pytest
from scipy import stats

import sciml_opt as so


def test_a_sparse_polynomial_is_recovered_from_fewer_rows_than_candidates():
    x = so.latin_hypercube(60, [(-2, 2)] * 6)
    model = so.fit(x, 100 * (x[:, 1] - x[:, 0] ** 2) ** 2 + (1 - x[:, 0]) ** 2, "pce")
    assert so.moments(model, [stats.uniform(-2, 4)] * 6) == pytest.approx((455.666667, 606.560242), rel=1e-8)


def test_a_mild_product_is_never_taken_for_a_constant():
    test = np.random.default_rng(99).uniform(0.9, 1.1, (500, 3))
    truth = test[:, 0] * test[:, 1] ** 2 / test[:, 2]
    for seed in range(50):
        x = np.random.default_rng(seed).uniform(0.9, 1.1, (40, 3))
        predicted = so.fit(x, x[:, 0] * x[:, 1] ** 2 / x[:, 2], "pce").predict(test)
        assert np.mean((predicted - truth) ** 2) < 0.01 * truth.var()


@pytest.mark.parametrize("mode", ["optimal", "sequential"])
def test_pck_interpolates_and_beats_kriging_on_ishigami(mode):
    def ishigami(x):
        return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2

    x, test = (so.latin_hypercube(n, [(-np.pi, np.pi)] * 3) for n in (120, 400))
    pck, plain = so.fit(x, ishigami(x), so.PCKriging(mode=mode)), so.fit(x, ishigami(x), "kriging")
    errors = [np.abs(model.predict(test) - ishigami(test)).mean() for model in (pck, plain)]
    assert errors[0] < errors[1] / 3 and np.abs(pck.predict(x) - ishigami(x)).max() < 1e-2
