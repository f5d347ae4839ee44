"""The study loop with a model attached."""

import contextlib
import functools
import math
import queue
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING

import filelock

from sciml_opt.errors import InputError, RunError
from sciml_opt.evaluation.journal import Call, Journal, Outcome
from sciml_opt.evaluation.python_model import WRONG_TYPE
from sciml_opt.evaluation.workers import Workers, outcomes_of
from sciml_opt.problem.study import Study
from sciml_opt.study.evidence import failure

if TYPE_CHECKING:
    from sciml_opt.study.loop import Loop

JOURNAL, LOCK = "journal.sqlite", ".lock"
# A model that raises on this many calls in a row, and has never done otherwise, is taken to be broken.
_HOPELESS = 8
# The most rows that a vectorised model gets at once.
_VECTOR = 256

# Told of the call that is about to start, and of how many have finished and failed.
Watcher = Callable[[Call, int, int], None]


@contextlib.contextmanager
def claimed(out: Path) -> Iterator[Journal]:
    """The folder's journal, for this process alone."""
    # `status` takes the lock for an instant, to see whether a run holds it.
    lock = filelock.FileLock(out / LOCK, timeout=0.3)
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise RunError(f"Another run is using {out}. Wait for it, or choose another output folder.") from None
    except OSError as error:
        kind = RunError if error.errno == 28 else InputError
        raise kind(f"Cannot use {out} as the output folder: {error.strerror}.") from None
    try:
        with contextlib.closing(Journal(out / JOURNAL)) as journal:
            yield journal
    finally:
        lock.release()


def drive(loop: "Loop", workers: Workers, watch: Watcher) -> None:
    """Keep the workers busy until the study ends. No worker waits for another."""
    study, journal = loop.study, loop.journal
    outcomes = [call.outcome for call in journal.calls.values() if call.outcome and call.role != "data"]
    failed, earlier = sum(failure(study.problem, outcome) is not None for outcome in outcomes), len(outcomes)
    finished: queue.SimpleQueue[tuple[Sequence[Call], list[Outcome] | BaseException]] = queue.SimpleQueue()
    running: set[int] = set()
    jobs, thinking = 0, math.inf

    def arrived(calls: Sequence[Call], future: "Future[list[Outcome]]") -> None:
        """On a worker's thread, so that a call is on disk even while the next fit is under way."""
        try:
            journal.store(calls, found := outcomes_of(future, len(calls)))
            finished.put((calls, found))
        except BaseException as error:
            finished.put((calls, error))

    while True:
        # Where choosing a point takes a fair share of a call's time, a few are chosen ahead.
        brief = outcomes and outcomes[-1].seconds < 50 * thinking
        free = workers.count + (math.ceil(workers.count / 4) if brief and workers.count > 1 else 0) - jobs
        if free > 0:
            start = time.perf_counter()
            calls = loop.ask(free, running, _VECTOR if study.model and study.model.vectorized else 1)
            thinking = max(time.perf_counter() - start, 0.9 * thinking if thinking < math.inf else 0)
            for job in filter(None, (calls[k::free] for k in range(free))):
                watch(job[0], len(outcomes), failed)
                running.update(call.id for call in job)
                jobs += 1
                workers.submit(job).add_done_callback(functools.partial(arrived, job))
        if not jobs:
            return
        for some, found in [finished.get(), *(finished.get() for _ in range(finished.qsize()))]:
            if isinstance(found, BaseException):
                raise found
            journal.note(some, found)
            running.difference_update(call.id for call in some)
            jobs, outcomes[len(outcomes) :] = jobs - 1, found
            failed += sum(failure(study.problem, outcome) is not None for outcome in found)
        if failed == len(outcomes):
            _refuse_broken_model(study, outcomes, earlier)


def _refuse_broken_model(study: Study, outcomes: list[Outcome], earlier: int) -> None:
    """No call has succeeded yet. Raise if that looks like a mistake rather than a hard part of the space."""
    last = outcomes[-1]
    if last.reason is None and any(value == value for value in last.outputs.values()):
        study.problem.require_outputs(last.outputs)
    if last.reason and last.reason.startswith(WRONG_TYPE) and not last.reason.endswith("None."):
        raise InputError(last.reason)
    # A few NaN may be a hard part of the space, where an error is more often a mistake.
    patience = min(_HOPELESS, study.run.budget) if all(o.reason for o in outcomes) else 3 * _HOPELESS
    if len(outcomes) - earlier >= patience:
        raise RunError(
            f"All {len(outcomes)} calls so far have failed. The last: {failure(study.problem, last)}\n"
            "Mend the model and run again, or run again as it is to keep looking."
        )
