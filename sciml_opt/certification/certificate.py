"""A claim, its sample and its verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

import numpy as np

from sciml_opt.arrays import Array, Mask
from sciml_opt.certification.bounds import ENDLESS, Plan


class Verdict(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"


def misses(truth: Array, predicted: Array, tolerance: Array) -> Mask:
    """Rows that are out of tolerance in any column. A value that is not finite is a miss."""
    with np.errstate(invalid="ignore"):
        return ~np.all(np.abs(truth - predicted) <= tolerance, axis=1)


@dataclass(frozen=True)
class Finding:
    """What the sample of one set showed. `lower` and `upper` bound the share of the set that is right."""

    size: int
    known: int
    method: str
    planned: int
    allowed: int
    drawn: int
    misses: int
    lower: float
    upper: float
    verdict: Verdict

    @classmethod
    def judge(cls, plan: Plan, missed: Mask) -> Self:
        """`missed` covers the draws made so far. An unfinished sample never passes."""
        claim, drawn, count = plan.claim, len(missed), int(missed.sum())
        lower, upper = claim.bounds(drawn, count)
        if drawn == plan.draws and count <= plan.allowed:
            verdict = Verdict.PASSED
        else:
            verdict = Verdict.FAILED if upper < claim.coverage else Verdict.INCONCLUSIVE
        method = "cells, binomial" if claim.cells else "simple random, hypergeometric"
        method = "independent draws, binomial" if claim.size == ENDLESS else method
        return cls(
            claim.size, claim.known, method, plan.draws, plan.allowed, drawn, count, lower, upper, verdict
        )


@dataclass(frozen=True)
class Interval:
    """A term's reported value, where the rigorous one lies, and where it must lie. A constraint's value is its
    smaller side less its larger side, so it holds up to 0."""

    term: str
    value: float
    lower: float
    upper: float
    least: float
    most: float

    @property
    def verdict(self) -> Verdict:
        if self.least <= self.lower and self.upper <= self.most:
            return Verdict.PASSED
        return Verdict.FAILED if self.upper < self.least or self.lower > self.most else Verdict.INCONCLUSIVE

    def __str__(self) -> str:
        if not np.isfinite([self.lower, self.upper]).all():
            return f"{self.term} could not be bounded"
        if self.least == -np.inf:
            return f"{self.term} has a margin between {-self.upper:.4g} and {-self.lower:.4g}"
        return f"{self.term} lies between {self.lower:.6g} and {self.upper:.6g}"


def joint_verdict(findings: Sequence[Finding | Interval]) -> Verdict:
    verdicts = {finding.verdict for finding in findings}
    if verdicts == {Verdict.PASSED}:
        return Verdict.PASSED
    return Verdict.FAILED if Verdict.FAILED in verdicts else Verdict.INCONCLUSIVE


def percent(share: float) -> str:
    """A share as a percentage, rounded down so that it never claims more than was shown."""
    digits = 1 if share < 0.999 else 4
    return f"{np.floor(share * 100 * 10**digits + 1e-6) / 10**digits:g}%"


@dataclass(frozen=True)
class Certificate:
    """With `confidence`, the rigorous model is within `tolerance` of the surrogate on at least `coverage`
    of each of `sets`: shown, refuted or left open, as `verdict` says."""

    verdict: Verdict
    coverage: float
    confidence: float
    # The checked quantities. They name the entries of `tolerance` and the columns of the sample.
    names: tuple[str, ...]
    tolerance: Array
    sets: Mapping[str, Finding]
    calls: int
    # The calls that a sample with no miss needs in order to pass.
    calls_needed: int
    # The sample: its points, the surrogate's values and the rigorous ones.
    x: Array = field(repr=False)
    predicted: Array = field(repr=False)
    observed: Array = field(repr=False)
    advice: str = ""
    # Where the goal is in moments or means: an interval for each objective and constraint, and what they assume.
    intervals: tuple[Interval, ...] = ()
    assumption: str = ""

    @property
    def contradicted(self) -> bool:
        """Whether the sample found fault with the surrogate, and was not merely too small."""
        unmet = any(interval.verdict != Verdict.PASSED for interval in self.intervals)
        return any(finding.misses for finding in self.sets.values()) or (
            unmet and self.calls >= self.calls_needed
        )

    @property
    def passed(self) -> bool:
        return self.verdict == Verdict.PASSED

    @property
    def shown(self) -> float:
        """The coverage that every set was shown to reach."""
        return min((finding.lower for finding in self.sets.values()), default=0.0)

    @property
    def errors(self) -> Array:
        """Rigorous minus predicted values, on the rows where both are finite."""
        usable = np.isfinite(self.observed).all(axis=1) & np.isfinite(self.predicted).all(axis=1)
        return self.observed[usable] - self.predicted[usable]

    @property
    def rb(self) -> Any:
        """Queiroz et al.'s metric, the sum of the errors: a float for one quantity, else an array."""
        return per_output(self.errors.sum(axis=0))

    @property
    def mae(self) -> Any:
        return per_output(np.abs(self.errors).sum(axis=0) / (len(self.errors) or np.nan))

    def __str__(self) -> str:
        return f"{self.verdict.capitalize()}. {self.statement}"

    @property
    def _on_means(self) -> str:
        """The claim of a noisy study, which has intervals and no population."""
        designs = len(np.unique(self.x, axis=0))
        place = "the returned design" if designs == 1 else f"each of the {designs} replicated designs"
        if self.passed:
            return (
                f"With {percent(self.confidence)} confidence, from {len(self.x)} fresh calls, the mean response at {place} is "
                "within tolerance of the prediction and meets every constraint."
            )
        if unmet := [interval for interval in self.intervals if interval.verdict != Verdict.PASSED]:
            return f"From {len(self.x)} fresh calls, {unmet[0]}, which does not confirm the prediction."
        return f"{len(self.x)} fresh calls are too few to confirm the prediction."

    @property
    def statement(self) -> str:
        """What was shown, and what to do next."""
        return f"{self.finding} {self.advice}".strip()

    @property
    def finding(self) -> str:
        """What was shown, in plain words."""
        if self.intervals and not self.sets:
            return self._on_means
        sure, share = f"With {percent(self.confidence)} confidence", percent(self.coverage)
        claim = "the rigorous model is within tolerance of the surrogate on"
        sets = " and of the ".join(name for name, finding in self.sets.items() if finding.size)
        covered, unmet = (
            joint_verdict(list(self.sets.values())),
            [i for i in self.intervals if i.verdict != "passed"],
        )
        if covered == Verdict.PASSED:
            text = f"{sure}, {claim} at least {share} of the {sets}."
        elif covered == Verdict.FAILED:
            name = min(self.sets, key=lambda key: self.sets[key].upper)
            text = f"{sure}, {claim} less than {share} of the {name}."
        elif any(finding.drawn for finding in self.sets.values()):
            seen = sum(finding.misses for finding in self.sets.values())
            text = f"The sample, with {seen} miss{'es' * (seen != 1)}, shows a coverage of {percent(self.shown)}, not {share}."
        else:
            text = "No fresh rigorous call has tested this surrogate."
        if unmet:
            text += f" {'But' if covered == Verdict.PASSED else 'Also,'} {unmet[0]}, which does not confirm the result."
        elif self.intervals:
            text += (
                " Over its interval, each objective is close to its reported value and each constraint holds."
            )
        return text


def per_output(values: Array) -> Any:
    return values.item() if len(values) == 1 else values
