"""Making sure that a journal is only continued by the study that wrote it."""

import json
from typing import Any

from sciml_opt.errors import InputError
from sciml_opt.evaluation.journal import Journal
from sciml_opt.problem.study import Study
from sciml_opt.study.evidence import Evidence


def _as_stored(value: Any) -> Any:
    return json.loads(json.dumps(value))


def settings(study: Study) -> Any:
    """What a result depends on, beyond the calls: these may change between runs in one folder."""
    certificate = study.certificate.model_dump(exclude={"calls"})
    order = [variable.name for variable in study.problem.variables]
    surrogate = " ".join(str(study.run.surrogate).split())
    return _as_stored(
        {
            "goal": study.goal.model_dump(),
            "certificate": certificate,
            "surrogate": surrogate,
            "criterion": getattr(study.run.criterion, "__qualname__", str(study.run.criterion)),
            "noisy": study.noisy,
            "correlation": None if study.problem.mixing is None else study.problem.mixing.round(9).tolist(),
            "variable order": order,
        }
    )


def refuse_a_search(journal: Journal) -> None:
    """For a test of given designs, before anything is written."""
    progress = journal.get("progress")
    if progress and progress["step"] and not progress["settings"]["designs"]:
        raise InputError(
            f"{journal.path.parent} holds a search, whose result would be lost. Certify into another folder."
        )


def adopt(journal: Journal, study: Study, fingerprint: str | None, same_model: bool) -> None:
    """Record the study in a new journal, or raise if the journal holds another study's results.

    With no `fingerprint`, the results are told from outside, and whoever tells them vouches for the model.
    """
    variables = _as_stored({variable.name: variable.describe() for variable in study.problem.variables})
    stored = journal.get("study") or {}
    fingerprint = fingerprint or stored.get("model")
    now = {"variables": variables, "model": fingerprint, "seed": study.run.seed}
    before, calls = stored or now, [call for call in journal.calls.values() if "table" not in call.expected]
    # Points that are out with the user may be running, so they are not forgotten.
    out = journal.pending.keys() & set(journal.get("asked") or ())
    if not out and not any(
        call.outcome and any(v == v for v in call.outcome.outputs.values()) for call in calls
    ):
        # No call gave a value, so there is nothing to mix: this is how a broken model gets mended.
        if before != now:
            with journal.together():
                journal.drop(list(journal.calls.values()))
                journal.put("progress", None)
                journal.put("study", now)
            calls = []
        before = now

    folder, fresh = journal.path.parent, "Use another output folder for the new study"
    if before["variables"] != variables:
        old = before["variables"]
        changed = ", ".join(sorted(name for name in old | variables if old.get(name) != variables.get(name)))
        raise InputError(
            f"The variables have changed since the calls in {folder} were made: {changed}. {fresh}."
        )
    if before["seed"] != now["seed"]:
        raise InputError(f"{folder} holds a run with seed {before['seed']}, not {now['seed']}. {fresh}.")
    if before["model"] not in (fingerprint, None) and not same_model:
        raise InputError(
            f"The model has changed since the calls in {folder} were made. {fresh}, or pass --same-model "
            "(same_model=True in Python) if the edit cannot change its results."
        )
    returned = {name: None for call in calls if call.outcome for name in call.outcome.outputs}
    if (
        returned
        and not any(c.outcome and c.outcome.reason for c in calls)
        and not Evidence.of(study.problem, calls).ok.any()
    ):
        study.problem.require_outputs(returned)
    with journal.together():
        journal.put("study", now)
        journal.put("stated", study.record())
