"""From a frozen result and the calls that tested it to what the user is told."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from sciml_opt.certification.certificate import Certificate
from sciml_opt.evaluation.journal import Call
from sciml_opt.optimizers.cspso import FRONT_SIZE
from sciml_opt.study.domain import Domain
from sciml_opt.study.evidence import Evidence, failure
from sciml_opt.study.frozen import Frozen
from sciml_opt.study.result import Calls, Design, Result, Stop, Violation
from sciml_opt.study.schedule import Schedule
from sciml_opt.study.survey import Designs, objectives
from sciml_opt.study.yardstick import central_range
from sciml_opt.surrogates.surrogate import Surrogate


def conclude(
    schedule: Schedule,
    calls: list[Call],
    frozen: Frozen,
    surrogate: Surrogate | None,
    stopped: Stop,
    rounds: list[dict[str, Any]],
) -> Result:
    study, problem = schedule.study, schedule.study.problem
    done = tuple(call for call in calls if call.outcome is not None)
    evidence = Evidence.of(problem, done)
    designs, per_round = frozen.returned(evidence), Counter(call.round for call in done)
    reasons = Counter(filter(None, (failure(problem, call.outcome) for call in done if call.outcome)))

    certificate, notes = None, []
    if study.certificate.calls != 0:
        own_calls = per_round[len(rounds)] if frozen.draws else 0
        certificate = frozen.certificate(
            evidence, study.certificate.coverage, study.certificate.confidence, own_calls
        )
        certificate = replace(certificate, advice=_advice(certificate, schedule, stopped, bool(len(designs))))
        if certificate.passed and 1 < len(frozen.designs) < 0.9 * FRONT_SIZE and schedule.allowance < 10:
            notes.append("The front was kept small so that the budget could certify it.")
    return Result(
        stopped=stopped,
        calls=Calls(per_round[0], len(done) - per_round[0], reasons.total()),
        designs=_listed(evidence, designs),
        certificate=certificate,
        rounds=tuple(
            {"round": k, "calls": per_round[k], "verdict": "unfinished"} | r for k, r in enumerate(rounds, 1)
        ),
        failures=dict(reasons.most_common()),
        least_violation=None if len(designs) else _least_violation(evidence, frozen, study.run.seed),
        notes=tuple(notes),
        study=study,
        surrogate=surrogate,
        region=_listed(evidence, frozen.region),
        history=done,
    )


def _listed(evidence: Evidence, designs: Designs) -> tuple[Design, ...]:
    problem = evidence.problem
    texts, signed = [o.text for o in problem.objectives], objectives(evidence, designs) * problem.signs
    return tuple(
        Design(
            problem.design(x),
            dict(zip(texts, f, strict=True)),
            dict(zip(problem.outputs, y, strict=True)),
            known,
        )
        for x, f, y, known in zip(
            designs.x, signed.tolist(), designs.y.tolist(), designs.verified.tolist(), strict=True
        )
    )


def _advice(certificate: Certificate, schedule: Schedule, stopped: Stop, feasible: bool) -> str:
    if certificate.passed:
        return ""
    if not feasible:
        return "There is no feasible design to certify."
    missed, cost = any(finding.misses for finding in certificate.sets.values()), schedule.round_cost()
    more = 10 if stopped == Stop.CONVERGED and not missed else max(schedule.thorough, schedule.spent // 2)
    remedy = f"Run it again in the same folder with budget = {schedule.spent + more + cost} or more"
    if (cap := schedule.study.certificate.calls) is not None and cap < schedule.certified + cost:
        remedy += f" and [certificate] calls = {schedule.certified + cost} or more"
    remedy += f": the next round takes up to {cost} calls"
    if missed:
        return f"{remedy}, once the surrogate has been refined. Or set a wider [certificate] tolerance."
    return f"{remedy}."


def _least_violation(evidence: Evidence, frozen: Frozen, seed: int) -> Violation | None:
    problem = evidence.problem
    texts = [constraint.text for constraint in problem.constraints + problem.exact]
    if not len(evidence.x):
        x = Domain(problem).least_breach(np.random.default_rng(seed))
        breach, texts = np.maximum(problem.exact_breach(x), 0), texts[len(problem.constraints) :]
    elif evidence.ok.any():
        x = evidence.x[evidence.ok]
        breach = frozen.yardstick.breach(problem, x, evidence.y[evidence.ok])
    else:
        return None
    scale = central_range(breach)
    row = int(np.argmin((breach / np.where(scale > 0, scale, 1)).sum(axis=1)))
    broken = {text: amount for text, amount in zip(texts, breach[row].tolist(), strict=True) if amount > 0}
    return Violation(problem.design(x[row]), broken)
