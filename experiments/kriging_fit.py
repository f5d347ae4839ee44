"""Kriging fit time and accuracy beside scikit-learn, egobox, SMT, OpenTURNS and BoTorch, on one thread.

python experiments/kriging_fit.py [--seeds 10] [--rows 100 400] [--libraries ...]

Error is test RMSE over the output's standard deviation; both columns are medians over the seeds. A peer
"comes close" if its error is within 1.5 times the best peer's.
"""

import argparse
import time
import warnings

import numpy as np
from harness import one_thread

import sciml_opt as so


def scaled(u, bounds):
    lower, upper = np.array(bounds, dtype=float).T
    return (lower + u * (upper - lower)).T


def borehole(u):
    box = [(0.05, 0.15), (100, 5e4), (63070, 115600), (990, 1110), (63.1, 116), (700, 820), (1120, 1680)]
    rw, r, tu, hu, tl, hl, length, kw = scaled(u, [*box, (9855, 12045)])
    log = np.log(r / rw)
    return 2 * np.pi * tu * (hu - hl) / (log * (1 + 2 * length * tu / (log * rw**2 * kw) + tu / tl))


def ishigami(u):
    a, b, c = scaled(u, [(-np.pi, np.pi)] * 3)
    return np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a)


def otl_circuit(u):
    rb1, rb2, rf, rc1, rc2, beta = scaled(
        u, [(50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300)]
    )
    gain = beta * (rc2 + 9)
    return ((12 * rb2 / (rb1 + rb2) + 0.74) * gain + 11.35 * rf + 0.74 * rf * gain / rc1) / (gain + rf)


def piston(u):
    box = [(30, 60), (0.005, 0.02), (0.002, 0.01), (1000, 5000), (9e4, 1.1e5), (290, 296), (340, 360)]
    m, s, v0, k, p0, ta, t0 = scaled(u, box)
    a = p0 * s + 19.62 * m - k * v0 / s
    v = s / (2 * k) * (np.sqrt(a**2 + 4 * k * p0 * v0 * ta / t0) - a)
    return 2 * np.pi * np.sqrt(m / (k + s**2 * p0 * v0 * ta / (t0 * v**2)))


def friedman(u):
    return 10 * np.sin(np.pi * u[:, 0] * u[:, 1]) + 20 * (u[:, 2] - 0.5) ** 2 + 10 * u[:, 3] + 5 * u[:, 4]


def sobol_g(u):
    c = np.array([1, 2, 5, 10])
    return np.prod((np.abs(4 * u - 2) + c) / (1 + c), axis=1)


def robot_arm(u):
    angles = np.cumsum(2 * np.pi * u[:, :3], axis=1)
    return np.abs(np.sum(u[:, 3:] * np.exp(1j * angles), axis=1))


def corner_peak(u):
    return (1 + u @ np.array([1.5, 1.0, 0.6, 0.3])) ** -5.0


FUNCTIONS = {
    borehole: 8,
    ishigami: 3,
    otl_circuit: 6,
    piston: 7,
    friedman: 5,
    sobol_g: 4,
    robot_arm: 6,
    corner_peak: 4,
}


def kriging(x, y):
    return so.fit(x, y, "kriging", device="cpu").predict


def auto(x, y):
    return so.fit(x, y, "auto", device="cpu").predict


def sklearn(x, y):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    kernel = kernels.ConstantKernel() * kernels.RBF(np.ones(x.shape[1]))
    return GaussianProcessRegressor(kernel, normalize_y=True).fit(x, y).predict


def egobox(x, y):
    import egobox as egx

    return egx.Gpx.builder(seed=0).fit(x, y).predict


def smt(x, y):
    from smt.surrogate_models import KRG

    model = KRG(print_global=False)
    model.set_training_values(x, y)
    model.train()
    return model.predict_values


def openturns(x, y):
    import openturns as ot

    kernel, trend = ot.SquaredExponential([1.0] * x.shape[1]), ot.ConstantBasisFactory(x.shape[1]).build()
    fitter = ot.GaussianProcessFitter(x, ((y - y.mean()) / y.std())[:, None], kernel, trend)
    fitter.run()
    regression = ot.GaussianProcessRegression(fitter.getResult())
    regression.run()
    model = regression.getResult().getMetaModel()
    return lambda points: y.mean() + y.std() * np.array(model(points))


def botorch(x, y):
    import torch
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from gpytorch.mlls import ExactMarginalLogLikelihood

    model = SingleTaskGP(torch.tensor(x), torch.tensor(y)[:, None])
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return lambda points: model.posterior(torch.tensor(points)).mean.detach().numpy()


OURS, PEERS = (kriging, auto), (sklearn, egobox, smt, openturns, botorch)


def measure(library, function, rows, seeds):
    dims, runs = FUNCTIONS[function], []
    test = np.random.default_rng(99).random((2000, dims))
    for seed in seeds:
        x = so.latin_hypercube(rows, [(0, 1)] * dims, seed=seed)
        y, start = function(x), time.perf_counter()
        predict = library(x, y)
        seconds = time.perf_counter() - start
        error = np.sqrt(np.mean((np.ravel(predict(test)) - function(test)) ** 2)) / function(test).std()
        runs.append((seconds, error))
        if sum(run[0] for run in runs) > 12:  # a slow peer is scored on fewer seeds
            break
    return np.median(runs, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 400])
    parser.add_argument("--libraries", nargs="+", default=[f.__name__ for f in OURS + PEERS])
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    libraries = [f for f in OURS + PEERS if f.__name__ in args.libraries]
    for library in libraries:  # imports and first-call costs are not timed
        measure(library, ishigami, 12, [0])
    one_thread()

    print("| function, rows |", " | ".join(f.__name__ for f in libraries), "| error / best | speed-up |")
    print("|---" * (len(libraries) + 3) + "|")
    for rows in args.rows:
        for function in FUNCTIONS:
            found = {f: measure(f, function, rows, range(args.seeds)) for f in libraries}
            cells = [f"{seconds:.3g} s, {error:.1e}" for seconds, error in found.values()]
            if peers := [found[f] for f in PEERS if f in found]:
                best = min(error for _, error in peers)
                fastest = min(seconds for seconds, error in peers if error <= 1.5 * best)
                cells += [f"{found[kriging][1] / best:.2f}", f"{fastest / found[kriging][0]:.1f}x"]
            print(f"| {function.__name__}, {rows} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
