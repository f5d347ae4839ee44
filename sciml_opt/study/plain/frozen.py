"""A result frozen for testing: designs, tolerances and sample, all fixed before any of it is called."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from sciml_opt.arrays import Array, Mask
from sciml_opt.certification.bounds import Claim, Plan
from sciml_opt.certification.certificate import Certificate, Finding, Verdict, joint_verdict, misses
from sciml_opt.certification.sampling import draw
from sciml_opt.optimizers.cspso import FRONT_SIZE
from sciml_opt.optimizers.pareto import nondominated, spread
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.plain.survey import Designs, Survey, best_evaluated, objectives
from sciml_opt.study.plain.yardstick import Yardstick
from sciml_opt.study.result import Design, Violation, listed
from sciml_opt.study.schedule import LEAST_FRONT, Schedule
from sciml_opt.study.strategy import Frozen, Proposal

SETS = {"designs": "returned designs", "population": "near-optimal population"}
_REGION_ROWS = 5_000


@dataclass(frozen=True)
class Sample:
    """One set's plan, its draws in the order they are called, and the outputs predicted there."""

    plan: Plan
    x: Array
    y: Array


def _as_called(designs: Designs, evidence: Evidence) -> Designs:
    """A table's row may come from another model, or hold a slip, so it is tested like a prediction."""
    return Designs(designs.x, designs.y, evidence.lookup(designs.x)[0])


