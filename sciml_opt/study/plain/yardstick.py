"""What the certificate checks and how closely: the scales, tolerances and the near-optimal band."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from sciml_opt.arrays import Array, Mask, central_range
from sciml_opt.problem.problem import Problem
from sciml_opt.study.evidence import Evidence

TOLERANCE, NEAR = 0.01, 0.05


@dataclass(frozen=True)
class Yardstick:
    """The checked quantities are every output, then each objective that is more than one output."""

    names: tuple[str, ...]
    tolerance: Array
    # For each objective: its scale, and the size of gain that the search measures itself against.
    scale: Array
    reach: Array
    # For each constraint, how far an equality may be off. 0 for an inequality.
    band: Array

    @classmethod
    def measure(cls, evidence: Evidence, given: Mapping[str, float], x: Array, y: Array) -> Self:
        """`x` and `y` are the best designs as now known or predicted; there may be none."""
        problem, m, k = evidence.problem, len(evidence.problem.objectives), evidence.y.shape[1]

        if not evidence.ok.any():
            return cls(
                problem.outputs,
                np.full(k, np.nan),
                np.ones(m),
                np.ones(m),
                np.zeros(len(problem.constraints)),
            )

        def table(x: Array, y: Array) -> Array:
            return np.hstack([y, problem.terms(x, y)[:, :m]])

        start, seen, best = (
            *(table(evidence.x[r], evidence.y[r]) for r in (evidence.initial, evidence.ok)),
            table(x, y),
        )
        start = start if len(start) > 1 else seen
        round_off = 1e-9 * np.nan_to_num(
            np.median(np.abs(best if len(best) else seen), axis=0), posinf=0
        ) + 1e-12 * (central_range(seen) == 0)
        usual = central_range(start)
        usual = np.where(usual > round_off, usual, np.nan_to_num(np.ptp(seen, axis=0), posinf=0))
        scale = reach = usual[k:]
        if len(best):
            # How far the better quarter of the first sample is from the best: unlike a range, this is not
            # set by the worst designs where outputs span orders of magnitude.
            away = np.nan_to_num(np.abs(start[:, k:] - best[:, k:].min(axis=0)), nan=1e300, posinf=1e300)
            reach = np.clip(np.quantile(away, 0.25, axis=0), 1e-6 * scale, scale)
            span = np.ptp(best[:, k:], axis=0)
            # Objectives that do not conflict leave a front with no width, and are scaled like a single one.
            wide = span > 1e-4 * reach
            scale, reach = np.where(wide, span, scale), np.where(wide, span, reach)
        scale, reach = (
            np.maximum(scale, round_off[k:] / TOLERANCE),
            np.maximum(reach, round_off[k:] / TOLERANCE),
        )

        constrained = {name for constraint in problem.constraints for name in constraint.names}
        scales = dict(zip(problem.outputs, np.maximum(usual, round_off / TOLERANCE).tolist(), strict=False))
        for objective, size in zip(problem.objectives, scale.tolist(), strict=True):
            outputs = [name for name in objective.expression.names if name in problem.outputs]
            if outputs and (name := objective.expression.bare):
                scales[name] = min(size, scales[name]) if name in constrained else size
            elif objective.text in given or not set(outputs) <= given.keys():
                scales[objective.text] = size
        tolerance = np.array([given.get(name, TOLERANCE * size) for name, size in scales.items()])

        rows = evidence.initial if evidence.initial.any() else evidence.ok
        at, outputs_at = evidence.x[rows], evidence.y[rows]
        residuals = problem.terms(at, outputs_at)[:, m:]

        def band() -> Array:
            """An equality may be off by as much as its outputs' tolerances can move it."""
            with np.errstate(invalid="ignore"):
                moved = problem.terms(at, outputs_at + np.diag(tolerance[:k])[:, None])[..., m:] - residuals
            return np.median(np.nan_to_num(np.abs(moved), posinf=0).sum(axis=0), axis=0) * problem.equalities

        # Where an output spans orders of magnitude, 1% of its range would make an equality meaningless.
        # How far the nearer quarter of the sample is from meeting it gives a scale that does not.
        nearby = 8 * np.quantile(np.nan_to_num(np.abs(residuals), nan=1e300, posinf=1e300), 0.25, axis=0)
        for j in np.flatnonzero(problem.equalities & (nearby > 0)):
            if (excess := band()[j] / (TOLERANCE * nearby[j])) > 1:
                # The sample may still be far from it, so the size of the number to be met counts too.
                sides = problem.constraints[j].comparison.small, problem.constraints[j].comparison.large
                for target in filter(None, (abs(float(side({}))) for side in sides if not side.names)):
                    excess *= np.clip(nearby[j] / target, 1, 100)
                columns = list(problem.columns_of(set(problem.constraints[j].names) - given.keys()))
                tolerance[columns] = np.maximum(tolerance[columns] / excess, round_off[columns])
        return cls(tuple(scales), tolerance, scale, reach, band())

    @property
    def delta(self) -> Array:
        return NEAR * self.scale

    def checked(self, problem: Problem, x: Array, y: Array) -> Array:
        """The checked quantities, in the user's own sign. Leading axes of y broadcast."""
        values = problem.values(x, y)
        formulas = {objective.text: objective.expression for objective in problem.objectives}
        parts = [values[name] if name in problem.outputs else formulas[name](values) for name in self.names]
        return np.stack(parts, axis=-1)

    def breach(self, problem: Problem, x: Array, y: Array, share: float = 1.0) -> Array:
        """For rigorous outputs, each constraint's breach: those with outputs, then the exact ones.

        It is 0 where the constraint holds. `share` narrows the equalities' band.
        """
        g = problem.terms(x, y)[:, len(problem.objectives) :]
        g = np.hstack(
            [np.where(problem.equalities, np.abs(g) - share * self.band, g), problem.exact_breach(x)]
        )
        return np.where(np.isnan(g), np.inf, np.maximum(g, 0))

    def feasible(self, problem: Problem, x: Array, y: Array, share: float = 1.0) -> Mask:
        finite = np.isfinite(np.hstack([y, problem.terms(x, y)[:, : len(problem.objectives)]])).all(axis=1)
        return finite & ~self.breach(problem, x, y, share).any(axis=1)
