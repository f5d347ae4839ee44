"""Studies under the conditions of real simulators.

python experiments/simulators.py kills      50 SIGKILLs at random moments, beside an unbroken run
python experiments/simulators.py failures   30% of the box fails
python experiments/simulators.py workers    8 workers on calls of 1 to 10 s, beside one worker
python experiments/simulators.py dispatch   the cost of a call, in a new journal and in one of 10,000 calls
python experiments/simulators.py dask       64 Dask workers on loopback
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import moocore
import numpy as np

import sciml_opt as so
from sciml_opt.evaluation.workers import load_model, started
from sciml_opt.study.loop import Loop
from sciml_opt.study.runner import claimed, drive

BOX = {"a": {"bounds": [-5, 10]}, "b": {"bounds": [0, 15]}}


def branin(a, b):
    return (
        (b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6) ** 2
        + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a)
        + 10
    )


def kills(folder):
    (folder / "model.py").write_text(
        "import math, time\n\ndef f(a, b):\n    with open('log', 'a') as log:\n        log.write(f'{a},{b}\\n')\n"
        "    time.sleep(0.1)\n    return {'y': math.sin(a) + b / 9, 'z': (a - 2) ** 2 - b}\n"
    )
    (folder / "study.toml").write_text(
        "model.python = 'model.py:f'\nvariables = {a = {bounds = [0, 4]}, b = {bounds = [0, 4]}}\n"
        "goal.minimize = ['y', 'z']\nrun.budget = 300\n"
    )
    log, rng, killed = folder / "log", np.random.default_rng(0), 0

    def start(out):
        command = [sys.executable, "-m", "sciml_opt", "run", "study.toml", "--out", out]
        return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    start("whole").wait()
    log.write_text("")
    for k in range(50):
        size, process = log.stat().st_size, start("broken")
        # Four kills in five wait for a call to begin, or most would land in the imports.
        while k % 5 and log.stat().st_size == size and process.poll() is None:
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.6 if k % 5 else 4))
        killed += process.poll() is None
        process.kill()
        process.wait()
    start("broken").wait()
    whole, broken = (json.loads((folder / out / "result.json").read_text()) for out in ("whole", "broken"))
    calls = log.read_text().split()
    print(
        f"{killed} kills; same result: {whole == broken}; {len(set(calls))} calls, {len(calls) - len(set(calls))} repeated"
    )


def failures(folder):
    regions = {
        "a half-plane": lambda u, v: u + v > 1.225,
        "a disc beside the optima": lambda u, v: np.hypot(u - 0.55, v - 0.5) < 0.309,
        "three stripes": lambda u, v: (3 * u + 0.1) % 1 < 0.3,
    }
    print("| 30% fails in | optimum within 1% | failed calls, mean and most |\n|---|---|---|")
    for name, fails in regions.items():

        def model(a, b, fails=fails):
            return {"y": np.nan if fails((a + 5) / 15, b / 15) else branin(a, b)}

        studies = (
            so.Study(model, BOX, minimize="y", budget=60, seed=s, certificate={"calls": 0}) for s in range(10)
        )
        results = [so.run(study, tempfile.mkdtemp(dir=folder)) for study in studies]
        shares = [r.calls.failed / r.calls.total for r in results]
        found = sum(r.designs[0].objectives["y"] < 1.01 * 0.397887 for r in results)
        print(f"| {name} | {found} of 10 | {np.mean(shares):.0%}, {max(shares):.0%} |", flush=True)


def sleeper(low, high):
    def model(a, b):
        start = time.time()
        time.sleep(np.random.default_rng().uniform(low, high))
        return {"y": branin(a, b), "z": (a - 1) ** 2 + (b - 9) ** 2, "start": start, "end": time.time()}

    return model


def workers(folder):
    print(
        "| objectives | workers | busy | search calls | all calls | quality | verdict |\n" + "|---" * 7 + "|"
    )
    for goal in (["y"], ["y", "z"]):
        for count in (1, 8):
            study = so.Study(
                sleeper(1, 10) if count > 1 else sleeper(0, 0), BOX, minimize=goal, budget=300, workers=count
            )
            result = so.run(study, tempfile.mkdtemp(dir=folder))
            start, end = np.array(
                [[call.outcome.outputs[key] for key in ("start", "end")] for call in result.history]
            ).T
            f = np.array(
                [[sleeper(0, 0)(**design.variables)[key] for key in goal] for design in result.designs]
            )
            quality = (
                f"regret {f.min() - 0.397887:.0e}"
                if len(goal) == 1
                else f"hypervolume {moocore.hypervolume(f, ref=[40, 40]):.1f}"
            )
            busy = f"{np.sum(end - start) / count / (end.max() - start.min()):.0%}" if count > 1 else ""
            calls = f"{result.calls.search} | {result.calls.total}"
            print(
                f"| {len(goal)} | {count} | {busy} | {calls} | {quality} | {result.certificate.verdict} |",
                flush=True,
            )


def dispatch(folder):
    """Points are queued beforehand, so that no fit is timed."""

    class Queued(Loop):
        def _step(self, schedule, wanted):
            return False

    for isolate in (False, True):
        study = so.Study(
            {"python": lambda a, b: {"y": a}, "isolate": isolate}, BOX, minimize="y", budget=10_000
        )
        with claimed(folder / str(isolate)) as journal, started(study, load_model(study), folder) as pool:
            costs = []
            for _ in range(10):
                loop, start = Queued(study, journal), time.perf_counter()
                loop._queue("initial", np.random.default_rng().random((1_000, 2)))
                drive(loop, pool, lambda *_: None)
                costs.append(time.perf_counter() - start)
        print(
            f"In {'a worker' if isolate else 'this'} process: {costs[0]:.2f} ms a call at first, {costs[-1]:.2f} ms at 10,000"
        )


def dask(folder):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=64,
        threads_per_worker=1,
        processes=False,
        memory_limit=0,  # they share one process
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
    ) as cluster:
        result = so.run(
            so.Study(
                sleeper(1, 10), BOX, minimize=["y", "z"], budget=400, scheduler=cluster.scheduler_address
            ),
            folder,
        )
    print(result.calls, result.certificate.verdict, so.status(folder).waiting, "left waiting")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {f.__name__: f for f in (kills, failures, workers, dispatch, dask)}[sys.argv[1]](Path(scratch))
