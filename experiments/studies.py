"""Whole studies under default settings, scored on the rigorous model.

python experiments/studies.py [--seeds 10] [--first-seed 0] [--problems paper | others | engineering | NAME ...]

`paper` is Binh-Korn, ZDT3 and DTLZ2 from models/. `others` are from pymoo and `engineering` from the RE suite;
both need `make peers`.
A pass is false if the rigorous model shows over 5% of the designs, or of the stored near-optimal region,
to be out of tolerance, or, for the designs, infeasible.
"""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby
from multiprocessing import get_context

import numpy as np
from problems import ENGINEERING, OTHERS, PAPER, case

import sciml_opt as so


def run(job):
    name, seed, settings = job
    problem = case(name, seed, **settings)
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        result = so.run(problem.study, out)
        seconds = time.perf_counter() - start
    score, right = np.nan, 1.0
    for designs in filter(None, (result.region, result.designs)):
        y, f, feasible = problem.truth(designs)
        stated = np.array([list(design.outputs.values()) for design in designs])
        close = (np.abs(y - stated) <= result.certificate.tolerance[: y.shape[1]]).all(axis=1)
        right = min(right, np.mean(close & feasible if designs is result.designs else close))
        if designs is result.designs and feasible.any():
            score = problem.score(f[feasible])
    passed = result.certificate.passed
    return {
        "name": name,
        "several": len(problem.study.problem.objectives) > 1,
        "passed": passed,
        "first": passed and len(result.rounds) <= 1,
        "false": passed and right < 0.95,
        "score": score,
        "search": result.calls.search,
        "certificate": result.calls.certificate,
        "seconds": seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--problems", nargs="+", default=["paper"])
    parser.add_argument("--budget", type=int)
    parser.add_argument("--processes", type=int, default=2)
    args = parser.parse_args()
    names = [
        name
        for key in args.problems
        for name in {"paper": PAPER, "others": OTHERS.split(), "engineering": ENGINEERING}.get(key, [key])
    ]
    settings = {"budget": args.budget} if args.budget else {}
    jobs = [(name, args.first_seed + seed, settings) for name in names for seed in range(args.seeds)]

    print(
        "| problem | passed (first time) | false | median score | worst | search calls | most for a first pass | seconds |"
    )
    print("|---" * 8 + "|")
    with ProcessPoolExecutor(args.processes, get_context("spawn")) as pool:
        for name, group in groupby(pool.map(run, jobs), key=lambda row: row["name"]):
            rows = list(group)
            got = {key: np.array([row[key] for row in rows]) for key in rows[0]}
            score, style = got["score"], ".4f" if got["several"][0] else ".1e"
            worst = score.min() if got["several"][0] else score.max()
            print(
                f"| {name} | {got['passed'].sum()} ({got['first'].sum()}) of {len(rows)} | {got['false'].sum()} "
                f"| {np.median(score):{style}} | {worst:{style}} | {np.median(got['search']):.0f} "
                f"| {got['certificate'][got['first']].max(initial=0)} | {np.median(got['seconds']):.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
