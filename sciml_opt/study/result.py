"""What a study found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sciml_opt.arrays import Array, Mask, central_range
from sciml_opt.certification.certificate import Certificate
from sciml_opt.evaluation.journal import Call
from sciml_opt.problem.problem import Problem
from sciml_opt.problem.study import Study
from sciml_opt.problem.variables import Value

if TYPE_CHECKING:
    from sciml_opt.surrogates.surrogate import Surrogate


class Stop(StrEnum):
    CONVERGED = "converged"
    BUDGET = "budget"
    EXHAUSTED = "exhausted"
    GIVEN = "given"
    DATA = "data"

    @property
    def explanation(self) -> str:
        return {
            Stop.CONVERGED: "The search converged: no further call was expected to improve the result.",
            Stop.BUDGET: "The search had used its part of the budget. A larger budget continues it.",
            Stop.EXHAUSTED: "The search ran out of allowed designs that it had not evaluated.",
            Stop.GIVEN: "The designs were given, so there was no search.",
            Stop.DATA: "These are the best designs that the table supports. No call was made to search.",
        }[self]


@dataclass(frozen=True)
class Design:
    """Values are in the user's own sign and units. They are rigorous if `verified`, else predicted."""

    variables: Mapping[str, Value]
    objectives: Mapping[str, float]
    outputs: Mapping[str, float]
    verified: bool


def listed(problem: Problem, x: Array, y: Array, verified: Mask) -> tuple[Design, ...]:
    """`y` holds the problem's quantities."""
    texts = [objective.text for objective in problem.objectives]
    signed = problem.terms(x, y)[:, : len(texts)] * problem.signs
    return tuple(
        Design(
            problem.design(row),
            dict(zip(texts, f, strict=True)),
            dict(zip(problem.quantities, q, strict=True)),
            known,
        )
        for row, f, q, known in zip(x, signed.tolist(), y.tolist(), verified.tolist(), strict=True)
    )


@dataclass(frozen=True)
class Calls:
    """`search + certificate` is every call made; `failed` counts those among them that gave no value."""

    search: int
    certificate: int
    failed: int

    @property
    def total(self) -> int:
        return self.search + self.certificate


@dataclass(frozen=True)
class Violation:
    """The design that came closest to being feasible, and by how much it breaks each constraint."""

    variables: Mapping[str, Value]
    constraints: Mapping[str, float]

    @classmethod
    def least(cls, problem: Problem, x: Array, breach: Array) -> Self | None:
        """`breach` has a column for each constraint with outputs, then for each exact one."""
        if not len(x):
            return None
        scale, texts = central_range(breach), [c.text for c in problem.constraints + problem.exact]
        row = int(np.argmin((breach / np.where(scale > 0, scale, 1)).sum(axis=1)))
        broken = {
            text: amount for text, amount in zip(texts, breach[row].tolist(), strict=True) if amount > 0
        }
        return cls(problem.design(x[row]), broken)


@dataclass(frozen=True)
class Result:
    stopped: Stop
    calls: Calls
    # The best design, or a well-spread front. Empty where nothing is feasible.
    designs: tuple[Design, ...]
    # None where none was asked for.
    certificate: Certificate | None
    # Each certificate round: the error that it spent, the calls that it planned and made, and its verdict.
    rounds: tuple[Mapping[str, Any], ...]
    # Why calls failed, and how many did for each reason.
    failures: Mapping[str, int]
    least_violation: Violation | None
    notes: tuple[str, ...]
    study: Study = field(repr=False)
    surrogate: "Surrogate | None" = field(repr=False)
    # Up to 5,000 feasible near-optimal designs, as predicted; and every finished call.
    region: tuple[Design, ...] = field(repr=False)
    history: tuple[Call, ...] = field(repr=False)
    fingerprint: str | None = field(repr=False)
    # The certificate's calls that have not been made.
    next_runs: tuple[Mapping[str, Value], ...] = field(repr=False)

    @property
    def ok(self) -> bool:
        """There is a design, and the certificate passed or none was asked for."""
        return bool(self.designs) and (self.certificate is None or self.certificate.passed)
