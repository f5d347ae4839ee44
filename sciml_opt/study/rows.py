"""A table's rows as calls: earlier runs that start a study, and results that are told to it."""

import logging
from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.errors import InputError, suggest
from sciml_opt.evaluation.journal import Call, Journal, Outcome
from sciml_opt.problem.problem import Problem
from sciml_opt.problem.schema import MAX_BUDGET
from sciml_opt.problem.study import Study
from sciml_opt.problem.variables import Variable
from sciml_opt.tables.table import Table

log = logging.getLogger("sciml_opt")

# However few digits a row has kept, it must be within this share of each range of the point that it answers.
_ROUNDING = 0.02


def table_for(problem: Problem, given: object) -> Table:
    table = Table.of(given, [*(variable.name for variable in problem.variables), *problem.outputs])
    for note in table.notes:
        log.info(note)
    return table


def spare_columns(problem: Problem, table: Table) -> list[str]:
    """Those that are no variable, and no output of the goal."""
    used = {table.match(name) for name in (*problem.outputs, *(v.name for v in problem.variables))}
    return [name for name in table.names if name not in used]


def _column(table: Table, variable: Variable) -> tuple[Array, Array]:
    """Codes, and how far rounding may have moved each."""
    if variable.fixed and not variable.uncertain and table.match(variable.name) is None:
        return np.full(len(table), variable.ends[0]), np.zeros(len(table))
    if variable.categorical:
        return table.choices(variable.name, [*map(str, variable.values)]), np.zeros(len(table))
    low, high = variable.reach
    slack = np.minimum(table.resolutions(variable.name), _ROUNDING * (high - low or abs(high)))
    return table.numbers(variable.name, complete=True), slack + 1e-14 * max(-low, high)


@dataclass(frozen=True)
class Rows:
    """`x` is each row as written. `allowed` is the nearest point that the study knows, or NaN if rounding cannot
    explain the gap."""

    table: Table
    x: Array
    slack: Array
    allowed: Array

    @classmethod
    def of(cls, problem: Problem, table: Table) -> Self:
        x, slack = np.transpose([_column(table, variable) for variable in problem.variables], (1, 2, 0))
        allowed = np.column_stack(
            [v.nearest(column) for v, column in zip(problem.variables, x.T, strict=True)]
        )
        return cls(table, x, slack, np.where(np.abs(allowed - x) <= slack / 2, allowed, np.nan))

    def stray(self, problem: Problem, row: int) -> str | None:
        """Why a row lies outside the study's variables, if it does."""
        for variable in (
            v for v, code in zip(problem.variables, self.allowed[row], strict=True) if np.isnan(code)
        ):
            text = self.table.texts(variable.name)[row]
            hint = (
                suggest(text, map(str, variable.values))
                if variable.values
                else "They run from {:g} to {:g}.".format(*variable.reach)
            )
            return f"{self.table.place(row)}: {variable.name} = {text} is not among its values in the study. {hint}".strip()
        return None

    def outcomes(self, problem: Problem) -> list[Outcome]:
        """Other columns of numbers are kept as well, for a later goal."""
        table = self.table
        columns = {name: table.numbers(name) for name in problem.outputs}
        for name in filter(table.is_numeric, spare_columns(problem, table)):
            try:
                columns[name] = table.numbers(name)
            except InputError:
                log.info("The column %r is not all numbers, and the goal does not use it.", name)
        return [
            Outcome(dict(zip(columns, row, strict=True)))
            for row in np.transpose([*columns.values()]).tolist()
        ]


def earlier_runs(study: Study) -> list[Call]:
    """The rows of [data] that lie within the study's variables."""
    if study.data is None:
        return []
    problem = study.problem
    rows = Rows.of(problem, table_for(problem, study.data))
    if len(rows.x) > MAX_BUDGET:
        raise InputError(
            f"data.table has {len(rows.x):,} rows, past the limit of {MAX_BUDGET:,} for a study."
        )
    strays = [rows.stray(problem, row) for row in range(len(rows.x))]
    if all(strays):
        raise InputError(f"data.table has no row that the study can use. {next(iter(strays), '')}")
    if any(strays):
        log.warning(
            "%d row(s) of the table are left out. %s", sum(map(bool, strays)), next(filter(None, strays))
        )
    if unused := spare_columns(problem, rows.table):
        log.warning(
            "The study does not use the table's column(s) %s. Any input among them should be a variable.",
            ", ".join(unused),
        )
    found = zip(rows.allowed, rows.outcomes(problem), strays, strict=True)
    return [
        Call(0, "data", 0, problem.inputs(x), {"table": []}, outcome)
        for x, outcome, stray in found
        if not stray
    ]


