"""The same work on the CPU and on a GPU: python experiments/devices.py [NAME ...]

Wall seconds, after a warm-up, with test RMSE over the output's spread or the study's verdict in brackets.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from harness import table
from kriging_fit import piston

import sciml_opt as so

MODELS = Path(__file__).parents[1] / "models"


def fit(name, rows):
    def work(device):
        x, test = np.split(np.random.default_rng(0).random((rows + 2_000, 7)), [rows])
        start = time.perf_counter()
        model = so.fit(x, piston(x), name, device=device, progress=False)
        return (
            time.perf_counter() - start,
            f"{np.std(model.predict(test) - piston(test)) / piston(test).std():.0e}",
        )

    return work


def predict(device):
    x, test = np.split(np.random.default_rng(0).random((1_000_400, 7)), [400])
    model, start = so.fit(x, piston(x), "kriging", device=device), time.perf_counter()
    mean, _ = model.predict(test, return_std=True)
    return time.perf_counter() - start, f"{np.std(mean - piston(test)) / mean.std():.0e}"


def study(name):
    def work(device):
        with tempfile.TemporaryDirectory() as folder:
            given, start = (
                so.Study.from_file(MODELS / name / "study.toml", device=device),
                time.perf_counter(),
            )
            result = so.run(given, out=folder, progress=False)
            return time.perf_counter() - start, result.certificate.verdict

    return work


CASES = {f"kriging, {rows:,} rows": fit("kriging", rows) for rows in (100, 400, 1_000, 2_000, 8_000)}
CASES |= {"neural, 2,000 rows": fit("neural", 2_000), "predict a million, 400 rows": predict}
CASES |= {f"study {name}": study(name) for name in ("binh_korn", "haupt")}


def rows(devices):
    for name, work in CASES.items():
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            yield name, *("{:.2f} ({})".format(*work(device)) for device in devices)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    devices = ["cpu", "cuda", "auto"] if torch.cuda.is_available() else ["cpu"]
    for device in devices:
        fit("kriging", 30)(device), fit(so.Neural(max_epochs=1, effort=0), 30)(device)
    table(["work", *devices], rows(devices))
