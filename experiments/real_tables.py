"""`auto` beside scikit-learn on real tables, over ten splits. It resumes.

python experiments/real_tables.py FILE ... [--splits 10]

The last column is the output. A column named Y1 is a second output, and is left out. Each split holds out a fifth
of the distinct inputs. The peers are at their defaults; the GP has a Matern kernel with a lengthscale for each
input and a noise term, on standardised columns.
"""

import argparse
import warnings

import numpy as np
from harness import Ledger, one_thread, table, timed
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sciml_opt as so
from sciml_opt.surrogates.folds import folds
from sciml_opt.tables.table import Table


def split(path, seed=0):
    rows = Table.read(path, headless=True)
    data = np.column_stack([rows.numbers(name) for name in rows.names if name != "Y1"])
    data = np.random.default_rng(seed).permutation(data)
    held = folds(data[:, :-1], 5, seed) == 0
    return rows.source, data[~held, :-1], data[~held, -1], data[held, :-1], data[held, -1]


def estimators(dims):
    kernel = kernels.ConstantKernel() * kernels.Matern(np.ones(dims), nu=2.5) + kernels.WhiteKernel(0.1)
    return {
        "auto": so.SurrogateRegressor(),
        "extra trees": ExtraTreesRegressor(random_state=0),
        "boosting": GradientBoostingRegressor(random_state=0),
        "histogram boosting": HistGradientBoostingRegressor(random_state=0),
        "GP": make_pipeline(StandardScaler(), GaussianProcessRegressor(kernel, normalize_y=True)),
    }


def measure(path, seed, name):
    _, x, y, test, truth = split(path, seed)
    model, seconds = timed(estimators(x.shape[1])[name].fit, x, y)
    mean, std = model.predict(test, return_std=True) if name == "auto" else (model.predict(test), 0)
    return [np.sqrt(np.mean((mean - truth) ** 2)), seconds, np.mean(np.abs(mean - truth) <= 1.96 * std)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--splits", type=int, default=10)
    args, ledger, rows = parser.parse_args(), Ledger("real-tables"), []
    warnings.simplefilter("ignore")
    one_thread()
    for path in args.tables:
        keys = [[(path, seed, name) for seed in range(args.splits)] for name in estimators(1)]
        found = np.mean([[ledger.get(key, measure, *key) for key in own] for own in keys], axis=1)
        rows.append(
            [
                split(path)[0],
                *(f"{error:.3g} ({seconds:.0f} s)" for error, seconds, _ in found),
                f"{found[0, 2]:.1%}",
            ]
        )
    table(["RMSE", *estimators(1), "auto's 95% band holds"], rows)
