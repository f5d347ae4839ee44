"""Testing designs that came from elsewhere: a saved surrogate's predictions for them, or a table's own claims."""

import hashlib
import itertools
import re
from dataclasses import replace

import numpy as np

from sciml_opt.arrays import Array, distinct_rows
from sciml_opt.certification.bounds import Claim
from sciml_opt.certification.sampling import draw
from sciml_opt.errors import InputError
from sciml_opt.problem.study import Study
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.plain.frozen import FrozenFront, Sample
from sciml_opt.study.plain.strategy import Plain
from sciml_opt.study.plain.survey import Designs
from sciml_opt.study.plain.yardstick import TOLERANCE, Yardstick
from sciml_opt.study.rows import Rows, spare_columns
from sciml_opt.study.schedule import Schedule
from sciml_opt.surrogates.surrogate import Surrogate
from sciml_opt.tables.table import Table


class Audit(Plain):
    """No search and no refinement: one round on the table as it stands."""

    searches = False

    def __init__(self, study: Study, table: Table, surrogate: Surrogate | None) -> None:
        super().__init__(study)
        problem, rows = study.problem, Rows.of(study.problem, table)
        if stray := next(filter(None, (rows.stray(problem, row) for row in range(len(table)))), None):
            raise InputError(stray)
        if len(broken := np.flatnonzero(~self.domain.allowed(rows.allowed))):
            text = problem.exact[int(np.argmax(problem.exact_breach(rows.allowed[broken[:1]]) > 0))].text
            raise InputError(f"{table.place(int(broken[0]))} breaks {text!r}, which needs no call to see.")
        y = self._claimed(table) if surrogate is None else self._predicted(rows.allowed, surrogate)
        distinct = distinct_rows(rows.allowed)
        claims = np.hstack([rows.allowed, np.nan_to_num(y)])
        if len(clashes := np.setdiff1d(distinct_rows(claims), distinct)) and surrogate is None:
            raise InputError(f"{table.place(int(clashes[0]))} repeats a design, but claims other outputs.")
        self.x, self.y = rows.allowed[distinct], y[distinct]
        self.identity = hashlib.sha256(self.x.tobytes() + self.y.tobytes()).hexdigest()

    def _claimed(self, table: Table) -> Array:
        """An output that the table leaves out is NaN: its constraints are checked, but no value."""
        if not any(map(table.match, self.problem.outputs)):
            raise InputError(
                f"{table.source} claims no value to test. Add a column for {self.problem.outputs[0]!r}, or pass a surrogate."
            )
        names = self.problem.outputs
        for name, column in itertools.product(names, spare_columns(self.problem, table)):
            if not table.match(name) and name.casefold() in re.split(r"[\W_]+", column.casefold()):
                raise InputError(
                    f"{table.source} has no column {name!r}. Rename {column!r} to test it, or remove it."
                )
        return np.column_stack(
            [
                table.numbers(n, complete=True) if table.match(n) else np.full(len(table), np.nan)
                for n in names
            ]
        )

    def _predicted(self, x: Array, surrogate: Surrogate) -> Array:
        problem, names = self.problem, [column.name for column in surrogate.columns]
        designs = Table.of([problem.inputs(row) for row in x])
        if None in names and len(names) != len(problem.variables):
            raise InputError(
                f"The surrogate has {len(names)} unnamed inputs, and the study {len(problem.variables)} variables."
            )
        given = [list(problem.inputs(row).values()) for row in x] if None in names else designs
        y = surrogate.predict(given).reshape(len(x), -1)
        outputs = [name.casefold() for name in surrogate.outputs]
        if (
            outputs[0] in ("y", "y0")
            and len(outputs) == len(problem.outputs)
            and set(outputs).isdisjoint(problem.outputs)
        ):
            return y  # fitted on arrays, so its outputs have no names of their own
        if missing := [name for name in problem.outputs if name.casefold() not in outputs]:
            raise InputError(
                f"The surrogate has no output {missing[0]!r}. It has {', '.join(surrogate.outputs)}."
            )
        return y[:, [outputs.index(name.casefold()) for name in problem.outputs]]

    def _yardstick(self) -> Yardstick:
        """1% of each output's range over the table; of its size, where the designs hardly differ in it. In a long
        table, a few wild claims do not widen it."""
        problem, given = self.problem, self.study.certificate.tolerance
        central = np.clip(self.y, *np.quantile(self.y, [0.05, 0.95] if len(self.y) > 20 else [0, 1], axis=0))
        size, span = np.abs(central).max(axis=0), np.ptp(central, axis=0)
        usual = TOLERANCE * np.where(span > 1e-4 * size, span, size) + 1e-12
        tolerance = np.array([given.get(name, own) for name, own in zip(problem.outputs, usual, strict=True)])
        tolerance[np.isnan(size)] = np.inf
        m, finite = len(problem.objectives), np.nan_to_num(tolerance, posinf=0)
        x, y = self.x[:1], np.nan_to_num(self.y[:1])
        band = np.abs(problem.terms(x, y + np.diag(finite)[:, None]) - problem.terms(x, y)).sum(axis=0)[0, m:]
        return Yardstick(
            problem.outputs, tolerance, np.ones(m), np.ones(m), np.nan_to_num(band) * problem.equalities
        )

    def round_cost(self, schedule: Schedule, front: int) -> int:
        return Claim(len(self.x), 0, self.study.certificate.coverage, schedule.error).draws_needed()

    def freeze(
        self,
        evidence: Evidence,
        surrogate: Surrogate | None,
        schedule: Schedule,
        start: Array,
        ample: int,
        rng: np.random.Generator,
    ) -> FrozenFront:
        claim = Claim(len(self.x), 0, self.study.certificate.coverage, schedule.error)
        plan = claim.plan(most=schedule.allowance)
        # A short list is evaluated whole.
        plan = replace(plan, draws=len(self.x)) if len(self.x) <= min(20, schedule.allowance) else plan
        rows, designs = draw(plan, self.x, rng), Designs(self.x, self.y, np.zeros(len(self.x), bool))
        sample = Sample(plan, self.x[rows], np.nan_to_num(self.y[rows]))
        return FrozenFront(
            designs, self._yardstick(), designs[rows[:0]], designs[rows[:0]], {"designs": sample}, whole=True
        )