def sync(journal: Journal, wanted: list[Call]) -> None:
    """Make the journal's rows from [data] those that the table has now."""

    def content(calls: list[Call]) -> Counter[str]:
        return Counter(repr((sorted(call.variables.items()), call.outcome)) for call in calls)

    held = [call for call in journal.calls.values() if "table" in call.expected]
    if content(held) != content(wanted):
        with journal.together():
            journal.drop(held)
            for call in wanted:
                journal.add(call.role, call.round, call.variables, call.expected, call.outcome)
            journal.put("data", (journal.get("data") or 0) + 1)


@dataclass(frozen=True)
class Told:
    """How many rows answered a point, were known already, and were new runs; the points still out; and the
    recorded rows that lack an output."""

    answered: int
    repeated: int
    unasked: int
    waiting: int
    failed: int


def record(study: Study, journal: Journal, table: Table) -> Told:
    """Match each row to the point that it answers. Either every row is recorded or none is."""
    problem, rows = study.problem, Rows.of(study.problem, table)
    asked = set(journal.get("asked") or ())
    calls = [call for call in journal.calls.values() if call.outcome or call.id in asked]
    known = np.reshape([problem.codes(call.variables) for call in calls], (-1, len(problem.variables)))
    span = np.array([np.ptp(variable.reach) or 1 for variable in problem.variables])
    answers: dict[int, Outcome] = {}
    new, repeats, echoed = [], [], set[int]()
    for row, outcome in enumerate(rows.outcomes(problem)):
        gaps = np.abs(known - rows.x[row])
        near = np.flatnonzero((gaps <= rows.slack[row]).all(axis=1))
        near = near[np.argsort((gaps[near] / span).max(axis=1), kind="stable")]
        said = {k: answers.get(k, calls[k].outcome) for k in near.tolist()}
        same = [k for k, old in said.items() if old and _agree(problem, old, outcome)]
        waiting = [k for k, old in said.items() if old is None]
        if study.noisy:
            # Replicates may tie. One with few digits is taken as new, unless more rows have come than are out.
            same = [k for k in same if k not in answers and k not in echoed]
            crowded = np.all(np.abs(rows.x[row:] - rows.x[row]) <= rows.slack[row], axis=1).sum() > len(
                waiting
            )
            values = np.array([outcome.outputs[name] for name in problem.outputs])
            same = (
                same
                if crowded or any(float(f"{value:.3g}") != value for value in values[np.isfinite(values)])
                else []
            )
        if same and not (waiting and (same[0] in echoed or (near[0] == waiting[0] and same[0] in answers))):
            echoed.add(same[0])
            repeats.append((waiting, outcome))
        elif waiting:
            answers[waiting[0]] = outcome
        elif not study.noisy and _usable(problem, outcome) and (lost := _lost(problem, calls, said)):
            answers[lost[0]] = outcome  # told as failed before, as the rest of a half-filled sheet is
        elif stray := rows.stray(problem, row):
            raise InputError(f"{stray} Nothing was recorded.")
        elif (
            len(near)
            and not study.noisy
            and (gaps[near[0]] <= 1e-6 * span).all()
            and _usable(problem, said[near[0]])
        ):
            raise InputError(
                f"{table.place(row)} has other outputs than were told for that point before. Nothing was recorded."
            )
        else:
            new.append((problem.inputs(rows.allowed[row]), outcome))
    # Rounding can make an answer look like an old row. A table that is told again has other old rows too.
    if not study.noisy and all(waiting for waiting, _ in repeats):
        unsure, repeats = repeats, []
        for waiting, outcome in unsure:
            if free := [k for k in waiting if k not in answers]:
                answers[free[0]] = outcome
            else:
                repeats.append((waiting, outcome))
    if journal.counts[None] + len(new) > MAX_BUDGET:
        raise InputError(f"A study takes up to {MAX_BUDGET:,} earlier runs. Nothing was recorded.")
    with journal.together():
        journal.store([calls[k] for k in answers], [*answers.values()])
        for variables, outcome in new:
            journal.add("data", 0, variables, {}, outcome)
    journal.note([calls[k] for k in answers], [*answers.values()])
    failed = sum(not _usable(problem, outcome) for outcome in (*answers.values(), *(o for _, o in new)))
    return Told(len(answers), len(repeats), len(new), len(asked.intersection(journal.pending)), failed)


def _lost(problem: Problem, calls: list[Call], said: dict[int, Outcome | None]) -> list[int]:
    return [k for k, old in said.items() if calls[k].role != "data" and not _usable(problem, old)]


def _usable(problem: Problem, outcome: Outcome | None) -> bool:
    return outcome is not None and bool(
        np.isfinite([outcome.outputs.get(name, np.nan) for name in problem.outputs]).all()
    )


def _agree(problem: Problem, old: Outcome, new: Outcome) -> bool:
    before, now = ([outcome.outputs.get(name, np.nan) for name in problem.outputs] for outcome in (old, new))
    return bool(np.allclose(before, now, rtol=1e-5, atol=0, equal_nan=True))
