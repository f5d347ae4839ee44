"""A robust result frozen for testing: designs, statistics, tolerances and sample."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sciml_opt.arrays import Array, Mask
from sciml_opt.certification.bounds import Claim, Plan
from sciml_opt.certification.certificate import Certificate, Finding, Interval, Verdict, joint_verdict, misses
from sciml_opt.problem.expressions import Expression
from sciml_opt.problem.problem import Problem
from sciml_opt.robustness.statistics import Statistics
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.result import Design, Violation, listed
from sciml_opt.study.robust import trial
from sciml_opt.study.robust.intervals import moment_shift, worst_shift
from sciml_opt.study.robust.survey import Survey
from sciml_opt.study.schedule import Schedule
from sciml_opt.study.strategy import Frozen, Proposal

SETS = {"scatter": "scatter", "box": "tolerance box", "both": "scatter across the tolerance box"}
# Two rules, or a few draws, can agree by chance. No interval claims to be finer than this share of its scale.
_FINEST = 2e-5
_ASSUMPTIONS = {
    "scatter": "The intervals on moments assume that the model hides no error larger than those sampled, in the tails too.",
    "box": "The intervals on worst cases assume that the error nowhere in the box exceeds twice the largest seen.",
    "front": "On a front they also assume that no design has over twice the typical error.",
}


@dataclass(frozen=True)
class Sample:
    """The plan's plain draws, then the extra ones, with the outputs predicted there and their weights."""

    plan: Plan
    x: Array
    y: Array
    weights: Array


