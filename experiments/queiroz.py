"""Queiroz et al.'s pipeline with networks: sample, tune, search with CSPSO, test. Their Tables 1 to 9 beside ours.

python experiments/queiroz.py [--seed 0]

Each output has 2,000 Latin hypercube rows, and is scored on 5,000 others. Rb and its MAE come from the paper's
test on the swarm's history. DTLZ2 is trained both as the paper prints it and in its standard form.
"""

import argparse
import time

import numpy as np

import sciml_opt as so


def binh_korn(x):
    a, b = x.T
    return np.column_stack(
        [
            4 * a**2 + 4 * b**2,
            (a - 5) ** 2 + (b - 5) ** 2,
            (a - 5) ** 2 + b**2 - 25,
            7.7 - (a - 8) ** 2 - (b + 3) ** 2,
        ]
    )


def zdt3(x):
    g = 1 + 4.5 * (x[:, 1] + x[:, 2])
    return np.column_stack([x[:, 0], g - np.sqrt(x[:, 0] * g) - x[:, 0] * np.sin(10 * np.pi * x[:, 0])])


def dtlz2(x, first=2):
    cos, sin = np.cos(x.T * np.pi / 2), np.sin(x.T * np.pi / 2)
    return (1 + np.square(x[:, first:] - 0.5).sum(axis=1, keepdims=True)) * np.column_stack(
        [cos[0] * cos[1], cos[0] * sin[1], sin[0]]
    )


def dtlz2_as_printed(x):
    return dtlz2(x, 0) * np.column_stack([np.sin(x[:, 2] * np.pi / 2), np.ones((len(x), 2))])


# For each output, the paper's weights, MSE, MAE, Rb and the MAE beside Rb.
DTLZ2 = [
    (131221, 7.29e-6, 6.8e-4, 9.1e-4, 1.3e-6),
    (195581, 6.11e-7, 6.0e-4, 7.2e-4, 8.4e-6),
    (49721, 8.51e-6, 7.4e-4, 1.3e-3, 2.8e-6),
]
PROBLEMS = {
    binh_korn: (
        [(0, 5), (0, 3)],
        2,
        [
            (7561, 7.69e-6, 2.1e-3, 0.0214, 8e-4),
            (7561, 3.73e-6, 1.5e-3, 0.0648, 6.3e-3),
            (7561, 4.53e-6, 1.7e-3, np.nan, np.nan),
            (7561, 5.23e-6, 2e-3, np.nan, np.nan),
        ],
    ),
    zdt3: ([(0, 1)] * 3, 2, [(501, 1.14e-6, 1e-3, 4.85e-3, 5.6e-5), (26321, 5.93e-6, 2e-3, 6.55e-3, 1.1e-4)]),
    dtlz2_as_printed: ([(0, 1)] * 3, 3, DTLZ2),
    dtlz2: ([(0, 1)] * 3, 3, DTLZ2),
}


def pipeline(truth, box, objectives, paper, seed):
    x, test = so.latin_hypercube(2_000, box, seed=seed), so.latin_hypercube(5_000, box, seed=seed + 1)
    start = time.perf_counter()
    model = so.fit(x, truth(x), "neural", seed=seed, progress=False)
    seconds, errors = (time.perf_counter() - start) / len(paper), model.predict(test) - truth(test)
    found = so.optimize(
        lambda x: model.predict(x)[:, :objectives],
        box,
        constraints=lambda x: model.predict(x)[:, objectives:],
        seed=seed,
    )
    rb = so.rb_test(model.predict, truth, found.history.x, seed=seed)
    for k, (network, theirs) in enumerate(zip(model.models, paper, strict=True)):
        ours = np.mean(errors[:, k] ** 2), np.abs(errors[:, k]).mean(), rb.rb[k], rb.mae[k]
        cells = [f"{a:.1e} ({b:.1e})".replace(" (nan)", "") for a, b in zip(ours, theirs[1:], strict=True)]
        shape, name = network.shape, f"f{k + 1}" if k < objectives else f"g{k + 1 - objectives}"
        size = f"{shape.depth} x {shape.width} {shape.activation}, {shape.size} ({theirs[0]})"
        print(f"| {truth.__name__} {name} | {size} |", " | ".join(cells), f"| {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    print("| output | network, weights | MSE | MAE | Rb | MAE of the test | seconds |\n" + "|---" * 7 + "|")
    for truth, settings in PROBLEMS.items():
        pipeline(truth, *settings, parser.parse_args().seed)
