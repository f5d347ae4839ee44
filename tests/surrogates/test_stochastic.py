import numpy as np
import pytest

import sciml_opt as so

GRID = np.linspace(0.05, 0.95, 19)


def sample(points, replicates, even=False):
    x = np.repeat(np.linspace(0, 1, points), replicates)
    noise = 0.2 + 0 * x if even else 0.03 + 0.4 * x
    return x, np.sin(6 * x) + noise * np.random.default_rng(1).standard_normal(len(x)), noise


@pytest.mark.parametrize(("points", "replicates"), [(15, 30), (300, 1)])
def test_uneven_noise_is_learned_from_replicates_or_residuals(points, replicates, tmp_path):
    model = so.fit(*sample(points, replicates)[:2], "stochastic")
    assert np.abs(np.log(model.noise(GRID) / (0.03 + 0.4 * GRID))).max() < 0.4
    mean, std = model.predict(GRID, return_std=True)
    assert np.abs((mean - np.sin(6 * GRID)) / std).max() < 3.5 and std[-1] > 2 * std[0]
    assert len(model.models[0].inputs) == points and 0.9 < model.held_out().coverage < 0.99
    model.save(tmp_path / "m")
    assert so.load(tmp_path / "m").noise(GRID) == pytest.approx(model.noise(GRID))


def test_even_noise_gets_one_nugget():
    noise = so.fit(*sample(40, 5, even=True)[:2], "stochastic").noise(GRID)
    assert np.ptp(noise) == 0 and noise[0] == pytest.approx(0.2, rel=0.15)


def test_reported_variances_give_ankenman_s_predictor():
    x, y, noise = sample(12, 1)
    model = so.fit(x, y, so.StochasticKriging(kernel="gaussian"), noise=noise**2)
    own = model.models[0]

    def k(a, b):
        return (
            own.variance
            * own.data.span**2
            * np.exp(-(((a[:, None] - b) / np.exp(own.values["kernel"])) ** 2) / 2)
        )

    inverse, cross = np.linalg.inv(k(x, x) + np.diag(noise**2)), k(GRID, x)
    level = (inverse @ y).sum() / inverse.sum()
    variance = (
        k(x, x)[0, 0] - (cross @ inverse * cross).sum(1) + (1 - (cross @ inverse).sum(1)) ** 2 / inverse.sum()
    )
    mean, std = model.predict(GRID, return_std=True)
    assert mean == pytest.approx(level + cross @ inverse @ (y - level)) and std**2 == pytest.approx(variance)
    assert model.noise(GRID) == pytest.approx(0.03 + 0.4 * GRID, rel=0.2)


@pytest.mark.parametrize("even", [True, False])
def test_reinterpolation_keeps_the_mean_and_has_no_doubt_at_the_rows(even):
    x, y, _ = sample(12, 8, even)
    model = so.fit(x, y, so.StochasticKriging(kernel="matern"))
    again = model.reinterpolated()
    assert again.predict(GRID) == pytest.approx(model.predict(GRID), abs=1e-7)
    assert again.predict(x, return_std=True)[1].max() < 1e-5 < again.predict(GRID, return_std=True)[1].max()
