"""Whole multi-objective studies beside BoTorch's qLogNEHVI, on engineering problems. It resumes.

python experiments/beside_botorch.py [SEEDS]

Each figure is the true hypervolume of the returned designs, as a share of the front's: for BoTorch its evaluated
points, and for sciml_opt the front that it returns. BoTorch is given the true reference point. Seconds are for 40
calls on one thread, with start-up, and for sciml_opt with its report. With three objectives BoTorch stops at 40
calls, as 100 take it too long.
"""

import sys
import tempfile
import time

import numpy as np
from engineering import PROBLEMS
from harness import Ledger, one_thread, start_up, table, timed

import sciml_opt as so


def peer(name, seed):
    import botorch_loop

    problem, clock = PROBLEMS[name], []
    reference, start = problem.reference, time.process_time()

    def clocked(u):
        clock.extend([time.process_time() - start] * len(u))
        return problem(u)

    calls = 100 if problem.objectives == 2 else 40
    u, _ = botorch_loop.run(clocked, len(problem.box), problem.objectives, calls, seed, reference)
    return [problem.share(u[:40]), problem.share(u) if calls == 100 else np.nan, clock[39]]


def ours(name, seed, budget):
    study = PROBLEMS[name].study(budget=budget, seed=seed, certificate={"calls": 0})
    with tempfile.TemporaryDirectory() as out:
        result, seconds = timed(so.run, study, out)
    u = np.reshape([[*design.variables.values()] for design in result.designs], (-1, len(PROBLEMS[name].box)))
    return [PROBLEMS[name].share(u), seconds]


def main(seeds):
    ledger, rows = Ledger("beside-botorch"), []
    starts = start_up("botorch_loop"), start_up("sciml_opt.study.loop, sciml_opt.report.page")
    for name in PROBLEMS:
        early, late, seconds = np.median([ledger.get((name, s), peer, name, s) for s in seeds], axis=0)

        def median(budget, name=name):
            return np.median([ledger.get((name, s, budget), ours, name, s, budget) for s in range(3)], axis=0)

        matching = (budget for budget in (20, 30, 40, 50, 70, 100) if median(budget)[0] >= late)
        later = ["", ""] if np.isnan(late) else [f"{late:.4f}", next(matching, "over 100")]
        times = starts[0] + seconds, starts[1] + median(40)[1]
        rows.append(
            [
                name,
                f"{early:.4f}",
                f"{median(40)[0]:.4f}",
                "{:.0f}, {:.1f}".format(*times),
                f"{times[0] / times[1]:.1f}x",
                *later,
            ]
        )
    table(
        [
            "problem",
            "BoTorch, 40 calls",
            "ours",
            "seconds",
            "faster",
            "BoTorch, 100 calls",
            "our calls to match",
        ],
        rows,
    )


if __name__ == "__main__":
    one_thread()
    main(range(int(sys.argv[1]) if sys.argv[1:] else 3))
