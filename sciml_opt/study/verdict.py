"""From a frozen result and the calls that tested it to what the user is told."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from sciml_opt.arrays import central_range
from sciml_opt.certification.certificate import Certificate, Interval, Verdict, joint_verdict
from sciml_opt.evaluation.journal import Call
from sciml_opt.study.domain import Domain
from sciml_opt.study.evidence import Evidence, failure
from sciml_opt.study.result import Calls, Result, Stop, Violation
from sciml_opt.study.schedule import Schedule
from sciml_opt.study.strategy import Frozen
from sciml_opt.study.twins import disagreement
from sciml_opt.surrogates.surrogate import Surrogate


def conclude(
    schedule: Schedule,
    calls: list[Call],
    frozen: Frozen,
    surrogate: Surrogate | None,
    stopped: Stop,
    rounds: list[dict[str, Any]],
    fingerprint: str | None,
) -> Result:
    study, problem = schedule.study, schedule.study.problem
    done = tuple(call for call in calls if call.outcome is not None)
    evidence, own = Evidence.of(problem, done), [call for call in done if call.role != "data"]
    designs, per_round = frozen.returned(evidence), Counter(call.round for call in own)
    reasons = Counter(filter(None, (failure(problem, call.outcome) for call in own if call.outcome)))

    noise = (
        None
        if study.noisy or not own
        else disagreement(Domain(problem), evidence, study.certificate.tolerance)
    )
    notes = [*frozen.notes(evidence, schedule), *_oddities(evidence, done)]
    if noise:
        stopped, designs = Stop.NOISE, tuple(replace(design, verified=False) for design in designs)
        remedy = (
            "Pass its seed as a variable, or fix it."
            if problem.statistics
            else "Set noisy = true under [model] and run again: the calls are reused."
        )
        notes = [f"The model is noisy ({noise}), so these designs may be lucky draws. {remedy}"]

    certificate = None
    if study.certificate.calls != 0:
        own_calls = per_round[len(rounds)] if frozen.draws else 0
        certificate = frozen.certificate(
            evidence, study.certificate.coverage, study.certificate.confidence, own_calls
        )
        certificate = _with_claims(certificate, study.claims)
        if noise and certificate.passed:
            certificate = replace(certificate, verdict=Verdict.INCONCLUSIVE, sets={}, intervals=())
        advice = _advice(certificate, schedule, stopped, bool(len(designs)))
        certificate = replace(certificate, advice=advice and (frozen.obstacle(evidence) or advice))
    return Result(
        stopped=stopped,
        calls=Calls(per_round[0], len(own) - per_round[0], reasons.total()),
        designs=designs,
        certificate=certificate,
        rounds=tuple(
            {"round": k, "calls": per_round[k], "verdict": "unfinished"} | r for k, r in enumerate(rounds, 1)
        ),
        failures=_grouped(reasons),
        least_violation=None if len(designs) else _least_violation(evidence, frozen, study.run.seed),
        notes=tuple(notes),
        study=study,
        surrogate=surrogate,
        region=frozen.near_optimal(evidence),
        minima=frozen.mapped(evidence),
        history=done,
        fingerprint=fingerprint,
        next_runs=tuple(problem.inputs(p.x) for p in frozen.outstanding(evidence)),
    )


def _grouped(reasons: Counter[str]) -> dict[str, int]:
    """Reasons that differ only in their decimal numbers count as one, under the first of them."""
    first: dict[str, str] = {}
    lines = (reason.partition("\n")[0] for reason in reasons.elements())
    kinds = Counter(first.setdefault(re.sub(r"-?\d+\.\d+(e[-+]?\d+)?", "", line), line) for line in lines)
    return dict(kinds.most_common())


def _oddities(evidence: Evidence, done: tuple[Call, ...]) -> list[str]:
    """Signs that the model or the table is not what its user takes it for."""
    problem, y, notes = evidence.problem, evidence.y[evidence.ok], []
    if len(y) >= 8 and (
        flat := [name for name, own in zip(problem.outputs, y.T, strict=True) if not np.ptp(own)]
    ):
        notes.append(f"{', '.join(flat)} never changed. Check that the variables reach the model.")
    rows = Evidence.of(problem, (call for call in done if call.role == "data"))
    called, truth = evidence.lookup(rows.x)
    for row, k in np.argwhere(called[:, None] & (np.abs(truth - rows.y) > 0.01 * central_range(evidence.y)))[
        :1
    ]:
        notes.append(
            f"The table has {problem.outputs[k]} = {rows.y[row, k]:.6g} in a row where the model gives "
            f"{truth[row, k]:.6g}. Check its other rows."
        )
    return notes


def _with_claims(certificate: Certificate, claims: dict[str, float]) -> Certificate:
    """An objective that another tool has claimed takes the place of the one reported here."""

    def moved(own: Interval) -> Interval:
        shift = claims.get(own.term, own.value) - own.value
        return replace(own, value=own.value + shift, least=own.least + shift, most=own.most + shift)

    intervals = tuple(map(moved, certificate.intervals))
    verdict = joint_verdict(intervals) if claims and certificate.passed else certificate.verdict
    return replace(certificate, intervals=intervals, verdict=verdict)


def _advice(certificate: Certificate, schedule: Schedule, stopped: Stop, feasible: bool) -> str:
    if certificate.passed:
        return ""
    if stopped == Stop.NOISE:
        return "A noisy model cannot be certified as a deterministic one."
    if not feasible:
        return "There is no feasible design to certify."
    if stopped == Stop.DATA and schedule.study.model is None:
        return "The runs in next_runs.csv would certify it: make them, add their outputs and pass the file to tell."
    if stopped == Stop.GIVEN:
        short = certificate.calls < certificate.calls_needed
        return f"A pass takes a budget of {certificate.calls_needed}." if short else ""
    missed, cost = certificate.contradicted, schedule.round_cost()
    more = 10 if stopped == Stop.CONVERGED and not missed else max(schedule.thorough, schedule.spent // 2)
    more = max(more, cost) if schedule.study.noisy else more
    remedy = f"Run it again in the same folder with budget = {schedule.spent + more + cost} or more"
    if (cap := schedule.study.certificate.calls) is not None and cap < schedule.certified + cost:
        remedy += f" and [certificate] calls = {schedule.certified + cost} or more"
    remedy += f": {'at this noise level ' * schedule.study.noisy}the next round takes up to {cost} calls"
    if missed:
        return f"{remedy}, once the surrogate has been refined. Or set a wider [certificate] tolerance."
    return f"{remedy}."


def _least_violation(evidence: Evidence, frozen: Frozen, seed: int) -> Violation | None:
    if len(evidence.x):
        return frozen.least_violation(evidence)
    problem = evidence.problem
    x = Domain(problem).least_breach(np.random.default_rng(seed))
    return Violation.least(
        problem, x, np.hstack([np.zeros((1, len(problem.constraints))), problem.exact_breach(x)])
    )
