"""Analytical moments on the five functions of Song et al.'s Appendix D.

python experiments/moments.py [--seeds 10]

The first table is the median relative error of the mean and of the standard deviation against the true
function's. The second sets the moments of 100 designs against 100,000-point Monte Carlo on the same surrogate,
and against a tensor Gauss rule on it; the last input is the design.
"""

import argparse
import time

import numpy as np
from robust_problems import moments, through, uniform
from scipy import stats

import sciml_opt as so


def ishigami(x):
    return np.sin(x[0]) * (1 + 0.1 * x[2] ** 4) + 7 * np.sin(x[1]) ** 2


def rosenbrock(x):
    return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2


def sobol_g(x):
    return np.prod([(np.abs(4 * v - 2) + c) / (1 + c) for v, c in zip(x, (1, 2, 5, 10), strict=True)], axis=0)


def g4(x):
    return 2 / 3 * np.exp(x[0] ** 2 + x[1] ** 2) + x[3] * np.cos(x[2]) + x[2]


def g5(x):
    return x[0] + 5 * np.sin(x[0]) + 0.1 * x[0] * x[1] ** 2


# Inputs, their distribution, the training range, the fewest and most rows, and the true moments.
FUNCTIONS = {
    ishigami: (3, stats.uniform(1, 1), (-np.pi, np.pi), (32, 128), (7.96512247, 0.68575455)),
    rosenbrock: (2, stats.uniform(-2, 4), (-2, 2), (16, 64), (455.666667, 606.560242)),
    sobol_g: (4, stats.uniform(), (0, 1), (32, 256), (1, 0.37011180)),
    g4: (4, stats.norm(0.1, 0.1), (-1, 1), (32, 128), (0.89330200, 0.14218724)),
    g5: (2, stats.norm(1, 1), (-10, 10), (16, 64), (3.75188976, 3.49061162)),
}


def fitted(function, rows, recipe, seed=0, **settings):
    dims, _, box, _, _ = FUNCTIONS[function]
    x = so.latin_hypercube(rows, [box] * dims, seed=seed)
    return so.fit(x, function(x.T), recipe, **settings)


def speed(function, recipe):
    dims, dist, _, (_, rows), _ = FUNCTIONS[function]
    model, designs = fitted(function, rows, recipe), dist.ppf(np.linspace(0.05, 0.95, 100))
    times = []
    for _ in range(5):
        start = time.perf_counter()
        found = np.array(so.moments(model, [*[dist] * (dims - 1), designs]))
        times.append(time.perf_counter() - start)
    x, start = dist.rvs((100_000, dims), random_state=0), time.perf_counter()
    for x[:, -1] in designs[::10]:
        model.predict(x).std()
    sampled = 10 * (time.perf_counter() - start)

    def predicted(*grid):
        return model.predict(
            np.column_stack([*map(np.ravel, grid), np.full(grid[0].size, designs[30])])
        ).reshape(grid[0].shape)

    rule = uniform(*dist.support(), 60) if dist.dist.name == "uniform" else through(dist, 40)
    error = np.abs(found[:, 30] / moments(predicted, *[rule] * (dims - 1)) - 1).max()
    return f"{1e3 * np.median(times):.1f} ms, {sampled / np.median(times):.0f}x, {error:.0e}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = range(parser.parse_args().seeds)
    print("| function | rows | pck | kriging |\n" + "|---" * 4 + "|")
    for function, (dims, dist, _, sizes, truth) in FUNCTIONS.items():
        for rows in sizes:
            found = [
                [so.moments(fitted(function, rows, r, s), [dist] * dims) for s in seeds]
                for r in ("pck", "kriging")
            ]
            cells = [f"{a:.0e}, {b:.0e}" for a, b in np.median(np.abs(np.divide(found, truth) - 1), axis=1)]
            print(f"| {function.__name__} | {rows} |", " | ".join(cells), "|", flush=True)
    print("\n| function | pck: time, speed-up, error | kriging |\n" + "|---" * 3 + "|")
    for function in FUNCTIONS:
        print(
            f"| {function.__name__} | {speed(function, 'pck')} | {speed(function, 'kriging')} |", flush=True
        )


if __name__ == "__main__":
    main()
