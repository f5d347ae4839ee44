"""The deterministic study, as the loop sees it."""

from dataclasses import replace

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.certification.bounds import Claim
from sciml_opt.infill.criteria import Criterion
from sciml_opt.problem.study import Study
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.plain.frozen import FrozenFront
from sciml_opt.study.plain.named import Named
from sciml_opt.study.plain.proposals import Proposer
from sciml_opt.study.plain.survey import Survey
from sciml_opt.study.schedule import Schedule
from sciml_opt.study.strategy import Strategy
from sciml_opt.surrogates.surrogate import Surrogate

# Evaluations of the surrogate in a step's swarm, and in the swarm that a result is frozen from.
_STEP_SWARM, _FINAL_SWARM = 4_000, 30_000


class Plain(Strategy):
    frozen = FrozenFront

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        given = study.run.criterion
        self.criterion = None if given == "auto" else Criterion.of(given, self.recipe())

    def round_cost(self, schedule: Schedule, front: int) -> int:
        cost = schedule.binomial
        if len(self.problem.objectives) > 1:
            cost += Claim(front, 0, self.study.certificate.coverage, schedule.error).draws_needed()
        elif schedule.earlier:
            cost += 1  # the best design may be a table's row
        return int(min(cost, max(self.problem.size - schedule.spent, 0)))

    def step(
        self,
        evidence: Evidence,
        surrogate: Surrogate,
        schedule: Schedule,
        start: Array,
        rng: np.random.Generator,
    ) -> Proposer:
        tolerance = self.study.certificate.tolerance
        survey = Survey.take(self.domain, evidence, surrogate, tolerance, _STEP_SWARM, start, rng)
        if self.criterion is None:
            return Proposer(self.domain, evidence, survey, rng)
        return Named(self.domain, evidence, survey, rng, self.criterion, schedule)

    def freeze(
        self,
        evidence: Evidence,
        surrogate: Surrogate | None,
        schedule: Schedule,
        start: Array,
        ample: int,
        rng: np.random.Generator,
    ) -> FrozenFront:
        settings = self.study.certificate
        if surrogate is None:
            return FrozenFront.without_surrogate(evidence, settings.tolerance)
        survey = Survey.take(self.domain, evidence, surrogate, settings.tolerance, _FINAL_SWARM, start, rng)
        survey = replace(survey, proposing=not schedule.spent and self.study.model is None)
        return FrozenFront.of(
            survey, evidence, settings.coverage, schedule.error, schedule.allowance, ample, rng
        )
