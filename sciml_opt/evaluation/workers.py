"""Where calls run: in this process, in processes beside it, or on a Dask cluster."""

import contextlib
import functools
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sciml_opt.errors import InputError, RunError
from sciml_opt.evaluation.command import CommandModel
from sciml_opt.evaluation.journal import Call, Outcome
from sciml_opt.evaluation.process import ModelProcess
from sciml_opt.evaluation.python_model import PythonModel
from sciml_opt.problem.study import Study

Model = PythonModel | CommandModel


def load_model(study: Study) -> Model:
    """Everything that can be checked without a call is checked here."""
    if study.model is None:
        raise InputError("The study has no [model]. Add one, or drive the study with ask and tell.")
    if study.model.command:
        return CommandModel.load(study.model, study.folder, study.problem)
    model = PythonModel.load(study.model.python, study.folder, study.model.vectorized)
    model.check(study.problem)
    return model


@dataclass(frozen=True)
class Workers:
    count: int
    submit: Callable[[Sequence[Call]], "Future[list[Outcome]]"]


# Each thread that runs calls keeps one process for each run that it serves.
_processes: dict[tuple[str, int], ModelProcess] = {}


def _run(run: str, packed: bytes, out: Path, timeout: float | None, calls: Sequence[Call]) -> list[Outcome]:
    return _processes.setdefault((run, threading.get_ident()), ModelProcess(packed, out, timeout)).run(calls)


def _end(run: str) -> None:
    for key in [key for key in list(_processes) if key[0] == run]:
        with contextlib.suppress(KeyError):  # Dask workers may share a process
            _processes.pop(key).close()


def _pack(study: Study, model: Model) -> bytes:
    import cloudpickle

    assert study.model is not None
    source, folder, vectorized = study.model.python, study.folder, study.model.vectorized
    try:
        return cloudpickle.dumps(
            (lambda: PythonModel.load(source, folder, vectorized, alone=True))
            if isinstance(source, str)
            else lambda: model
        )
    except Exception as error:
        raise InputError(
            f"The model cannot be sent to another process ({error}). Give it as 'file.py:function'."
        ) from None


@contextlib.contextmanager
def started(study: Study, model: Model, out: Path) -> Iterator[Workers]:
    """On the way out, whatever is still running is ended."""
    settings, table, run = study.run, study.model, uuid.uuid4().hex
    assert table is not None
    remote = settings.scheduler is not None or study.cluster is not None
    if callable(table.python) and not (
        remote or table.isolate or table.timeout or (settings.workers or 1) > 1
    ):

        def at_once(calls: Sequence[Call]) -> "Future[list[Outcome]]":
            future: Future[list[Outcome]] = Future()
            future.set_result(model.run(calls, out))
            return future

        yield Workers(1, at_once)
        return
    task = functools.partial(_run, run, _pack(study, model), out, table.timeout)
    if remote:
        with _client(study) as client:
            executor = client.get_executor(pure=False)
            try:
                count = settings.workers or max(sum(client.nthreads().values()), 1)
                yield Workers(count, lambda calls: executor.submit(task, calls))
            finally:
                with contextlib.suppress(Exception):  # the scheduler may be what has failed
                    executor.shutdown(wait=False)
                    client.run(_end, run, on_error="ignore")
        return
    pool = ThreadPoolExecutor(settings.workers or 1)
    try:
        yield Workers(settings.workers or 1, lambda calls: pool.submit(task, calls))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        while any(thread.is_alive() for thread in pool._threads) or any(
            key[0] == run for key in list(_processes)
        ):
            _end(run)
            for thread in pool._threads:
                thread.join(0.02)


@contextlib.contextmanager
def _client(study: Study) -> Iterator[Any]:
    try:
        import distributed
    except ImportError:
        raise InputError(
            "A cluster needs the cluster extra: pip install '.[cluster]' in a clone of sciml_opt."
        ) from None
    given = study.run.scheduler
    if isinstance(given, distributed.Client):
        yield given
        return
    with contextlib.ExitStack() as stack:
        if study.cluster is not None:
            given = stack.enter_context(job_cluster(study.cluster))
            given.scale(study.run.workers or 1)
        try:
            client = stack.enter_context(distributed.Client(given, set_as_default=False, timeout=20))
        except (OSError, ValueError, TypeError) as error:
            raise RunError(f"Cannot reach the Dask scheduler {given}: {error}") from None
        yield client


def job_cluster(table: dict[str, Any]) -> Any:
    """A cluster with one call at a time in each job, however many cores the job has. It has no job yet."""
    import dask_jobqueue

    options = dict(table)
    kind = {"slurm": dask_jobqueue.SLURMCluster, "pbs": dask_jobqueue.PBSCluster}[options.pop("kind")]
    cores = options.pop("cores", 1)
    resources = (
        {"job_cpu": cores}
        if kind is dask_jobqueue.SLURMCluster
        else {"resource_spec": f"select=1:ncpus={cores}:mem={options['memory'].replace(' ', '')}"}
    )
    # Whoever can reach a Dask scheduler can run code as its user, so it takes only this run's own certificate.
    safe = {
        "security": True,
        "protocol": "tls://",
        "scheduler_options": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        | options.pop("scheduler_options", {}),
    }
    try:
        return kind(cores=1, processes=1, **resources | safe | options)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cluster: {error}") from None


def outcomes_of(future: "Future[list[Outcome]]", count: int) -> list[Outcome]:
    """Raises RunError where the calls are not to blame, so that they are made again on resuming."""
    try:
        return future.result()
    except RunError:
        raise
    except Exception as error:
        if type(error).__name__ == "KilledWorker":
            return [Outcome({}, "Its Dask worker died at every attempt.")] * count
        lost = type(error).__name__ in ("CancelledError", "FutureCancelledError", "CommClosedError")
        cause = "The Dask scheduler was lost" if lost else f"A worker could not be used: {error!r}"
        raise RunError(f"{cause}. Every finished call is saved.") from None
