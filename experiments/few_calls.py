"""Binh-Korn's hypervolume at (140, 50) from evaluated points alone: python experiments/few_calls.py

SAMO-COBRA's published figure is 11 to 13 calls to reach 5005. Each cell is the median over five seeds.
"""

import tempfile
from pathlib import Path

import moocore
import numpy as np
from harness import one_thread, table

import sciml_opt as so

STUDY = Path(__file__).parents[1] / "models/binh_korn/study.toml"
BUDGETS = (11, 13, 16, 20)


def volume(criterion, budget, seed):
    study = so.Study.from_file(STUDY, budget=budget, seed=seed, criterion=criterion)
    with tempfile.TemporaryDirectory() as out:
        calls = so.run(study, out).to_frame("calls")
    feasible = calls.query("g1 <= 0 and g2 <= 0")
    return moocore.hypervolume(feasible[["f1", "f2"]].to_numpy(), ref=[140, 50])


if __name__ == "__main__":
    one_thread()
    rows = (
        [name, *(f"{np.median([volume(name, budget, seed) for seed in range(5)]):.0f}" for budget in BUDGETS)]
        for name in ("auto", "ehi")
    )
    table(["criterion", *(f"{budget} calls" for budget in BUDGETS)], rows)
