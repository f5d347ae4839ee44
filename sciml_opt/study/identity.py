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
            "criterion": str(study.run.criterion),
            "correlation": None if study.problem.mixing is None else study.problem.mixing.round(9).tolist(),
            "variable order": order,
        }
    )


def adopt(journal: Journal, study: Study, fingerprint: str, same_model: bool) -> None:
    """Record the study in a new journal, or raise if the journal holds another study's results."""
    variables = _as_stored({variable.name: variable.describe() for variable in study.problem.variables})
    now = {"variables": variables, "model": fingerprint, "seed": study.run.seed}
    before = journal.get("study") or now
    calls = list(journal.calls.values())
    if not any(call.outcome and any(v == v for v in call.outcome.outputs.values()) for call in calls):
        # No call gave a value, so there is nothing to mix: this is how a broken model gets mended.
        if before != now:
            with journal.together():
                journal.drop(calls)
                journal.put("progress", None)
                journal.put("study", now)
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
    if before["model"] != fingerprint and not same_model:
        raise InputError(
            f"The model has changed since the calls in {folder} were made. {fresh}, or pass --same-model "
            "(same_model=True in Python) if the edit cannot change its results."
        )
    returned = {name: None for call in calls if call.outcome for name in call.outcome.outputs}
    if returned and not Evidence.of(study.problem, calls).ok.any():
        study.problem.require_outputs(returned)
    journal.put("study", now)
