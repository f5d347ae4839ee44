"""The robust study, as the loop sees it. The surrogate spans the design and the uncertain inputs together."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from sciml_opt.arrays import Array
from sciml_opt.problem.study import Study
from sciml_opt.robustness.uncertainty import Uncertainty
from sciml_opt.sampling.latin import unit_hypercube
from sciml_opt.study.domain import among
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.robust.frozen import FrozenMoments
from sciml_opt.study.robust.proposals import Proposer, Song
from sciml_opt.study.robust.survey import Survey
from sciml_opt.study.robust.trial import EXTRA
from sciml_opt.study.schedule import Schedule
from sciml_opt.study.strategy import Step, Strategy
from sciml_opt.surrogates.auto import STRUCTURED
from sciml_opt.surrogates.base import Recipe
from sciml_opt.surrogates.fitting import recipe_for
from sciml_opt.surrogates.surrogate import Surrogate

# Evaluations of the surrogate, for each objective, in the swarm that a result is frozen from.
_FINAL_SWARM = 6_000
# The published criteria, and the surrogate that each was published with.
_PUBLISHED = {"song": "pck", "rlge": "pc-gk-sbl"}


class Robust(Strategy):
    frozen = FrozenMoments

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        self.uncertainty, self.song = Uncertainty(study.problem), study.run.criterion in _PUBLISHED

    def recipe(self) -> Recipe:
        if self.study.run.surrogate != "auto":
            return super().recipe()
        return (
            recipe_for(_PUBLISHED[self.study.run.criterion])
            if self.song
            else replace(STRUCTURED, separable=True)
        )

    @cached_property
    def anywhere(self) -> Array:
        return self.domain.candidates(2_000, np.random.default_rng(self.study.run.seed))[:4_000]

    def fill(self, n: int, existing: Array, rng: np.random.Generator) -> Array:
        x = self.domain.fill(n, existing[:0], rng)
        return self.called(np.resize(x, (n, x.shape[1])), existing, rng) if len(x) else x

    def called(self, designs: Array, existing: Array, rng: np.random.Generator) -> Array:
        """Each design under a scenario, from a spread half as wide again as the real ones."""
        uncertainty, boxed, n = self.uncertainty, len(self.uncertainty.boxed), len(designs)
        x, space = designs, self.domain.space
        u = unit_hypercube(n, np.empty((0, boxed + len(uncertainty.random))), rng)
        # A continuous design's own scatter only stretches its range, which keeps its values evenly spread.
        places = uncertainty.boxed + uncertainty.random
        own = (~space.integer & (space.upper > space.lower))[places] & (not len(existing))
        u = np.where(own, 0.1 + 0.8 * space.unit(self.domain.searched(x))[:, places], u)
        x = uncertainty.shifted(x, 2 * u[:, :boxed] - 1)
        x = uncertainty.scattered(x, uncertainty.correlated(np.clip(1.5 * ndtri(u[:, boxed:]), -3, 3)))
        return x[~among(x, existing)]

    def beside(self, successes: Array, existing: Array, rng: np.random.Generator) -> Array:
        return existing[:0]

    def round_cost(self, schedule: Schedule, front: int) -> int:
        return sum(schedule.binomial + EXTRA[kind] for kind in self.problem.kinds)

    def _survey(
        self,
        evidence: Evidence,
        surrogate: Surrogate,
        schedule: Schedule,
        start: Array,
        effort: int,
        rng: np.random.Generator,
    ) -> Survey:
        tolerance = self.study.certificate.tolerance
        # A round that no other could follow gets more room.
        certifying = schedule.can_certify * (1 if schedule.allowance > 2.4 * schedule.round_cost() else 1.8)
        survey = Survey(
            self.domain,
            self.uncertainty,
            evidence,
            surrogate,
            tolerance,
            certifying,
            effort >= _FINAL_SWARM * len(self.problem.objectives),
        )
        if self.song and not schedule.can_certify:
            survey.solve(start, 2 * effort, rng)
        else:
            survey.explore(start, rng.permutation(self.anywhere)[: effort // 4], effort, rng)
        return survey

    def step(
        self,
        evidence: Evidence,
        surrogate: Surrogate,
        schedule: Schedule,
        start: Array,
        rng: np.random.Generator,
    ) -> Step:
        survey = self._survey(
            evidence, surrogate, schedule, start, 1_000 + 500 * len(self.problem.objectives), rng
        )
        return (
            Song(survey, start, rng, self.study.run.criterion == "rlge")
            if self.song
            else Proposer(survey, self.anywhere, rng)
        )

    def freeze(
        self,
        evidence: Evidence,
        surrogate: Surrogate | None,
        schedule: Schedule,
        start: Array,
        ample: int,
        rng: np.random.Generator,
    ) -> FrozenMoments:
        if surrogate is None:
            return FrozenMoments.nothing(
                evidence.x[:0], np.empty((0, len(self.problem.quantities))), evidence.y.shape[1]
            )
        survey = self._survey(
            evidence, surrogate, schedule, start, _FINAL_SWARM * len(self.problem.objectives), rng
        )
        return FrozenMoments.of(survey, schedule, ample, rng)
