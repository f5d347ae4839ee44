"""Time and extra memory to predict 500,000 points with their standard deviations.

python experiments/predict_memory.py

Memory is the growth of the resident set's peak, less the results. Each case has its own process. Linux only.
"""

import re
import time
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import sciml_opt as so


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(case):
    rows, inputs, additive = case
    x, many = so.latin_hypercube(rows, [(0, 1)] * inputs), np.random.default_rng(0).random((500_000, inputs))
    model = so.fit(x, np.sin(3 * x).sum(axis=1) * x[:, 0], so.Kriging(additive=additive), device="cpu")
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak of the fit
    before, start = megabytes("VmRSS"), time.perf_counter()
    mean, std = model.predict(many, return_std=True)
    seconds, extra = (
        time.perf_counter() - start,
        megabytes("VmHWM") - before - (mean.nbytes + std.nbytes) / 2**20,
    )
    return (
        f"| {rows} | {inputs} | {'additive' if additive else 'plain'} | {seconds:.1f} | {max(extra, 0):.0f} |"
    )


if __name__ == "__main__":
    print("| rows | inputs | kernel | seconds | extra MB |\n" + "|---" * 5 + "|")
    with get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for row in pool.imap(measure, [(100, 3, False), (400, 8, False), (400, 8, True), (1000, 8, False)]):
            print(row, flush=True)
