"""Time and peak memory at and far beyond the usual sizes: python experiments/scale.py [WORD ...]

Each case has its own process and one thread. Seconds are processor time without start-up. Studies have no
certificate, and include their report.
"""

import resource
import sys
import tempfile
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from harness import one_thread, table, timed

import sciml_opt as so


def bowls(x, count):
    """Inputs of falling weight. The k-th output has its minimum, 0, on the diagonal."""
    weights = 0.7 ** np.arange(x.shape[-1]) + 0.002
    return np.stack([np.sin(1.5 * (x - 0.25 - 0.5 * k / count)) ** 2 @ weights for k in range(count)], -1)


def study(variables, budget, objectives=1, outputs=1, earlier=0, surrogate="auto"):
    inputs, names = [f"x{j}" for j in range(variables)], [f"y{k}" for k in range(max(objectives, outputs))]
    x = np.random.default_rng(0).random((earlier, variables))
    given = so.Study(
        lambda **x: dict(zip(names, bowls(np.array([*x.values()]), len(names)), strict=True)),
        {name: {"bounds": [0, 1]} for name in inputs},
        minimize=names[:objectives],
        subject_to=[f"{name} <= 2" for name in names[objectives:]],
        data=dict(zip(inputs + names, np.hstack([x, bowls(x, len(names))]).T, strict=True))
        if earlier
        else None,
        budget=budget,
        surrogate=surrogate,
        certificate={"calls": 0},
    )
    with tempfile.TemporaryDirectory() as out:
        result = so.run(given, out)
        size = (Path(out) / "report.html").stat().st_size / 1e6
    best = min(design.objectives["y0"] for design in result.designs)
    return f"{result.calls.total} calls, least y0 {best:.1e}, report {size:.1f} MB"


def swarm(evaluations, objectives):
    found = so.optimize(lambda x: bowls(x, objectives), [(0, 1)] * 8, evaluations=evaluations)
    return f"{len(found.region([0.05] * objectives).x):,} in the region"


def predictions(points):
    x, many = np.split(np.random.default_rng(0).random((400 + points, 8)), [400])
    mean, _ = so.fit(x, bowls(x, 1), "kriging").predict(many, return_std=True)
    return f"RMSE {np.std(mean[:9_999] - bowls(many[:9_999], 1)):.0e}"


CASES = {
    "10 variables, budget 100": (study, 10, 100),
    "30 variables, budget 300": (study, 30, 300),
    "100 variables, budget 600": (study, 100, 600),
    "2 objectives, budget 100": (study, 6, 100, 2),
    "5 objectives, budget 100": (study, 6, 100, 5),
    "3 outputs, budget 100": (study, 6, 100, 1, 3),
    "30 outputs, budget 100": (study, 6, 100, 1, 30),
    "500 earlier calls, one more": (study, 6, 1, 2, 2, 500),
    "5,000 earlier calls, one more": (study, 6, 1, 2, 2, 5_000),
    "9,999 earlier calls, polynomial": (study, 6, 1, 2, 2, 9_999, "polynomial"),
    "swarm of 100,000, one objective": (swarm, 100_000, 1),
    "swarm of a million, one objective": (swarm, 1_000_000, 1),
    "swarm of 100,000, three objectives": (swarm, 100_000, 3),
    "swarm of a million, three objectives": (swarm, 1_000_000, 3),
    "100,000 predictions with std": (predictions, 100_000),
    "a million predictions with std": (predictions, 1_000_000),
}


def measure(name):
    one_thread()
    study(1, 3)
    outcome, seconds = timed(*CASES[name])
    return (
        name,
        f"{seconds:.1f}",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f}",
        outcome,
    )


if __name__ == "__main__":
    names = [name for name in CASES if not sys.argv[1:] or any(word in name for word in sys.argv[1:])]
    with get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        table(["case", "seconds", "peak GB", "outcome"], pool.imap(measure, names))