@dataclass(frozen=True)
class FrozenMoments(Frozen):
    # The designs and their statistics; or, with no `samples`, those that came closest to being feasible.
    x: Array
    values: Array
    # For each statistic, a bound on the quadrature's own error and on the share of the untested tails.
    slack: Array
    tolerance: Array
    leeway: Array
    # For each worst case, the values of the names in its argument at the predicted ends.
    inside: dict[str, dict[str, Array]]
    samples: dict[str, Sample]

    @classmethod
    def nothing(cls, x: Array, values: Array, outputs: int) -> Self:
        return cls(x, values, values, np.full(outputs, np.nan), values, {}, {})

    @classmethod
    def of(cls, survey: Survey, schedule: Schedule, ample: int, rng: np.random.Generator) -> Self:
        problem, uncertainty, surrogate, x = survey.problem, survey.uncertainty, survey.surrogate, survey.best
        if not len(x):
            return cls.nothing(survey.seen[:50], survey.coarse(survey.seen[:50]), len(problem.outputs))
        finest = survey.fine
        if len(x) == 1 and "both" not in problem.kinds:
            finest = Statistics(problem, uncertainty, surrogate, 32_768, 12)
        rough = survey.coarse if finest is survey.fine else survey.fine
        values, forecast = finest(x), trial.Forecast.of(survey.coarse, survey.evidence, x, survey.tolerance)
        inside = {}
        for statistic in (s for s in problem.statistics if s.kind == "worst"):
            ends = uncertainty.shifted(x, finest.extremes(statistic, x)[1])
            inside[statistic.name] = finest.inside(statistic, ends.reshape(-1, x.shape[1]))

        claim = Claim.endless(schedule.study.certificate.coverage, schedule.error)
        extra = sum(trial.EXTRA[kind] for kind in problem.kinds)
        plans = (claim.plan(allowed) for allowed in (3, 2, 1))
        plan = next((p for p in plans if p.draws * len(problem.kinds) + extra <= ample), claim.plan())
        # Where the calls fall short, every part of the sample shrinks alike.
        share = min(schedule.allowance / (plan.draws * len(problem.kinds) + extra), 1)
        plan = plan if share == 1 else claim.plan(most=int(share * plan.draws))
        samples = {}
        for kind in problem.kinds:
            points, weights = _sample(survey, kind, plan.draws, int(share * trial.EXTRA[kind]), rng)
            samples[kind] = Sample(plan, points, surrogate.mean(points), weights)
        slack = (
            np.abs(values - rough(x)) + survey.untested(x) + _FINEST * np.nan_to_num(forecast.sizes, posinf=0)
        )
        return cls(x, values, slack, forecast.tolerance, forecast.leeway, inside, samples)

    @property
    def draws(self) -> int:
        return sum(len(sample.x) for sample in self.samples.values())

    @property
    def can_pass(self) -> bool:
        return bool(self.samples) and all(sample.plan.allowed >= 0 for sample in self.samples.values())

    def _tested(self, sample: Sample, evidence: Evidence) -> tuple[Array, Mask]:
        """The rigorous outputs up to the first point that is still to be called, and the plain draws' misses."""
        called, y = evidence.lookup(sample.x)
        y = y[: int(np.cumprod(called).sum())]
        return y, misses(y, sample.y[: len(y)], self.tolerance)[: sample.plan.draws]

    def outstanding(self, evidence: Evidence) -> list[Proposal]:
        for sample in self.samples.values() if self.can_pass else ():
            y, missed = self._tested(sample, evidence)
            if missed.sum() > sample.plan.allowed or np.isnan(y).any():
                return []
        return [Proposal(x, kind) for kind, s in self.samples.items() for x in s.x[~evidence.lookup(s.x)[0]]]

    def _intervals(self, problem: Problem, observed: dict[str, Array]) -> tuple[Interval, ...]:
        """For each term, the interval of the design that fares worst."""

        def errors(expression: Expression, kind: str) -> Array:
            sample = self.samples[kind]
            with np.errstate(invalid="ignore"):
                return expression(problem.values(sample.x, observed[kind])) - expression(
                    problem.values(sample.x, sample.y)
                )

        shifts = []
        for statistic in problem.statistics:
            kind, sample = statistic.over, self.samples[statistic.over]
            if statistic.kind == "worst":

                def largest(expression: Expression, kind: str = kind) -> float:
                    return 2 * float(
                        np.nan_to_num(np.abs(errors(expression, kind)), nan=np.inf, posinf=np.inf).max()
                    )

                size = worst_shift(statistic, self.inside[statistic.name], largest)
                shifts += [(-size, size)] * 2
            else:
                found = errors(statistic.inner, kind)
                shifts.append(
                    moment_shift(
                        statistic.kind, found, sample.weights, sample.plan.claim.error, len(self.x) > 1
                    )
                )
        low, high = np.transpose(shifts)
        lower, upper = problem.term_range(self.x, self.values, low - self.slack, high + self.slack)
        terms, m, intervals = problem.terms(self.x, self.values), len(problem.objectives), []
        for t, text in enumerate(
            [o.text for o in problem.objectives] + [c.text for c in problem.constraints]
        ):
            centre = terms[:, t] * (t < m)
            least, most = centre - self.leeway[:, t], centre + self.leeway[:, t]
            least = least if t < m or problem.equalities[t - m] else np.full(len(centre), -np.inf)
            row = int(
                np.argmax(np.fmax(upper[:, t] - most, np.where(least > -np.inf, least, np.nan) - lower[:, t]))
            )
            ends = np.array([[lower[row, t], upper[row, t]], [least[row], most[row]]])
            sign = problem.signs[t] if t < m else 1
            intervals.append(
                Interval(text, float(sign * terms[row, t]), *np.sort(sign * ends).ravel().tolist())
            )
        return tuple(intervals)

    def certificate(self, evidence: Evidence, coverage: float, confidence: float, calls: int) -> Certificate:
        problem, front = evidence.problem, len(self.x) > 1
        tested = {kind: self._tested(sample, evidence) for kind, sample in self.samples.items()}
        place = "over the returned designs" if front else "at the returned design"
        sets = {
            f"{SETS[k]} {place}": Finding.judge(self.samples[k].plan, missed)
            for k, (_, missed) in tested.items()
        }
        whole = self.can_pass and all(len(tested[kind][0]) == len(s.x) for kind, s in self.samples.items())
        intervals = self._intervals(problem, {kind: y for kind, (y, _) in tested.items()}) if whole else ()
        verdict = joint_verdict([*sets.values(), *intervals])
        rows = [
            (s.x[: len(y)], s.y[: len(y)], y)
            for s, (y, _) in zip(self.samples.values(), tested.values(), strict=True)
        ]
        x, predicted, observed = map(
            np.vstack, zip((evidence.x[:0], evidence.y[:0], evidence.y[:0]), *rows, strict=True)
        )
        assumed = dict.fromkeys(_ASSUMPTIONS["box" if kind == "both" else kind] for kind in self.samples)
        return Certificate(
            Verdict.INCONCLUSIVE if verdict == Verdict.PASSED and not whole else verdict,
            coverage,
            confidence,
            problem.outputs,
            self.tolerance,
            sets,
            calls,
            sum(s.plan.claim.draws_needed() + trial.EXTRA[kind] for kind, s in self.samples.items()),
            x,
            predicted,
            observed,
            intervals=intervals,
            assumption=" ".join([*assumed, *[_ASSUMPTIONS["front"]] * (front and "scatter" in self.samples)]),
        )

    def returned(self, evidence: Evidence) -> tuple[Design, ...]:
        return (
            listed(evidence.problem, self.x, self.values, np.zeros(len(self.x), bool)) if self.samples else ()
        )

    def least_violation(self, evidence: Evidence) -> Violation | None:
        return Violation.predicted(evidence.problem, self.x, self.values)

    def obstacle(self, evidence: Evidence) -> str:
        problem = evidence.problem
        if not self.samples:
            return ""
        lower, upper = problem.term_range(self.x, self.values, -self.slack, self.slack)
        wide = (upper - lower > 2 * self.leeway)[:, : len(problem.objectives)].any()
        return (
            "The goal depends on tails too far out to sample, so more calls will not certify it. "
            "Cut them off with limits, or choose a lighter-tailed distribution."
        ) * bool(wide or np.isinf(self.slack).any())

    def notes(self, evidence: Evidence, schedule: Schedule) -> list[str]:
        problem, notes = evidence.problem, []
        if "box" in problem.kinds and any(variable.law for variable in problem.variables):
            notes.append("worst() holds the random variables at their means, except inside mean() and std().")
        if len(self.x) and not self.samples:
            notes.append(
                "A design counts as feasible only with a margin for the surrogate's error, and clear of failed calls."
            )
        if len(self.x) and not self.samples and not evidence.ok.all():
            notes.append(
                "If the model fails where only the scatter or the tolerances reach, set limits on them."
            )
        return notes


def _sample(
    survey: Survey, kind: str, plain: int, extra: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    uncertainty, centres = survey.uncertainty, survey.best
    uniform = rng.random((plain + extra, trial.dimensions(uncertainty)))
    x, squared = trial.draw(uncertainty, centres, kind, uniform[:plain])
    width = trial.tail_width(uncertainty)
    if kind == "scatter":
        tails, more = trial.draw(uncertainty, centres, kind, uniform[plain:], width)
        weights = trial.mixture_weights(uncertainty, np.append(squared, more), plain / max(plain + extra, 1))
        return np.vstack([x, tails]), weights
    worst = trial.round_the_worst(survey.fine, centres, kind, extra, rng) if extra >= 4 else x[:0]
    if kind == "both" and len(worst):
        worst = trial.draw(uncertainty, worst, "scatter", uniform[plain:], np.sqrt(width))[0]
    return np.vstack([x, worst]), np.ones(plain + len(worst))
