"""Calls side by side, on this machine and on a Dask cluster on loopback."""

import contextlib
import os
import sqlite3
import time

import numpy as np
import psutil
import pytest

import sciml_opt as so
from sciml_opt.evaluation.journal import Journal, Outcome
from sciml_opt.evaluation.workers import job_cluster


def points(result):
    return [tuple(call.variables.values()) for call in result.history]


def test_workers_overlap_and_keep_the_budget_and_the_certificate(tmp_path, square):
    def model(x1, x2):
        start = time.time()
        time.sleep(0.03)
        return {"y": (x1 - 0.3) ** 2 + (x2 - 0.6) ** 2, "start": start, "end": time.time()}

    result = so.run(square(model, minimize="y", budget=160, workers=3), tmp_path)
    start, end = np.array([[c.outcome.outputs[k] for k in ("start", "end")] for c in result.history]).T
    assert ((start[:, None] >= start) & (start[:, None] < end)).sum(axis=1).max() == 3
    assert result.certificate.passed and len(set(points(result))) == result.calls.total <= 160
    assert result.designs[0].objectives["y"] < 1e-6


def test_a_vectorised_model_gets_whole_batches(tmp_path, square, logged):
    model = logged(lambda x1, x2: {"y": np.where(x1 > 0.9, np.nan, (x1 - 0.3) ** 2 + x2), "c": 1.0 + 0 * x1})
    result = so.run(square({"python": model, "vectorized": True}, minimize="y", budget=20), tmp_path)
    sizes = [len(call["x1"]) for call in model.calls]
    assert sum(sizes) == 20 and sizes[0] > 4 and 0 < result.calls.failed < 5


def test_a_dask_worker_killed_in_mid_call_loses_nothing(tmp_path, square):
    distributed = pytest.importorskip("distributed")
    marker, tests = str(tmp_path / "killed"), os.getpid()

    def model(x1, x2):
        with contextlib.suppress(FileExistsError):
            os.close(os.open(marker, os.O_CREAT | os.O_EXCL))
            worker = os.getppid()
            assert worker != tests and tests in (process.pid for process in psutil.Process(worker).parents())
            os.kill(worker, 9)
            time.sleep(9)
        return {"y": x1 + x2}

    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        result = so.run(
            square(model, minimize="y", budget=14, scheduler=cluster.scheduler_address), tmp_path / "out"
        )
    assert (tmp_path / "killed").exists() and result.calls.failed == 0 and len(set(points(result))) == 14


@pytest.mark.parametrize(("kind", "line"), [("slurm", "--cpus-per-task=8"), ("pbs", "ncpus=8")])
def test_a_job_has_its_cores_and_one_call_at_a_time(kind, line, tmp_path, monkeypatch):
    pytest.importorskip("dask_jobqueue")
    monkeypatch.chdir(tmp_path)
    table = {
        "kind": kind,
        "cores": 8,
        "memory": "4GB",
        "walltime": "9:00:00",
        "scheduler_options": {"host": "127.0.0.1"},
    }
    with job_cluster(table) as cluster:
        script = cluster.job_script()
    assert line in script and "--nthreads 1" in script and "9:00:00" in script and "tls://" in script


def test_a_result_is_stored_even_when_the_disk_has_filled(tmp_path):
    with contextlib.closing(Journal(tmp_path / "journal")) as journal:
        call = journal.add("initial", 0, {"x": 1}, {})
        journal.make_room()

        class Full:
            def __getattr__(self, name):
                if name == "executemany" and (tmp_path / ".reserve").exists():
                    raise sqlite3.OperationalError("database or disk is full")
                return getattr(real, name)

            def __enter__(self):
                return real.__enter__()

            def __exit__(self, *error):
                return real.__exit__(*error)

        real, journal._db = journal._db, Full()
        journal.store([call], [Outcome({"y": 2.0})])
        with pytest.raises(so.RunError, match="disk is full"):
            journal.make_room()
    with contextlib.closing(Journal(tmp_path / "journal")) as journal:
        assert journal.calls[call.id].outcome.outputs == {"y": 2.0}
