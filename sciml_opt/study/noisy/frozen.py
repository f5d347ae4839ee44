"""A noisy result frozen for testing: fresh replicates must confirm the predicted means."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import stdtrit

from sciml_opt.arrays import Array, Mask, distinct_rows
from sciml_opt.certification.certificate import Certificate, Interval, Verdict, joint_verdict
from sciml_opt.study.domain import among
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.noisy import replication
from sciml_opt.study.noisy.survey import Survey
from sciml_opt.study.result import Design, Violation, listed
from sciml_opt.study.schedule import Schedule
from sciml_opt.study.strategy import Frozen, Proposal

_ASSUMPTION = "The intervals assume independent calls, and no rare outcome so large that the replicates missed its effect."
# The surrogate's own 95% interval takes its settings as known. This factor makes up for their being estimates.
_WIDENING = 1.3
# Fewer fresh replicates than this say less than the surrogate does.
_TELLING = 8


def _rare(survey: Survey) -> Array:
    """0 for an output that is no count or flag: one with no value that several designs share."""
    calls = survey.evidence[survey.evidence.ok]
    y, errors = calls.y[distinct_rows(calls.x)], np.nanmax(np.abs(survey.surrogate.held_out().errors), axis=0)
    shared = np.array([np.unique(column, return_counts=True)[1].max() > 2 for column in y.T])
    jumps = shared & (errors > 0.01 * np.ptp(calls.y, axis=0))
    return np.where(np.isin(calls.y, (0, 1)).all(axis=0), 1, errors * jumps)


@dataclass(frozen=True)
class FrozenMeans(Frozen):
    # The designs, their predicted means and both ends of the 95% intervals. The first `claimed` are tested.
    x: Array
    y: Array
    ends: Array
    claimed: int
    replicates: int
    needed: int
    round: int
    error: float
    tolerance: Array
    band: Array
    # For each output, the size of a rare outcome that tied replicates could have missed.
    rare: Array
    # Where there is no design: those that came closest, and their predicted means.
    closest: Array
    closest_y: Array

    @classmethod
    def nothing(cls, x: Array, y: Array) -> Self:
        return cls(
            x[:0],
            y[:0],
            np.array([y[:0]] * 2),
            0,
            0,
            0,
            0,
            0.0,
            np.full(y.shape[1], np.nan),
            np.empty(0),
            np.empty(0),
            x,
            y,
        )

    @classmethod
    def of(cls, survey: Survey) -> Self:
        schedule, surrogate, yardstick = survey.schedule, survey.surrogate, survey.yardstick
        if not len(survey.front):
            return cls.nothing(survey.closest, surrogate.mean(survey.closest))
        replicates = survey.replicates if survey.designs else min(survey.replicates, schedule.allowance)
        anchors = survey.anchors[: None if replicates >= _TELLING else 0]
        x = survey.returned(survey.anchors)
        y, std = survey.belief.outputs(x)
        freedom = (
            max(len(survey.sampled) - survey.domain.dims - 2, 2) + len(surrogate.y) - len(survey.sampled)
        )
        tolerance = yardstick.tolerance[: y.shape[1]]
        if len(anchors):
            # Where the noise is uneven, the default follows the designs that are tested.
            given = [name in survey.given for name in survey.problem.outputs]
            tolerance = np.where(
                given, tolerance, np.maximum(tolerance, surrogate.noise_std(anchors).max(axis=0) / 2)
            )
        needed = replication.sizes(round(schedule.noise, 2), schedule.error)[1]
        ends = y + np.multiply.outer([-1, 1], _WIDENING * stdtrit(freedom, 0.975) * std)
        evidence = survey.evidence
        if len(seen := evidence.y[evidence.ok & (evidence.roles == "confirm") & among(evidence.x, x[:1])]):
            # A surrogate errs most at its own optimum, so the interval also takes in what fresh calls there say.
            noise = np.maximum(surrogate.noise_std(x[:1])[0], seen.std(axis=0))
            own = seen.mean(axis=0) + np.outer(
                [-1, 1], stdtrit(len(seen) + 4, 0.975) * noise / np.sqrt(len(seen))
            )
            ends[:, 0] = np.minimum(ends[0, 0], own[0]), np.maximum(ends[1, 0], own[1])
        counts = len(anchors), replicates, needed, schedule.rounds + 1
        return cls(
            x, y, ends, *counts, schedule.error, tolerance, yardstick.band, _rare(survey), x[:0], y[:0]
        )

    @property
    def draws(self) -> int:
        return self.claimed * self.replicates

    @property
    def can_pass(self) -> bool:
        return self.claimed > 0 and self.replicates >= replication.FEWEST

    def _fresh(self, evidence: Evidence) -> list[Array]:
        """Each tested design's outputs in this round. Rows told beyond the plan do not count."""
        own = evidence[evidence.rounds == self.round]
        return [own.y[among(own.x, x[None])][: self.replicates] for x in self.x[: self.claimed]]

    def outstanding(self, evidence: Evidence) -> list[Proposal]:
        fresh = self._fresh(evidence)
        if any(np.isnan(y).any() for y in fresh):
            return []
        return [
            Proposal(x, "mean")
            for x, y in zip(self.x, fresh, strict=False)
            for _ in range(self.replicates - len(y))
        ]

    def _measured(self, evidence: Evidence, error: float) -> tuple[Array, Array] | None:
        """The fresh means and their t-intervals' half-widths, once every replicate has given a value."""
        fresh = self._fresh(evidence)
        if not fresh or any(len(y) < self.replicates or np.isnan(y).any() for y in fresh):
            return None
        mean, std, root = np.mean(fresh, axis=1), np.std(fresh, axis=1, ddof=1), np.sqrt(self.replicates)
        # Skewed noise lengthens one tail of the t statistic, by this term of its Cornish-Fisher expansion.
        t = -stdtrit(self.replicates - 1, error / 2)
        skew = np.mean(((np.array(fresh) - mean[:, None]) / (std[:, None] + 1e-300)) ** 3, axis=1)
        half = (t + np.abs(skew) * (2 * t**2 + 1) / (6 * root)) * std / root
        # Replicates that agree rule out no outcome rarer than about five in their number.
        return mean, np.hypot(half, self._tied(fresh) * self.rare * np.log(2 / error) / self.replicates)

    @staticmethod
    def _tied(fresh: list[Array]) -> Mask:
        return np.mean(np.array(fresh) == np.median(fresh, axis=1, keepdims=True), axis=1) > 0.5

    def _intervals(self, evidence: Evidence) -> list[Interval]:
        problem = evidence.problem
        # A false pass needs one particular interval to miss, so only the outputs within one term share the error.
        shared = max([1] + [len(problem.columns_of(c.names)) for c in problem.constraints])
        if (measured := self._measured(evidence, self.error / shared)) is None:
            return []
        (mean, reach), x, m, found = measured, self.x[: self.claimed], len(problem.objectives), []
        lower, upper = problem.term_range(x, mean, -reach, reach)
        terms = problem.terms(x, self.y[: self.claimed])
        for row in range(self.claimed):
            place = f" at design {row + 1}" * (self.claimed > 1)
            for k, name in enumerate(problem.outputs):
                ends = (
                    mean[row, k] + reach[row, k] * np.array([-1, 1]),
                    self.y[row, k] + self.tolerance[k] * np.array([-1, 1]),
                )
                found.append(
                    Interval(f"mean({name}){place}", float(self.y[row, k]), *np.ravel(ends).tolist())
                )
            for j, (constraint, band) in enumerate(
                zip(problem.constraints, self.band.tolist(), strict=True), m
            ):
                value, low, high = (float(table[row, j]) for table in (terms, lower, upper))
                least = -band if constraint.equality else -np.inf
                found.append(Interval(constraint.text + place, value, low, high, least, band))
        return found

    def certificate(self, evidence: Evidence, coverage: float, confidence: float, calls: int) -> Certificate:
        intervals, fresh = self._intervals(evidence), self._fresh(evidence)
        verdict = joint_verdict(intervals) if self.can_pass else Verdict.INCONCLUSIVE
        rows = np.repeat(np.arange(self.claimed), [len(y) for y in fresh]).astype(int)
        sample = self.x[rows], self.y[rows], np.vstack([self.y[:0], *fresh])
        claim = verdict, coverage, confidence, evidence.problem.outputs, self.tolerance
        return Certificate(
            *claim, {}, calls, self.needed, *sample, intervals=tuple(intervals), assumption=_ASSUMPTION
        )

    def returned(self, evidence: Evidence) -> tuple[Design, ...]:
        """A replicated design carries its fresh mean."""
        problem, y, both, fresh = (
            evidence.problem,
            self.y.copy(),
            self.ends.copy(),
            np.zeros(len(self.x), int),
        )
        if (measured := self._measured(evidence, 0.05)) is not None:
            rows = slice(self.claimed)
            y[rows], both[:, rows], fresh[rows] = (
                measured[0],
                measured[0] + np.multiply.outer([-1, 1], measured[1]),
                self.replicates,
            )
        terms = np.array(problem.term_range(self.x, y, both[0] - y, both[1] - y))[
            ..., : len(problem.objectives)
        ]
        names = [*problem.outputs, *(objective.text for objective in problem.objectives)]
        ends = (
            np.concatenate([both, np.sort(terms * problem.signs, axis=0)], axis=2).transpose(1, 2, 0).tolist()
        )
        return tuple(
            replace(
                design,
                intervals={name: (a, b) for name, (a, b) in zip(names, own, strict=True)},
                replicates=int(count),
            )
            for design, own, count in zip(listed(problem, self.x, y, fresh < 0), ends, fresh, strict=True)
        )

    def least_violation(self, evidence: Evidence) -> Violation | None:
        return Violation.predicted(evidence.problem, self.closest, self.closest_y)

    def notes(self, evidence: Evidence, schedule: Schedule) -> list[str]:
        measured = self._measured(evidence, 0.05) is not None
        tied = (self._tied(self._fresh(evidence)) * self.rare).any(axis=0) if measured else False
        rare = [evidence.problem.outputs[k] for k in np.flatnonzero(tied)]
        notes = {
            f"Most replicates of {', '.join(rare)} agree, so the interval leaves room for a rare other outcome.": rare,
            "A design counts as feasible only with a margin for the noise and the surrogate's error.": len(
                self.closest
            ),
            "A replicate failed, so the mean response there cannot be certified.": any(
                np.isnan(y).any() for y in self._fresh(evidence)
            ),
            f"The certificate covers the first {self.claimed} design(s), which were replicated. The others are predictions.": 0
            < self.claimed
            < len(self.x),
        }
        return [note for note, shown in notes.items() if shown]
