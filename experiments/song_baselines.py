"""The baseline rows of Song et al.'s Tables 1, 3, 4 and 6: one sample, one fit, and the optimum on that fit.

python experiments/song_baselines.py [SEEDS]

Each cell is the median relative error of the true objective at that optimum (for the damper, of its constraint),
with the paper's figure in brackets. The last row is PC-GK-SBL with RLGE, which chooses its calls.
"""

import sys
import tempfile
import warnings

import numpy as np
from harness import Ledger, one_thread, table
from robust_problems import CASES

import sciml_opt as so

ROWS = {"haupt": 32, "truss": 128, "frame": 128, "damper": 78}
PAPER = {
    "rvm": [55.42],
    "neural": [88.27],
    "svr": [None, 8.83, 9.45, 58.94],
    "rbf": [122.36, 20.21, ">100", 29.24],
    "pce": [55.51, 27.76, 14.06, 70.39],
    "kriging": [81.51, 3.66, 65.90, 39.92],
    "pc-gk-sbl": [18.29],
    "rlge": [0.01],
}


def measure(name, surrogate, seed):
    case = CASES[name]
    settings = {"budget": ROWS[name], "seed": seed, "certificate": {"calls": 0}}
    with tempfile.TemporaryDirectory() as out:
        if surrogate == "rlge":
            study = case.study(**settings, criterion="rlge")
        else:
            points = so.ask(
                so.Study(None, case.variables, **case.goal, **settings), f"{out}/sample", ROWS[name]
            )
            rows = [point | case.model(**point) for point in points]
            study = so.Study(None, case.variables, **case.goal, **settings, data=rows, surrogate=surrogate)
        designs = so.run(study, out).designs
    return abs(case.score(designs[0].variables)[0]) if designs else np.inf


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    one_thread()
    ledger, seeds, rows = Ledger("song-baselines"), range(int(sys.argv[1]) if sys.argv[1:] else 10), []
    for surrogate, figures in PAPER.items():
        cells = dict.fromkeys(ROWS, "")
        for name, figure in (pair for pair in zip(ROWS, figures, strict=False) if pair[1]):
            error = np.median(
                [ledger.get((name, surrogate, seed), measure, name, surrogate, seed) for seed in seeds]
            )
            cells[name] = f"{f'{100 * error:.3g}%' if error < np.inf else 'no design'} ({figure}%)"
        rows.append([surrogate, *cells.values()])
    table(["surrogate", *(f"{name}, {size} calls" for name, size in ROWS.items())], rows)
