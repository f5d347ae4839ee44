"""The study loop with a model attached."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from sciml_opt.errors import InputError, RunError
from sciml_opt.evaluation.journal import Call, Journal, Outcome
from sciml_opt.evaluation.python_model import WRONG_TYPE, PythonModel
from sciml_opt.problem.study import Study
from sciml_opt.study.evidence import failure
from sciml_opt.study.identity import adopt
from sciml_opt.study.result import Result

JOURNAL = "journal.sqlite"
# A model that raises on this many calls in a row, and has never done otherwise, is taken to be broken.
_HOPELESS = 10

# Told of the call that is about to start, and of how many have finished and failed.
Watcher = Callable[[Call, int, int], None]


@contextlib.contextmanager
def claimed(out: Path) -> Iterator[Journal]:
    """The folder's journal, for this process alone."""
    lock = filelock.FileLock(out / ".lock", blocking=False)
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise RunError(f"Another run is using {out}. Wait for it, or choose another output folder.") from None
    except OSError as error:
        raise InputError(f"Cannot use {out} as the output folder: {error.strerror}.") from None
    try:
        with contextlib.closing(Journal(out / JOURNAL)) as journal:
            yield journal
    finally:
        lock.release()


def run_study(study: Study, model: PythonModel, journal: Journal, same_model: bool, watch: Watcher) -> Result:
    adopt(journal, study, model.fingerprint, same_model)
    from sciml_opt.study.loop import Loop  # imports torch, which an input error need not wait for

    loop = Loop(study, journal)
    outcomes = [call.outcome for call in journal.calls.values() if call.outcome]
    failed, earlier = sum(failure(study.problem, outcome) is not None for outcome in outcomes), len(outcomes)
    while call := loop.ask():
        watch(call, len(outcomes), failed)
        outcomes.append(model(call.variables))
        loop.tell(call, outcomes[-1])
        failed += failure(study.problem, outcomes[-1]) is not None
        if failed == len(outcomes):
            _refuse_broken_model(study, outcomes, earlier)
    return loop.result()


def _refuse_broken_model(study: Study, outcomes: list[Outcome], earlier: int) -> None:
    """No call has succeeded yet. Raise if that looks like a mistake rather than a hard part of the space."""
    last = outcomes[-1]
    if last.reason is None:
        if any(value == value for value in last.outputs.values()):
            study.problem.require_outputs(last.outputs)
    elif last.reason.startswith(WRONG_TYPE) and not last.reason.endswith("None."):
        raise InputError(last.reason)
    elif len(outcomes) - earlier >= min(_HOPELESS, study.run.budget) and all(o.reason for o in outcomes):
        raise RunError(
            f"All {len(outcomes)} calls so far have failed. The last: {last.reason}\n"
            "Mend the model and run again, or run again as it is to keep looking."
        )
