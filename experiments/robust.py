"""Song et al.'s four examples and other robust problems, scored by integration of the rigorous model.

python experiments/robust.py [--mode search | certify | song] [--problems NAME ...] [--seeds 10] [--budget N]

`search` spends the target's calls with no certificate. `certify` has a budget of 400, and counts the intervals
that miss the true value. `song` is the published method, which stops by its own tests.
"""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby
from multiprocessing import get_context

import numpy as np
from robust_problems import CASES

import sciml_opt as so


def run(job):
    name, seed, mode, budget = job
    case = CASES[name]
    settings = {"budget": budget or (case.calls if mode == "search" else 400), "seed": seed}
    if mode != "certify":
        settings |= {"certificate": {"calls": 0}, "criterion": "song" if mode == "song" else "auto"}
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        result = so.run(case.study(**settings), out)
        seconds = time.perf_counter() - start
    error, met, terms = case.score(result.designs[0].variables) if result.designs else (np.inf, False, [])
    intervals = result.certificate.intervals if result.certificate else ()
    missed = sum(
        not i.lower - 1e-7 <= true <= i.upper + 1e-7 for i, true in zip(intervals, terms, strict=False)
    )
    passed = bool(result.certificate and result.certificate.passed)
    return name, error, met, passed, missed, len(intervals), result.calls.search, result.calls.total, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=["search", "certify", "song"], default="search")
    parser.add_argument("--problems", nargs="+", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--budget", type=int)
    parser.add_argument("--processes", type=int, default=2)
    args = parser.parse_args()
    jobs = [
        (name, args.first_seed + i, args.mode, args.budget)
        for name in args.problems
        for i in range(args.seeds)
    ]
    print(
        "| problem | on target | median error | worst | passed | intervals missed | search calls | all calls | seconds |"
    )
    print("|---" * 9 + "|")
    with ProcessPoolExecutor(args.processes, get_context("spawn")) as pool:
        for name, group in groupby(pool.map(run, jobs), key=lambda row: row[0]):
            error, met, passed, missed, intervals, search, calls, seconds = np.array(
                [row[1:] for row in group]
            ).T
            print(
                f"| {name} | {met.sum():.0f} of {len(met)} | {np.median(np.abs(error)):.3%} | {np.abs(error).max():.3%} "
                f"| {passed.sum():.0f} | {missed.sum():.0f} of {intervals.sum():.0f} | {search.mean():.1f} "
                f"| {calls.mean():.1f} | {np.median(seconds):.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
