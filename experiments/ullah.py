"""Ullah et al.'s 36 cases: six problems, three noise levels, minimax and composite. It resumes.

python experiments/ullah.py [--sizes 5 10 ... 50] [--quick]

A surrogate is trained on a Latin hypercube of the robust response, with size x D rows, and scored by RMAE on 75 D
others. With R the range of an input and Z the level, minimax takes the worst within +-Z R, and composite takes
mean + sd under normal scatter of Z R / 6. `--quick` runs the two-variable problems at 5% noise, at two sizes.
"""

import argparse
import warnings
from collections import Counter
from functools import cache

import numpy as np
from harness import Ledger, one_thread, table
from robust_problems import branin
from scipy import stats

import sciml_opt as so

SINGLE = ("kriging", "svr", "rbf", "knn", "forest", "polynomial")


def ackley(x):
    return (
        20
        + np.e
        - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2, -1)))
        - np.exp(np.mean(np.cos(2 * np.pi * x), -1))
    )


PROBLEMS = {
    **{f"Ackley {d}D": (ackley, [(-32.768, 32.768)] * d) for d in (2, 5, 10)},
    "Branin 2D": (lambda x: branin(x[..., 0], x[..., 1]), [(-5, 10), (0, 15)]),
    "Sphere 5D": (lambda x: np.sum(x**2, -1), [(-5, 5)] * 5),
    "Rastrigin 10D": (lambda x: np.sum(10 + x**2 - 10 * np.cos(2 * np.pi * x), -1), [(-5.12, 5.12)] * 10),
}


def robust(name, level, kind):
    function, box = PROBLEMS[name]
    reach = level * np.ptp(box, axis=1)
    normals = stats.qmc.MultivariateNormalQMC(np.zeros(len(box)), rng=0).random(512)

    def composite(x):
        values = function(x[:, None] + normals * reach / 6)
        return values.mean(axis=1) + values.std(axis=1)

    def minimax(x):
        """Ascent along one input at a time, from the outermost corner."""
        worst = x + reach * np.where(x < np.mean(box, axis=1), -1, 1)
        for j in [*range(len(box))] * 2:
            tried = np.repeat(worst[:, None], 61, axis=1)
            tried[..., j] = x[:, j, None] + reach[j] * np.linspace(-1, 1, 61)
            worst = tried[np.arange(len(x)), function(tried).argmax(axis=1)]
        return function(worst)

    return minimax if kind == "minimax" else composite


@cache
def sample(name, level, kind, size):
    box = PROBLEMS[name][1]
    x = so.latin_hypercube(size * len(box), box, seed=size)
    return x, robust(name, level, kind)(x)


def measure(name, level, kind, size, surrogate):
    """The relative errors on the test rows, and the true response at the surrogate's optimum."""
    model, (test, truth) = (
        so.fit(*sample(name, level, kind, size), surrogate, progress=False),
        sample(name, level, kind, 75),
    )
    best = so.optimize(model.predict, PROBLEMS[name][1], evaluations=2_000).x
    errors = 100 * np.abs(model.predict(test) / truth - 1)
    return {"errors": errors.round(5).tolist(), "optimum": robust(name, level, kind)(best)[0]}


def true_optimum(name, level, kind):
    response, box = robust(name, level, kind), PROBLEMS[name][1]
    return min(so.optimize(response, box, evaluations=3_000).f.item(), response(np.zeros((1, len(box))))[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=range(5, 51, 5))
    parser.add_argument("--quick", action="store_true")
    args, ledger, rows, close = parser.parse_args(), Ledger("ullah"), [], []
    sizes = (5, 50) if args.quick else args.sizes
    for name in (name for name in PROBLEMS if "2D" in name or not args.quick):
        cases = [
            (name, z, kind)
            for z in (0.05, 0.1, 0.2)[: 1 if args.quick else 3]
            for kind in ("minimax", "composite")
        ]
        for size in sizes:
            runs = [
                [ledger.get((*c, size, s), measure, *c, size, s) for s in (*SINGLE, "auto")] for c in cases
            ]
            rmae = np.array([[np.mean(run["errors"]) for run in own] for own in runs])
            order = rmae[:, :-1].argsort(axis=1)
            tests = [
                stats.mannwhitneyu(own[a]["errors"], own[b]["errors"]).pvalue
                for own, (a, b, *_) in zip(runs, order, strict=True)
            ]
            within = rmae[:, -1] <= 1.05 * rmae[:, :-1].min(axis=1) + 1e-5
            close += within.tolist() * (size == max(sizes))
            best = np.array([ledger.get(case, true_optimum, *case) for case in cases])
            gaps = np.median([[run["optimum"] for run in own] for own in runs] / best[:, None] - 1, axis=0)
            wins = ", ".join(f"{SINGLE[k]} {count}" for k, count in Counter(order[:, 0]).most_common())
            optimum = f"{gaps[-1]:.1%}; {SINGLE[gaps[:-1].argmin()]} {gaps[:-1].min():.1%}"
            rows.append(
                [
                    name,
                    f"{size}D",
                    *(f"{e:.3g}" for e in rmae.mean(axis=0)),
                    wins,
                    sum(p < 0.05 for p in tests),
                    within.sum(),
                    optimum,
                ]
            )
    table(
        [
            "problem",
            "rows",
            *SINGLE,
            "auto",
            "best in",
            "p < 0.05",
            "auto within 5%",
            "optimum's excess: auto; best",
        ],
        rows,
    )
    print(
        f"At {max(sizes)}D rows, auto is within 5% of the best single surrogate in {sum(close)} of {len(close)} cases."
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    one_thread()
    main()
