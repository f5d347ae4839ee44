"""What a study found."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sciml_opt.arrays import Array, Mask, central_range
from sciml_opt.certification.certificate import Certificate
from sciml_opt.errors import InputError, suggest
from sciml_opt.evaluation.journal import Call
from sciml_opt.problem.problem import Problem
from sciml_opt.problem.study import Study
from sciml_opt.problem.variables import Value
from sciml_opt.study.evidence import failure

if TYPE_CHECKING:
    import pandas

    from sciml_opt.surrogates.surrogate import Surrogate


class Stop(StrEnum):
    CONVERGED = "converged"
    BUDGET = "budget"
    EXHAUSTED = "exhausted"
    GIVEN = "given"
    DATA = "data"
    NOISE = "noise"

    @property
    def explanation(self) -> str:
        return {
            Stop.CONVERGED: "The search converged: no further call was expected to improve the result.",
            Stop.BUDGET: "The search had used its part of the budget. A larger budget continues it.",
            Stop.EXHAUSTED: "The search ran out of allowed designs that it had not evaluated.",
            Stop.GIVEN: "The designs were given, so there was no search.",
            Stop.DATA: "These are the best designs that the table supports. No call was made to search.",
            Stop.NOISE: "The search stopped because the model is noisy: two calls at the same point disagree.",
        }[self]


@dataclass(frozen=True)
class Design:
    """Values are in the user's own sign and units. They are rigorous if `verified`, else predicted."""

    variables: Mapping[str, Value]
    objectives: Mapping[str, float]
    outputs: Mapping[str, float]
    verified: bool
    # In a noisy study: a 95% interval for the mean of each objective and output, and the fresh calls behind it.
    intervals: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    replicates: int = 0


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

    @classmethod
    def predicted(cls, problem: Problem, x: Array, quantities: Array) -> Self | None:
        g = problem.terms(x, quantities)[:, len(problem.objectives) :]
        breach = np.hstack([np.where(problem.equalities, np.abs(g), g), problem.exact_breach(x)])
        return cls.least(problem, x, np.maximum(np.nan_to_num(breach, nan=np.inf), 0))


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
    # With one objective, the separate minima that the swarm mapped on the surrogate, best first.
    minima: tuple[Design, ...] = field(repr=False)
    history: tuple[Call, ...] = field(repr=False)
    fingerprint: str | None = field(repr=False)
    # The certificate's calls that have not been made.
    next_runs: tuple[Mapping[str, Value], ...] = field(repr=False)

    @property
    def ok(self) -> bool:
        """There is a design, and the certificate passed or none was asked for."""
        return bool(self.designs) and (self.certificate is None or self.certificate.passed)

    def is_row(self, design: Design) -> bool:
        """Whether a design's values come from a table of earlier runs, and from no call."""
        rows = (call.variables for call in self.history if call.role == "data")
        return not (design.verified or self.study.noisy) and design.variables in rows

    def table(self, designs: Sequence[Design] | None = None) -> tuple[list[str], list[list[object]]]:
        """A header and rows: variables, objectives, the other outputs, and what the values rest on."""
        problem, noisy = self.study.problem, self.study.noisy
        texts = [objective.text for objective in problem.objectives]
        names = list(
            dict.fromkeys([*(v.name for v in problem.variables if v.chosen), *texts, *problem.quantities])
        )
        bounded = [name for name in names if noisy and name in (*texts, *problem.outputs)]
        rows: list[list[object]] = [
            [
                *map({**design.outputs, **design.objectives, **design.variables}.get, names),
                *(end for name in bounded for end in design.intervals[name]),
                *[design.replicates] * noisy,
                design.verified,
            ]
            for design in (self.designs if designs is None else designs)
        ]
        return [
            *names,
            *(f"{name} {end}" for name in bounded for end in ("lower", "upper")),
            *["replicates"] * noisy,
            "verified",
        ], rows

    def call_table(self) -> tuple[list[str], list[list[object]]]:
        """Every finished call, with all that the model returned."""
        problem, done = self.study.problem, [(call, call.outcome) for call in self.history if call.outcome]
        inputs = [variable.name for variable in problem.variables]
        outputs = list({name: None for _, outcome in done for name in outcome.outputs if name not in inputs})
        rows: list[list[object]] = [
            [
                *map(call.variables.get, inputs),
                *map(outcome.outputs.get, outputs),
                call.role,
                failure(problem, outcome),
            ]
            for call, outcome in done
        ]
        return [*inputs, *outputs, "call role", "call failure"], rows

    def to_frame(self, rows: str = "designs") -> "pandas.DataFrame":
        """The "designs", the near-optimal "region", the "minima" or the "calls", as a data frame."""
        import pandas

        if rows not in (known := ("designs", "region", "minima", "calls")):
            raise InputError(f"There is no table {rows!r}. {suggest(rows, known)}")
        header, values = self.call_table() if rows == "calls" else self.table(getattr(self, rows))
        return pandas.DataFrame(values, columns=header)

    def _repr_html_(self) -> str:
        lines = (
            f"Certificate: {self.certificate or 'none was asked for.'}",
            self.stopped.explanation,
            *self.notes,
        )
        designs = (
            self.to_frame().to_html(max_rows=12) if self.designs else "<p>No feasible design was found.</p>"
        )
        return "".join(f"<p>{html.escape(line)}</p>" for line in lines) + designs
