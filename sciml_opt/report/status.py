"""A look at a study from outside, while it runs or waits."""

import contextlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import filelock
import numpy as np

from sciml_opt.errors import InputError
from sciml_opt.evaluation.journal import Call, Journal
from sciml_opt.problem.study import Study
from sciml_opt.report.summary import pairs
from sciml_opt.study.evidence import Evidence, failure
from sciml_opt.study.runner import JOURNAL, LOCK


@dataclass(frozen=True)
class Status:
    running: bool
    stage: str
    budget: int
    finished: int
    # Calls that have been chosen and have no result yet, and rows that came from tables.
    waiting: int
    earlier: int
    failures: Mapping[str, int]
    # For each objective, the best call that meets every inequality. Empty in a robust study.
    best: Mapping[str, Call]

    def __str__(self) -> str:
        lines = [
            f"{'Running' if self.running else 'Not running'}: {self.stage}.",
            f"Calls: {self.finished} of a budget of {self.budget} finished, {sum(self.failures.values())} of them failed; "
            f"{self.waiting} chosen and waiting."
            + f" {self.earlier} more rows came from tables."
            * bool(self.earlier),
            *(f"  {count} x {reason}" for reason, count in list(self.failures.items())[:3]),
        ]
        for text, call in self.best.items():
            lines += [
                f"Best call so far for {text}:",
                f"  {pairs(call.variables)}",
                f"  {pairs(call.outcome.outputs if call.outcome else {})}",
            ]
        return "\n".join(lines)


def _in_use(folder: Path) -> bool:
    try:
        with filelock.FileLock(folder / LOCK, timeout=0):
            return False
    except filelock.Timeout:
        return True
    except OSError:  # someone else's folder
        return False


def status(out: str | PathLike[str] = "out") -> Status:
    """It only reads, so it is safe beside a run."""
    folder = Path(out)
    if not (folder / JOURNAL).is_file():
        raise InputError(f"{folder} holds no study: it has no {JOURNAL}.")
    with contextlib.closing(Journal(folder / JOURNAL, reading=True)) as journal:
        progress, stated, calls = (
            journal.get("progress") or {},
            journal.get("stated"),
            list(journal.calls.values()),
        )
    if stated is None:
        return Status(_in_use(folder), "starting", 0, 0, 0, 0, {}, {})
    study = Study.from_record(stated)
    problem, done = study.problem, [call for call in calls if call.outcome]
    own = [call.outcome for call in done if call.outcome and call.role != "data"]
    stage, rounds = (
        "searching" if any(call.role not in ("initial", "data") for call in calls) else "sampling",
        progress.get("rounds", []),
    )
    if progress.get("testing"):
        stage = f"certificate round {len(rounds)}"
    elif progress.get("stopped"):
        stage = f"ended ({progress['stopped']})" + (
            f", last certificate round {rounds[-1].get('verdict')}" if rounds else ""
        )
    best = {}
    if done and not problem.statistics:
        evidence, m = Evidence.of(problem, done), len(problem.objectives)
        terms = problem.terms(evidence.x, evidence.y)
        met = (terms[:, m:][:, ~problem.equalities] <= 0).all(axis=1) & (
            problem.exact_breach(evidence.x) <= 0
        ).all(axis=1)
        rows = np.flatnonzero(evidence.ok & met & np.isfinite(terms).all(axis=1))
        best = {
            o.text: done[rows[np.argmin(terms[rows, j])]]
            for j, o in enumerate(problem.objectives)
            if len(rows)
        }
    reasons = Counter(reason.partition("\n")[0] for outcome in own if (reason := failure(problem, outcome)))
    return Status(
        _in_use(folder),
        stage,
        study.run.budget,
        len(own),
        len(calls) - len(done),
        len(done) - len(own),
        dict(reasons.most_common()),
        best,
    )
