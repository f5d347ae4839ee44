"""CSPSO beside pymoo's NSGA-II (its GA for one objective), 10,000 evaluations each.

python experiments/cspso.py [--seeds 10] [--problems NAME ...]

Hypervolume is taken on objectives scaled to the joint front of all runs, at 1.1. NSGA-II returns up to 100
points, so CSPSO is scored on 100 as well as on its default 200. All figures are medians over the seeds.
"""

import argparse
import time
from functools import cache

import moocore
import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.optimize import minimize
from pymoo.problems import get_problem

import sciml_opt as so
from sciml_opt.optimizers.pareto import spread

SEVERAL = (
    "bnh zdt3:3 dtlz2:3 osy tnk srn truss2d welded_beam carside kursawe ctp1 ctp2 ctp4 ctp6 ctp8 "
    "mw1 mw2 mw3 mw5 mw7 mw8 mw11 mw14 c2dtlz2 c3dtlz4 zdt1 zdt2 zdt4 zdt6 dtlz1 dtlz7"
)
SINGLE = "pressure_vessel cantilevered_beam g1 g2 g4 g6 g7 g8 g9 g10 g11 g18 g24 rosenbrock:5 rastrigin:5 ackley:10"


@cache
def problem_named(name):
    kind, _, variables = name.partition(":")
    return get_problem(kind, **({"n_var": int(variables)} if variables else {}))


def ours(name, seed):
    problem, last = problem_named(name), {}

    def objectives(x):
        if not np.array_equal(last.get("x"), x):  # one evaluation serves objectives and constraints
            last.update(problem.evaluate(x, return_as_dictionary=True), x=x)
        return last["F"]

    def part(key):
        return lambda x: (objectives(x), last[key])[1]

    return so.optimize(
        objectives,
        np.column_stack([problem.xl, problem.xu]),
        constraints=part("G") if problem.n_ieq_constr else None,
        equalities=part("H") if problem.n_eq_constr else None,
        seed=seed,
    ).f


def peer(name, seed):
    problem = problem_named(name)
    f = minimize(problem, NSGA2() if problem.n_obj > 1 else GA(), ("n_eval", 10_000), seed=seed).F
    return np.empty((0, problem.n_obj)) if f is None else np.atleast_2d(f)


def timed(method, name, seeds):
    fronts, seconds = [], []
    for seed in seeds:
        start = time.perf_counter()
        fronts.append(method(name, seed))
        seconds.append(time.perf_counter() - start)
    return fronts, np.median(seconds)


def compare(name, seeds, timed_peer=timed):
    (mine, my_time), (theirs, their_time) = timed(ours, name, seeds), timed_peer(peer, name, seeds)
    if problem_named(name).n_obj == 1:
        scores = [
            f"{np.median([f[0, 0] if len(f) else np.inf for f in runs]):.6g}" for runs in (mine, theirs)
        ]
    else:
        joint = moocore.filter_dominated(np.vstack(mine + theirs))
        lowest, span = joint.min(axis=0), np.ptp(joint, axis=0)

        def volume(f):
            return moocore.hypervolume((f - lowest) / span, ref=[1.1] * len(span)) if len(f) else 0

        hundred = [f[spread(f, 100)] for f in mine]
        scores = [
            f"{np.median(list(map(volume, runs))) / volume(joint):.4f}" for runs in (mine, hundred, theirs)
        ]
    print(f"| {name} |", " | ".join(scores), f"| {my_time:.3f} | {their_time / my_time:.1f}x |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--problems", nargs="+", default=SEVERAL.split() + SINGLE.split())
    args = parser.parse_args()
    np.seterr(all="ignore")  # some problems divide by zero on their bounds
    ours("bnh", 0), peer("bnh", 0)
    for several, header in (
        (True, "| problem | CSPSO | CSPSO, 100 points | NSGA-II | seconds | speed-up |"),
        (False, "| problem | CSPSO's minimum | GA's minimum | seconds | speed-up |"),
    ):
        print(header + "\n" + "|---" * (header.count("|") - 1) + "|")
        for name in args.problems:
            if (problem_named(name).n_obj > 1) == several:
                compare(name, range(args.seeds))


if __name__ == "__main__":
    main()
