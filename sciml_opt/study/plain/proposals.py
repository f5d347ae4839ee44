"""Where the search calls next: to improve the best designs, or to refine the surrogate round them."""

from dataclasses import replace

import numpy as np

from sciml_opt.arrays import Array, distinct_rows
from sciml_opt.infill.batch import Pool
from sciml_opt.infill.failures import WORTH_TRYING
from sciml_opt.infill.improvement import Improvement
from sciml_opt.optimizers.pareto import thin
from sciml_opt.study.domain import Domain, among
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.plain.gaps import Gaps
from sciml_opt.study.plain.survey import Survey, best_evaluated, objectives, predicted_equalities
from sciml_opt.study.schedule import Readiness, excess
from sciml_opt.study.strategy import Proposal, Step

# An expected gain under this share of the yardstick's reach is not worth a call: one objective, several.
_NEGLIGIBLE = (2e-5, 4e-3)
# Fresh points in a row that must land near their prediction before a certificate round opens.
_STREAK = 6
# Half the exploring calls go where a gain is likeliest if the errors are this many times what the surrogate thinks.
_SCEPTIC = 8


class Proposer(Step):
    def __init__(self, domain: Domain, evidence: Evidence, survey: Survey, rng: np.random.Generator) -> None:
        self.domain, self.evidence, self.survey = domain, evidence, survey
        belief, front, yardstick = survey.belief, survey.front, survey.yardstick
        self.several = len(evidence.problem.objectives) > 1
        self.negligible = np.log(_NEGLIGIBLE[self.several])
        reference = objectives(evidence, best_evaluated(evidence, yardstick, loose=False))
        if self.several and len(front):
            # Where the surrogate is sure, a predicted design is as good as an evaluated one.
            look = belief.at(front.x[~front.verified])
            reference = np.vstack([reference, look.f + look.up[:, : look.objectives]])
        self.criterion = Improvement.over(reference, yardstick.reach)

        self.best = front.x[thin(objectives(evidence, front), 200)]
        self.near = np.vstack([self.best, rng.permutation(survey.population)[:800]])
        self.near = self.near[~among(self.near, evidence.x)]
        self.anywhere = domain.candidates(1_000, rng)[:20_000]
        self.anywhere = self.anywhere[~among(self.anywhere, evidence.x)][:1_000]
        self.hopeful, gain = self._hopeful(rng)
        self.calm, self.feasible = bool(gain < self.negligible), len(front) > 0
        self.start = np.vstack([self.best, self.hopeful[:20]])
        # With a feasible design in hand but no population, the surrogate is too unsure to vouch for anything.
        self.blind = len(front) > 0 and not len(survey.population) and evidence.problem.size == np.inf
        if self.blind:
            self.near = np.vstack([self.near, self.hopeful[:200]])

    def _hopeful(self, rng: np.random.Generator) -> tuple[Array, float]:
        """Points with a high criterion, from a swarm that starts at the best of many, and the highest."""
        belief, domain = self.survey.belief, self.domain

        def loss(x: Array) -> tuple[Array, Array]:
            score = np.where(among(x, self.evidence.x), -np.inf, self.criterion(belief.at(x)))
            return -score[:, None], domain.problem.exact_breach(x)

        start = np.vstack([self.near[:400], self.anywhere])
        evaluations = len(start) + 1_500 + 100 * min(domain.dims, 20)
        history = domain.search(
            loss, evaluations, rng, start, predicted_equalities(belief), particles=100
        ).history
        rows = np.flatnonzero(history.violation == 0)
        rows = rows[np.argsort(history.f[rows, 0], kind="stable")]
        x = domain.codes(history.x[rows])
        # The best point of each neighbourhood, so that a batch is not one point many times.
        keep = distinct_rows(np.round(domain.unit(x) * 25))[:500]
        return x[keep], -float(history.f[rows[0], 0]) if len(rows) else -np.inf

    def _strain(self, x: Array) -> Array:
        """For each point, the largest ratio of a checked quantity's standard deviation to its tolerance."""
        yardstick, problem = self.survey.yardstick, self.domain.problem
        mean, std = self.survey.belief.outputs(x)
        moved = mean + np.eye(mean.shape[1])[:, None] * std
        with np.errstate(invalid="ignore"):
            change = yardstick.checked(problem, x, moved) - yardstick.checked(problem, x, mean)
        return np.nan_to_num(np.linalg.norm(change, axis=0) / yardstick.tolerance, nan=1e6).max(axis=1)

    def readiness(self) -> Readiness:
        if self.blind:
            return Readiness(np.inf, np.inf)
        if not len(self.near):
            return Readiness(0.0, 0.0)
        evidence, yardstick, problem = self.evidence, self.survey.yardstick, self.domain.problem
        expected = excess(self._strain(self.near))
        suspected = Gaps(self.domain, evidence, self.survey, self.near).suspected
        fresh = np.isin(evidence.roles, ("refine", "designs", "population")) & evidence.ok
        rows = np.flatnonzero(fresh & np.isfinite(evidence.expected).all(axis=1))[-_STREAK:]
        if len(rows) < min(_STREAK, len(self.near)):
            return Readiness(expected, np.inf)
        truth, guess = (
            yardstick.checked(problem, evidence.x[rows], y[rows]) for y in (evidence.y, evidence.expected)
        )
        errors = np.nan_to_num(np.abs(truth - guess) / yardstick.tolerance, nan=1e6)
        return Readiness(expected, max(2 * float(errors.max()), float(np.quantile(suspected, 0.995))))

    def last_word(self) -> list[Proposal]:
        """With one objective, the predicted optimum, unless it was just tried or promises nothing."""
        evidence, front = self.evidence, self.survey.front
        if self.several or not len(front) or front.verified[0] or evidence.roles[-1] == "best":
            return []
        gain = self.criterion.front.min(initial=np.inf) - objectives(evidence, front)[0, 0]
        return [Proposal(front.x[0], "best")] if gain > 1e-7 * self.survey.yardstick.reach[0] else []

    def _sidesteps(self) -> Array:
        """Best designs with one variable drawn afresh. A broken front tends to go on along such a line."""
        x = self.anywhere[-300:] if len(self.best) else self.anywhere[:0]
        rows = np.arange(len(x))
        x = np.where(
            rows[:, None] % x.shape[1] == np.arange(x.shape[1]),
            x,
            self.best[rows * len(self.best) // max(len(x), 1)],
        )
        return x[self.domain.allowed(x) & ~among(x, self.evidence.x)]

    def batch(self, size: int, pending: Array, refine: float) -> list[Proposal]:
        parts = (pending, self.near, self.hopeful, self.anywhere[:300], self._sidesteps())
        pool = Pool(self.survey.belief, np.vstack(parts))
        near = np.repeat(np.arange(len(parts)), [len(x) for x in parts]) == 1
        tolerance = self.survey.yardstick.tolerance[: pool.std.shape[1]]
        strain = self._strain(pool.x) / (pool.std / tolerance).max(axis=1)
        gaps = Gaps(self.domain, self.evidence, self.survey, pool.x)
        for row in range(len(pending)):
            pool.take(row)
            gaps.fill(row)

        criterion, chosen = self.criterion, []
        refined, explored = (int(np.sum(self.evidence.roles == role)) for role in ("refine", "explore"))
        best = among(pool.x, self.best)
        for i in len(self.evidence.x) + len(pending) + np.arange(size):
            look = pool.look
            score = criterion(look)
            calm = np.where(pool.open, score, -np.inf).max(initial=-np.inf) < self.negligible
            # The choices in order of preference. A surrogate can be sure and wrong, so most refinements,
            # and once all is calm one call in seven, go by something other than its own doubts.
            unexplored = np.where(look.clearance >= WORTH_TRYING, gaps.distance, -np.inf)
            if calm and explored % 2 == 0:
                unexplored = criterion(replace(look, share=_SCEPTIC * look.share))
            choices = [("improve", score), ("explore", unexplored)]
            if calm and (refine or i % 2):
                choices.reverse()
            if refine and (i % 7 > 0 if calm else int((i + 1) * refine) > int(i * refine)):
                doubt = strain * (pool.std / tolerance).max(axis=1)
                signs = (doubt, gaps.gap * np.where(best, 4, 1), gaps.suspected + gaps.gap)
                choices.insert(0, ("refine", np.where(near, signs[refined % 3], -np.inf)))
                refined += 1
            picks = [(role, at) for role, scores in choices if (at := pool.best(scores)) is not None]
            if not picks:
                break
            role, row = picks[0]
            explored += role == "explore"
            if (look.g[row] <= 0).all():
                criterion = criterion.including(look.f[row])
            pool.take(row)
            gaps.fill(row)
            chosen.append(Proposal(pool.x[row], role))
        return chosen