def _plans(
    survey: Survey, evidence: Evidence, coverage: float, error: float, calls: int, ample: int
) -> tuple[Designs, Plan, Plan]:
    def claim_on(designs: Designs) -> Claim:
        return Claim(len(designs), int(designs.verified.sum()), coverage, error)

    def best(size: int) -> Designs:
        return _as_called(survey.designs(evidence, size), evidence)

    designs = best(FRONT_SIZE)
    returned, population = claim_on(designs), Claim(len(survey.population), 0, coverage, error)
    for allowed in ((3, 3), (2, 2), (1, 2), (1, 1), (0, 1), (1, 0)):
        plans = returned.plan(allowed[0]), population.plan(allowed[1])
        if plans[0].draws + plans[1].draws <= ample:
            return designs, *plans
    room = calls - population.draws_needed()
    if room < min(LEAST_FRONT, returned.draws_needed()):
        # Too few calls to pass: share them out, to show what coverage they can.
        first = returned.plan(most=calls * 2 // 5)
        return designs, first, population.plan(most=calls - first.draws)
    size = len(designs)
    while claim_on(designs).draws_needed() > room:
        # The sample that a front needs is lowest where one more miss has just become tolerable.
        size -= max(size // 20, 1)
        designs = best(size)
    return designs, claim_on(designs).plan(), population.plan()


@dataclass(frozen=True)
class FrozenFront(Frozen):
    designs: Designs
    yardstick: Yardstick
    # Part of the near-optimal population, and the swarm's minima, with their predicted outputs.
    region: Designs
    minima: Designs
    # Empty where there is nothing to test with: no surrogate, or no feasible design.
    samples: dict[str, Sample]
    # Whether the sample is finished even once passing is out of reach, since no other round will follow.
    whole: bool = False

    @classmethod
    def of(
        cls,
        survey: Survey,
        evidence: Evidence,
        coverage: float,
        error: float,
        calls: int,
        ample: int,
        rng: np.random.Generator,
    ) -> Self:
        """Plan a test of at most `calls` calls. Up to `ample` calls, it may buy the right to a few misses."""
        designs, *plans = _plans(survey, evidence, coverage, error, calls, ample)
        predict, samples = survey.belief.surrogate.mean, {}
        # Among endless designs, a swarm with no near-optimal point has failed; it has not left nothing to test.
        if len(designs) and (len(survey.population) or evidence.problem.size < np.inf):
            unknown = designs[~designs.verified]
            rows, members = (
                draw(plans[0], unknown.x, rng),
                survey.population[draw(plans[1], survey.population, rng)],
            )
            samples["designs"] = Sample(plans[0], unknown.x[rows], unknown.y[rows])
            samples["population"] = Sample(plans[1], members, predict(members))
        region, minima = (
            Designs(x, predict(x), np.zeros(len(x), bool))
            for x in (rng.permutation(survey.population)[:_REGION_ROWS], survey.minima)
        )
        return cls(designs, survey.yardstick, region, minima, samples)

    @classmethod
    def without_surrogate(cls, evidence: Evidence, tolerance: Mapping[str, float]) -> Self:
        """The result where too few calls succeeded to fit anything."""
        none = Designs(evidence.x[:0], evidence.y[:0], evidence.ok[:0])
        yardstick = Yardstick.measure(evidence, tolerance, none.x, none.y)
        return cls(best_evaluated(evidence, yardstick), yardstick, none, none, {})

    @property
    def draws(self) -> int:
        return sum(sample.plan.draws for sample in self.samples.values())

    @property
    def can_pass(self) -> bool:
        return bool(self.samples) and all(sample.plan.allowed >= 0 for sample in self.samples.values())

    def _tested(self, name: str, evidence: Evidence) -> tuple[Array, Array, Array, Mask]:
        """The draws up to the first that is still to be called: points, predicted and rigorous values, misses."""
        sample, problem, yardstick = self.samples[name], evidence.problem, self.yardstick
        called, y = evidence.lookup(sample.x)
        count = int(np.cumprod(called).sum())
        x, y = sample.x[:count], y[:count]
        predicted, observed = (
            yardstick.checked(problem, x, sample.y[:count]),
            yardstick.checked(problem, x, y),
        )
        missed = misses(observed, predicted, yardstick.tolerance)
        return (
            x,
            predicted,
            observed,
            (missed | ~yardstick.feasible(problem, x, y)) if name == "designs" else missed,
        )

    def outstanding(self, evidence: Evidence) -> list[Proposal]:
        if (
            self.can_pass
            and not self.whole
            and any(self._tested(n, evidence)[3].sum() > s.plan.allowed for n, s in self.samples.items())
        ):
            return []
        # A point that is drawn twice is called once.
        wanted: dict[bytes, Proposal] = {}
        for name, sample in self.samples.items():
            for x in sample.x[~evidence.lookup(sample.x)[0]] + 0.0:
                wanted.setdefault(x.tobytes(), Proposal(x, name))
        return list(wanted.values())

    def certificate(self, evidence: Evidence, coverage: float, confidence: float, calls: int) -> Certificate:
        tested = {name: self._tested(name, evidence) for name in self.samples}
        sets = {
            SETS[name]: Finding.judge(self.samples[name].plan, parts[3]) for name, parts in tested.items()
        }
        names, needed = self.yardstick.names, sum(s.plan.claim.draws_needed() for s in self.samples.values())
        widths = (len(evidence.problem.variables), len(names), len(names))
        x, predicted, observed = (
            np.vstack([np.empty((0, w)), *(t[i] for t in tested.values())], dtype=np.float64)
            for i, w in enumerate(widths)
        )
        verdict = joint_verdict(list(sets.values())) if sets else Verdict.INCONCLUSIVE
        tolerance = self.yardstick.tolerance
        return Certificate(
            verdict, coverage, confidence, names, tolerance, sets, calls, needed, x, predicted, observed
        )

    def returned(self, evidence: Evidence) -> tuple[Design, ...]:
        """The frozen designs, with rigorous values where they were called, less those that proved
        infeasible or dominated. If none is left, the best feasible ones ever evaluated."""
        called, y = evidence.lookup(self.designs.x)
        designs = Designs(self.designs.x, np.where(called[:, None], y, self.designs.y), called)
        designs = designs[~called | self.yardstick.feasible(evidence.problem, designs.x, designs.y)]
        if not self.whole:
            designs = (
                designs if len(designs) else _as_called(best_evaluated(evidence, self.yardstick), evidence)
            )
            designs = designs[nondominated(objectives(evidence, designs))]
            designs = designs[spread(objectives(evidence, designs), FRONT_SIZE)]
        return listed(evidence.problem, designs.x, designs.y, designs.verified)

    def near_optimal(self, evidence: Evidence) -> tuple[Design, ...]:
        return listed(evidence.problem, self.region.x, self.region.y, self.region.verified)

    def mapped(self, evidence: Evidence) -> tuple[Design, ...]:
        return listed(evidence.problem, self.minima.x, self.minima.y, self.minima.verified)

    def least_violation(self, evidence: Evidence) -> Violation | None:
        x, y = evidence.x[evidence.ok], evidence.y[evidence.ok]
        return Violation.least(evidence.problem, x, self.yardstick.breach(evidence.problem, x, y))

    def notes(self, evidence: Evidence, schedule: Schedule) -> list[str]:
        small = 1 < len(self.designs) < 0.9 * FRONT_SIZE and schedule.allowance < 10 and not self.whole
        passed = self.certificate(evidence, 0, 0, 0).passed
        unclaimed = [
            n
            for n, size in zip(self.yardstick.names, self.yardstick.tolerance, strict=True)
            if size == np.inf
        ]
        if self.whole and unclaimed:
            return [f"The table claims no value of {', '.join(unclaimed)}, so none was tested."]
        return ["The front was kept small so that the budget could certify it."] * (small and passed)
