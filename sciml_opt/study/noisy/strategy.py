"""The noisy study, as the loop sees it: search by a criterion, replicate the best designs, then test them."""

from dataclasses import replace

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.errors import InputError
from sciml_opt.infill.criteria import Criterion
from sciml_opt.optimizers.cspso import FRONT_SIZE
from sciml_opt.problem.study import Study
from sciml_opt.study.choosing import Chooser
from sciml_opt.study.domain import among
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.noisy import replication
from sciml_opt.study.noisy.frozen import FrozenMeans
from sciml_opt.study.noisy.rtea import rolling_tide
from sciml_opt.study.noisy.survey import Survey
from sciml_opt.study.schedule import Readiness, Schedule
from sciml_opt.study.strategy import Proposal, Step, Strategy
from sciml_opt.surrogates.base import Recipe
from sciml_opt.surrogates.kriging.recipe import Kriging
from sciml_opt.surrogates.kriging.stochastic import StochasticKriging
from sciml_opt.surrogates.surrogate import Surrogate

# Evaluations of the surrogate in a step's swarm, and in the swarm that a result is frozen from.
_STEP_SWARM, _FINAL_SWARM = 450, 8_000


class Noisy(Strategy):
    frozen = FrozenMeans

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        name, several = study.run.criterion, len(self.problem.objectives) > 1
        self.replicates = study.run.replicates or (4 if name == "static" else 1)
        if name in ("auto", "static", "rtea"):
            name = "ehi" if several else "ei" if name == "static" else "akg"
        self.criterion = Criterion.of(name, self.recipe())

    def recipe(self) -> Recipe:
        if self.study.run.surrogate == "auto":
            return StochasticKriging(separable=False)
        if not isinstance(recipe := super().recipe(), Kriging):
            raise InputError(
                "A noisy study needs a surrogate that tells noise from its own doubt: 'auto', 'stochastic', 'kriging' or 'pck'."
            )
        return StochasticKriging(noise="even") if self.study.run.surrogate == "kriging" else recipe

    def fill(self, n: int, existing: Array, rng: np.random.Generator) -> Array:
        """Once every design has been called, they are called again."""
        x = super().fill(n, existing, rng)
        again = self.domain.candidates(n, rng) if len(x) < n else x[:0]
        return np.vstack([x, np.resize(again, (n - len(x), x.shape[1]))]) if len(again) else x

    def round_cost(self, schedule: Schedule, front: int) -> int:
        designs, replicates = replication.plan(schedule)
        return replicates * (max(designs, 1) if front == FRONT_SIZE else 1)

    def step(
        self,
        evidence: Evidence,
        surrogate: Surrogate,
        schedule: Schedule,
        start: Array,
        rng: np.random.Generator,
    ) -> Step:
        return _Step(self, Survey(self.domain, evidence, surrogate, schedule, start, _STEP_SWARM, rng), rng)

    def freeze(
        self,
        evidence: Evidence,
        surrogate: Surrogate | None,
        schedule: Schedule,
        start: Array,
        ample: int,
        rng: np.random.Generator,
    ) -> FrozenMeans:
        if surrogate is None:
            return FrozenMeans.nothing(evidence.x[:0], evidence.y[:0])
        return FrozenMeans.of(Survey(self.domain, evidence, surrogate, schedule, start, _FINAL_SWARM, rng))


