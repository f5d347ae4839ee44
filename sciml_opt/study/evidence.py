"""The finished calls as arrays, read in the light of the current goal."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from sciml_opt.arrays import Array, Index, Mask
from sciml_opt.evaluation.journal import Call, Outcome
from sciml_opt.infill.failures import FailureMap
from sciml_opt.problem.problem import Problem


def failure(problem: Problem, outcome: Outcome) -> str | None:
    """Why a call gave no usable value, if it gave none."""
    if outcome.reason is not None:
        return outcome.reason
    for name in problem.outputs:
        if name not in outcome.outputs:
            return f"{name} is missing"
        if not np.isfinite(value := outcome.outputs[name]):
            return f"{name} is {'not a number' if np.isnan(value) else 'infinite'}"
    return None


@dataclass(frozen=True)
class Evidence:
    """One row for each finished call, in order. `y` is NaN where the call failed."""

    problem: Problem
    x: Array
    y: Array
    roles: np.ndarray
    # What the surrogate expected when the point was chosen; NaN where there was no surrogate.
    expected: Array
    expected_std: Array
    # Each call's certificate round, and the noise variance that the model reported; NaN where it did not.
    rounds: Index
    variance: Array

    @classmethod
    def of(cls, problem: Problem, calls: Iterable[Call]) -> Self:
        done = [(call, call.outcome) for call in calls if call.outcome is not None]
        # Where a certificate has called the model at a table's row, the model has the last word.
        tested = {tuple(call.variables.values()) for call, _ in done if call.role == "designs"}
        done = [(c, o) for c, o in done if c.role != "data" or tuple(c.variables.values()) not in tested]
        names = problem.outputs
        x = np.reshape([problem.codes(call.variables) for call, _ in done], (-1, len(problem.variables)))
        y, variance = (
            np.reshape(
                [[outcome.outputs.get(k, np.nan) for k in keys] for _, outcome in done], (-1, len(names))
            )
            for keys in (names, [f"{name}_variance" for name in names])
        )
        y[~np.isfinite(y).all(axis=1)] = np.nan
        expected = [[call.expected.get(k, [np.nan] * 2) for k in names] for call, _ in done]
        roles = np.array([call.role for call, _ in done], dtype=str)
        mean, std = np.reshape(expected, (-1, len(names), 2)).transpose(2, 0, 1)
        return cls(
            problem, x, y, roles, mean, std, np.array([call.round for call, _ in done], dtype=int), variance
        )

    def __getitem__(self, rows: Index | Mask) -> Self:
        return type(self)(self.problem, *(getattr(self, field.name)[rows] for field in fields(self)[1:]))

    @cached_property
    def ok(self) -> Mask:
        return np.all(np.isfinite(self.y), axis=1)

    @cached_property
    def initial(self) -> Mask:
        return self.ok & np.isin(self.roles, ("initial", "data"))

    def lookup(self, x: Array) -> tuple[Mask, Array]:
        """Which of these points have been called, and their rigorous outputs. A table's row is no call."""
        where = {row.tobytes(): i for i, row in enumerate(self.x + 0.0) if self.roles[i] != "data"}
        rows = np.array([where.get(row.tobytes(), -1) for row in x + 0.0], dtype=int)
        return rows >= 0, np.vstack([self.y, np.full(self.y.shape[1], np.nan)])[rows]

    def failure_map(self, u: Array) -> FailureMap | None:
        """`u` is x, scaled. None while no call has failed."""
        return None if self.ok.all() else FailureMap(u[self.ok], u[~self.ok], 1 - self.ok[-12:].mean())

    def inflation(self) -> Array:
        """For each output, how much larger the recent fresh errors were than their standard deviations."""
        rows = np.flatnonzero(self.ok & np.isfinite(self.expected).all(axis=1))[-20:]
        if len(rows) < 3:
            return np.full(self.y.shape[1], 1.5)
        scores = np.abs(self.y[rows] - self.expected[rows]) / (self.expected_std[rows] + 1e-300)
        return np.clip(np.quantile(scores, 0.75, axis=0) / 1.15, 1, 4)
