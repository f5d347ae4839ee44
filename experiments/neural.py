"""Tuned networks, tuned Kriging and long tables.

python experiments/neural.py tuner [--device cuda]    beside stock KerasTuner, on smooth functions
python experiments/neural.py noisy --tables FILE ...  the same on real tables, whose last column is the output
python experiments/neural.py kriging [--tables ...]   tune="hyperband" beside the untuned fit
python experiments/neural.py long                     100,000 rows by 20 inputs

KerasTuner runs Keras on torch with the same space and the same schedule (max_epochs 27), and its best trial is
scored as it returns it. `search` is our Hyperband alone. Imports are not timed.
"""

import argparse
import contextlib
import io
import os
import resource
import tempfile
import time
import warnings
from multiprocessing import get_context

import numpy as np
import torch
from kriging_fit import FUNCTIONS
from moments import FUNCTIONS as APPENDIX
from real_tables import split

import sciml_opt as so
from sciml_opt.surrogates.folds import folds
from sciml_opt.surrogates.neural.recipe import SPACE
from sciml_opt.surrogates.neural.search import Search
from sciml_opt.tuning.hyperband import Hyperband


def keras_tuner(x, y, test, device, epochs=27):
    os.environ |= {"KERAS_BACKEND": "torch", "KERAS_TORCH_DEVICE": device}
    import keras
    import keras_tuner

    class Networks(keras_tuner.HyperModel):
        def build(self, hp):
            depth, width, name = (hp.Choice(key, SPACE[key]) for key in ("depth", "width", "activation"))
            hp.Choice("batch_size", SPACE["batch_size"])
            rate, decay = (
                hp.Float(k, SPACE[k].lower, SPACE[k].upper, sampling="log")
                for k in ("learning_rate", "weight_decay")
            )
            hidden = [
                keras.layers.Dense(width, keras.ops.sin if name == "sin" else name) for _ in range(depth)
            ]
            model = keras.Sequential([keras.Input(x.shape[1:]), *hidden, keras.layers.Dense(1)])
            model.compile(keras.optimizers.AdamW(rate, decay), "mse")
            return model

        def fit(self, hp, model, *data, **settings):
            return model.fit(*data, batch_size=hp.get("batch_size"), **settings)

    centre, size = x.mean(axis=0), x.std(axis=0)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        start = time.perf_counter()
        tuner = keras_tuner.Hyperband(Networks(), "val_loss", epochs, seed=1, directory=folder)
        tuner.search((x - centre) / size, (y - y.mean()) / y.std(), validation_split=0.25, verbose=0)
        seconds = time.perf_counter() - start
        return y.mean() + y.std() * tuner.get_best_models()[0].predict((test - centre) / size, verbose=0)[
            :, 0
        ], seconds


def beside_the_tuner(cases, device):
    print(
        "| data | KerasTuner: s, MSE / variance | search: s, speed-up | fit: s, MSE / variance | 95% band holds |"
    )
    print("|---" * 5 + "|")
    so.fit(np.eye(3), np.arange(3), so.Neural(max_epochs=1, effort=0), device=device)
    for name, x, y, test, truth in cases:
        theirs, their_seconds = keras_tuner(x, y, test, device)
        data, start = np.column_stack([x, y]), time.perf_counter()
        data = torch.tensor((data - data.mean(axis=0)) / data.std(axis=0), device=device)
        Search(data, folds(x, 4, 0) == 0, 0).tune(Hyperband(SPACE, 27))
        searched, start = time.perf_counter() - start, time.perf_counter()
        mean, std = so.fit(x, y, "neural", device=device, progress=False).predict(test, return_std=True)
        errors = [np.mean((found - truth) ** 2) / truth.var() for found in (theirs, mean)]
        print(
            f"| {name} | {their_seconds:.0f}, {errors[0]:.1e} | {searched:.1f}, {their_seconds / searched:.0f}x "
            f"| {time.perf_counter() - start:.0f}, {errors[1]:.1e} | {np.mean(np.abs(mean - truth) < 1.96 * std):.1%} |",
            flush=True,
        )


def smooth():
    for function in (f for f in FUNCTIONS if f.__name__ in ("piston", "borehole", "friedman")):
        x, test = np.random.default_rng(0).random((2, 2_000, FUNCTIONS[function]))
        yield function.__name__, x, function(x), test, function(test)


def tuned_kriging(tables):
    def appendix(function, seed):
        dims, _, box, sizes, _ = APPENDIX[function]
        x, test = (so.latin_hypercube(n, [box] * dims, seed=seed) for n in (sum(sizes) // 2, 500))
        return function.__name__, x, function(x.T), test, function(test.T)

    print("| data | kriging: tuned over untuned RMSE, median and worst | pck |\n|---|---|---|")
    groups = [[appendix(f, seed) for seed in range(5)] for f in APPENDIX] + [
        [split(t, s) for s in range(2)] for t in tables
    ]
    for group in groups:
        cells = []
        for name in ("kriging", "pck"):
            errors = np.array(
                [
                    [
                        np.std(so.fit(x, y, name, tune=tune, progress=False).predict(test) - truth)
                        + 1e-9 * truth.std()
                        for tune in ("hyperband", None)
                    ]
                    for _, x, y, test, truth in group
                ]
            )
            cells.append(
                f"{np.median(errors[:, 0] / errors[:, 1]):.2f}, {np.max(errors[:, 0] / errors[:, 1]):.2f}"
            )
        print(f"| {group[0][0]} |", " | ".join(cells), "|", flush=True)


def long_table(name):
    rng = np.random.default_rng(0)
    x = rng.random((105_000, 20))
    truth = np.sin(3 * x[:, :10] * x[:, 10:]) @ np.linspace(1, 0.1, 10)
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model = so.fit(x[5_000:], truth[5_000:] + 0.05 * rng.standard_normal(100_000), name, progress=True)
    seconds, error = (
        time.perf_counter() - start,
        np.std(model.predict(x[:5_000]) - truth[:5_000]) / truth.std(),
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return f"| {name} | {seconds:.0f} | {peak:.1f} | {error:.3f} | {model.models[0]} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["tuner", "noisy", "kriging", "long"])
    parser.add_argument("--tables", nargs="+", default=[])
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.what == "kriging":
        tuned_kriging(args.tables)
    elif args.what == "long":
        print("| surrogate | seconds | peak GB | RMSE / spread | model |\n" + "|---" * 5 + "|")
        with get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            for row in pool.imap(long_table, ["neural", "kriging"]):
                print(row, flush=True)
    else:
        beside_the_tuner(smooth() if args.what == "tuner" else map(split, args.tables), args.device)


if __name__ == "__main__":
    main()