class _Step(Step):
    def __init__(self, strategy: Noisy, survey: Survey, rng: np.random.Generator) -> None:
        self.strategy, self.survey, self.rng = strategy, survey, rng
        schedule, anchors = survey.schedule, survey.anchors
        self.feasible, self.start = len(survey.front) > 0, np.vstack([anchors, survey.front])
        where = anchors if len(anchors) else survey.closest[:1]
        noise, std = survey.surrogate.noise_std(where), survey.belief.outputs(where)[1]
        ratios = survey.in_tolerances(noise)
        own = [name in survey.given for name in survey.problem.outputs]
        self.noise = float(np.where(own, ratios, np.minimum(ratios, 2)).max()) + 1e-9
        self.schedule = schedule = replace(schedule, noise=self.noise)
        self.designs, replicates = replication.plan(schedule)
        # The replicates that each anchor still needs before its prediction is sharp enough to be tested.
        lacking = (noise / (replication.SHARP * survey.yardstick.tolerance[: noise.shape[1]])) ** 2 - (
            noise / std
        ) ** 2
        self.lacking = np.ceil(np.clip(lacking.max(axis=1), 0, 1e6)).astype(int)[: len(anchors)]
        spare = schedule.left - self.designs * replicates
        self.settled = schedule.spent >= schedule.thorough and (schedule.rounds > 0 or self._settled())
        self.priming = self.designs > 0 and (self.settled or spare <= self.lacking.sum())
        self.calm = self.settled and (self.designs > 0 or self._settled())

    def _settled(self) -> bool:
        """Whether no design is likely to beat the best ones by a hundredth of their scale."""
        survey = self.survey
        if survey.problem.size == 1 or not self.feasible:
            return self.feasible
        x = np.vstack([survey.front, survey.domain.candidates(500, self.rng)[:1_000]])
        look, best = survey.belief.at(x), survey.objectives(survey.front)
        hoped = (look.f - 2 * look.down[:, : look.objectives])[
            (look.g <= 0).all(axis=1) & (look.clearance > 0)
        ]
        ahead = (best[:, None] - hoped) / survey.yardstick.reach
        return bool(ahead.max(axis=2).min(axis=0).max(initial=0) < 0.01)

    def readiness(self) -> Readiness:
        level = np.inf if not self.designs else 2.0 if self.lacking.any() else 0.0
        return Readiness(level, level)

    @property
    def confirming(self) -> int:
        """Where no certificate will replicate a single best design, the search ends on this many calls there."""
        schedule = self.schedule
        tested = self.designs or schedule.reserve(self.readiness())
        several = len(self.survey.problem.objectives) > 1
        return (
            0
            if tested or several or not self.feasible
            else int(np.clip(schedule.study.run.budget // 12, 0, 3 + schedule.spent // 100))
        )

    def last_word(self) -> list[Proposal]:
        done = self.survey.evidence.roles[-1] == "confirm"
        return [] if done else [Proposal(x, "confirm") for x in self.survey.anchors[:1]] * self.confirming

    def _replicates(self, size: int, pending: Array, spare: int) -> list[Proposal]:
        """A third of those that are lacking at a time, so that a design can still move as its neighbourhood clears."""
        anchors = self.survey.anchors
        wanted = np.maximum(self.lacking - [among(pending, x[None]).sum() for x in anchors], 1)
        turns = np.argsort(np.concatenate([np.arange(n) / n for n in wanted]), kind="stable")
        x = np.repeat(anchors, wanted, axis=0)[turns]
        return [
            Proposal(row, "replicate")
            for row in np.resize(x, (min(max(size, len(x) // 3), spare), x.shape[1]))
        ]

    def batch(self, size: int, pending: Array, refine: float) -> list[Proposal]:
        survey, strategy, schedule, rng = self.survey, self.strategy, self.schedule, self.rng
        spare = max(schedule.left - schedule.reserve(self.readiness()) * self.feasible, size)
        if spare <= self.confirming:
            return [Proposal(survey.anchors[0], "confirm")] * spare
        if self.priming and (self.lacking.any() or self.settled):
            return self._replicates(size, pending, spare)
        spare -= self.confirming
        name, belief = strategy.study.run.criterion, survey.belief
        if name == "rtea":
            turns, closing = (
                range(schedule.spent, schedule.spent + size),
                spare <= 0.05 * strategy.study.run.budget,
            )
            return rolling_tide(survey.domain, survey.evidence, survey.yardstick, turns, closing, rng)
        if name == "reinterpolation":
            belief = replace(belief, surrogate=belief.surrogate.reinterpolated(), noisy=False)
        near = np.resize(
            rng.permutation(self.start if self.feasible else survey.closest), (100, pending.shape[1])
        )
        start = np.vstack(
            [
                rng.permutation(self.start)[:50],
                survey.domain.nudged(near, 1, rng),
                survey.domain.candidates(500, rng)[:600],
            ]
        )
        chooser = Chooser(
            survey.domain,
            belief,
            strategy.criterion,
            survey.sampled,
            survey.points.x,
            survey.yardstick.reach,
            spare,
        )
        x = chooser.choose(-(-min(size, spare) // strategy.replicates), pending, start, rng)[0]
        return [Proposal(row, "improve") for row in np.repeat(x, strategy.replicates, axis=0)[:spare]]
