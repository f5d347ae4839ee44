"""Noisy studies beside BoTorch, scored on the noise-free functions. It resumes.

python experiments/noisy.py botorch [SEEDS]    the default on the same calls as BoTorch, and on half of them
python experiments/noisy.py criteria [SEEDS]   every criterion, with noise and without
"""

import sys
import tempfile

import moocore
import numpy as np
from harness import Ledger, one_thread, start_up, table, timed
from noisy_problems import PROBLEMS

import sciml_opt as so
from sciml_opt.problem.study import CRITERIA


def peer(name, level, uneven, seed):
    import botorch_loop

    problem = PROBLEMS[name]
    m = len(problem.reference) or 1

    def whole():
        u, y = botorch_loop.run(
            problem.noisy(level, uneven, seed), problem.dims, m, problem.calls, seed, problem.reference
        )
        mean = botorch_loop.denoised(u, y)
        return u[moocore.is_nondominated(mean)] if m > 1 else u[[mean.argmin()]]

    u, seconds = timed(whole)
    return {"loss": problem.loss(u), "seconds": seconds}


def ours(name, level, uneven, seed, share=1, criterion="auto"):
    problem = PROBLEMS[name]
    draw, names = problem.noisy(level, uneven, seed), ["f", "g"][: len(problem.spread)]
    study = so.Study(
        lambda **x: dict(zip(names, draw(np.array([[*x.values()]]))[0], strict=True)),
        {f"x{j}": {"bounds": [0, 1]} for j in range(problem.dims)},
        minimize=names,
        budget=int(share * problem.calls),
        noisy=level > 0,
        criterion=criterion,
        seed=seed,
        certificate={"calls": 0},
    )
    with tempfile.TemporaryDirectory() as out:
        result, seconds = timed(so.run, study, out)
    u = np.array([[*design.variables.values()] for design in result.designs])
    held = [
        design.intervals[name][0] <= value <= design.intervals[name][1]
        for design, row in zip(result.designs, problem.true(u), strict=True)
        for name, value in zip(names, row, strict=True)
        if level
    ]
    return {"loss": problem.loss(u), "seconds": seconds, "held": float(np.mean(held or [1]))}


def column(runs, key, average=np.mean):
    return average([run[key] for run in runs])


def beside_botorch(seeds):
    theirs, own = Ledger("noisy-botorch"), Ledger("noisy")
    starts, rows = (start_up("botorch_loop"), start_up("sciml_opt.study.loop, sciml_opt.report.page")), []
    for name in PROBLEMS:
        for level in (0.05, 0.2):
            keys = [(name, level, uneven, seed) for seed in range(seeds) for uneven in (False, True)]
            runs = [[theirs.get(key, peer, *key) for key in keys]]
            runs += [[own.get((*key, s), ours, *key, s) for key in keys] for s in (1, 0.5)]
            losses = [f"{column(some, 'loss', np.median):.2g}, {column(some, 'loss'):.2g}" for some in runs]
            seconds = [
                f"{start + column(some, 'seconds'):.1f}" for start, some in zip(starts, runs, strict=False)
            ]
            rows.append(
                [
                    f"{name}, {PROBLEMS[name].calls}",
                    f"{level:.0%}",
                    *losses,
                    *seconds,
                    f"{column(runs[1], 'held'):.0%}",
                ]
            )
    table(
        [
            "problem, calls",
            "noise",
            "BoTorch",
            "ours",
            "ours on half",
            "BoTorch s",
            "ours s",
            "intervals hold",
        ],
        rows,
    )


def criteria(seeds):
    ledger = Ledger("criteria")
    for kind, names in (("single", ("branin", "hartmann4")), ("several", ("branin_currin", "dtlz2"))):
        cases, rows = [(name, level) for level in (0, 0.2) for name in names], []
        for criterion in ("auto", *CRITERIA[kind]):
            row, every = [criterion], []
            for name, level in cases:
                keys = [(name, level, False, seed, 1, criterion) for seed in range(seeds)]
                runs = [
                    ledger.get(key, ours, *key)
                    for key in keys
                    if level or criterion not in ("reinterpolation", "static", "rtea")
                ]
                row.append(f"{column(runs, 'loss', np.median):.2g}" if runs else "")
                every += runs
            rows.append([*row, f"{column(every, 'seconds'):.1f}"])
        table(["criterion", *(f"{name}{', noisy' * bool(level)}" for name, level in cases), "seconds"], rows)


if __name__ == "__main__":
    one_thread()
    {"botorch": beside_botorch, "criteria": criteria}[sys.argv[1]](int(sys.argv[2]) if sys.argv[2:] else 20)
