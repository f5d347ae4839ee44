"""How often a surrogate that is wrong on just over 5% of a set passes. The limit is 1%.

python experiments/false_passes.py [--trials 5000]

`one look` is so.certify. `with retries` is a study's schedule of rounds, continued for eight rounds on the
same bad surrogate; rounds after the first use the larger samples that allow misses. `no miss` is the share
of passes for a surrogate that is within tolerance everywhere.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np

import sciml_opt as so
from sciml_opt.certification.bounds import Claim, error_share
from sciml_opt.certification.sampling import draw


def measure(job):
    size, kind, trials = job
    rng = np.random.default_rng(size)
    # Like a swarm's history: most members crowd round one point.
    x = np.where(
        rng.random((size, 1)) < 0.7, 0.3 + 0.01 * rng.standard_normal((size, 2)), rng.random((size, 2))
    )
    wrong = size // 20 + 1
    rows = (
        np.argsort(np.linalg.norm(x - 0.3, axis=1))[:wrong]
        if kind == "clustered"
        else rng.permutation(size)[:wrong]
    )
    error = np.zeros(size)
    error[rows] = np.resize([1, -1] if kind == "cancelling" else [1], wrong)
    lookup = dict(zip(x[:, 0], error, strict=True))

    def look(scale, seed):
        return so.certify(
            lambda p: [scale * lookup[v] for v in p[:, 0]], lambda p: 0 * p[:, 0], x, seed=seed
        ).passed

    plans = [Claim(size, 0, 0.95, 0.01 * error_share(k)).plan(min(k - 1, 3)) for k in range(1, 9)]
    trials = trials if size <= 2_000 else trials // (size // 4_000)
    once = np.mean([look(1, seed) for seed in range(trials)])
    retried = np.mean(
        [
            any(np.count_nonzero(error[draw(plan, x, rng)]) <= plan.allowed for plan in plans)
            for _ in range(trials)
        ]
    )
    sound = np.mean([look(0.04, seed) for seed in range(100)])
    return f"| {size:,} | {kind} | {trials:,} | {once:.2%} | {retried:.2%} | {sound:.0%} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5_000)
    jobs = product(
        (20, 200, 2_000, 100_000), ("clustered", "scattered", "cancelling"), [parser.parse_args().trials]
    )
    print("| set | misses are | trials | one look | with retries | no miss |\n" + "|---" * 6 + "|")
    with ProcessPoolExecutor(2) as pool:
        for row in pool.map(measure, jobs):
            print(row, flush=True)


if __name__ == "__main__":
    main()
