"""Where a robust search calls next: first which design, then which of its scenarios."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from sciml_opt.arrays import Array, Mask, distinct_rows
from sciml_opt.infill.failures import WORTH_TRYING
from sciml_opt.optimizers.pareto import thin, worst_gap
from sciml_opt.problem.variables import FARTHEST
from sciml_opt.study.domain import among
from sciml_opt.study.robust.survey import Survey
from sciml_opt.study.robust.trial import Forecast, dimensions, draw
from sciml_opt.study.schedule import Readiness, excess
from sciml_opt.study.strategy import Proposal, Step
from sciml_opt.surrogates.base import Lookahead

# An expected gain under this share of the objectives' reach is not worth a call: one objective, several.
_NEGLIGIBLE = (1e-4, 4e-3)
_SHORTLIST, _STREAK = 40, 6


def _correlations(terms: Array, y: Array) -> Array:
    """Squared rank correlations (scenarios, outputs, terms) over the draws along each array's first axis."""

    def ranks(values: Array) -> Array:
        order = values.argsort(axis=0).argsort(axis=0) - (len(values) - 1) / 2
        return order / np.linalg.norm(order, axis=0) * (np.ptp(values, axis=0) > 0)

    return np.square(np.tensordot(ranks(y), ranks(terms), (0, 0)))


class _Points:
    """Candidate calls, and the share of each one's standard deviation that the calls already chosen leave."""

    def __init__(self, survey: Survey, x: Array, pending: Array) -> None:
        self.x = np.vstack([x, pending])
        self.u, self.count = survey.domain.unit(self.x), len(x)
        # The outermost nodes of a rule lie further out than the model is ever called.
        self.open = ((self.u >= -1e-12) & (self.u <= 1 + 1e-12)).all(axis=1) & ~among(
            self.x, survey.evidence.x
        )
        if survey.failures is not None:
            self.open &= survey.failures.clearance(self.u) >= WORTH_TRYING
        self._models, self._taken = survey.surrogate.models, list(range(len(x), len(self.x)))
        self.open &= ~among(self.x, pending)

    @cached_property
    def _ahead(self) -> list[Lookahead]:
        return [model.lookahead(self.u) for model in self._models]

    def take(self, row: int) -> Array:
        self._taken.append(row)
        self.open &= np.abs(self.u - self.u[row]).max(axis=1) > 1e-7
        return self.x[row]

    def shares(self) -> Array:
        """(points, outputs)"""
        if not self._taken and "_ahead" not in vars(self):
            return np.ones((self.count, len(self._models)))
        while self._taken:
            row = self._taken.pop()
            for ahead in self._ahead:
                ahead.observe(row)
        return np.column_stack([ahead.remaining()[: self.count] for ahead in self._ahead])


class _Refining(Step):
    """What every robust criterion shares: getting the surrogate ready for its test at the best designs."""

    def __init__(self, survey: Survey) -> None:
        self.survey, self.evidence, self.problem = survey, survey.evidence, survey.problem
        self.feasible = len(survey.best) > 0

    @cached_property
    def forecast(self) -> Forecast:
        return Forecast.of(self.survey.coarse, self.evidence, self.survey.best, self.survey.tolerance)

    def readiness(self) -> Readiness:
        survey, evidence = self.survey, self.evidence
        if not self.feasible:
            return Readiness(0.0, 0.0)
        forecast, x = self.forecast, survey.best
        strain = (forecast.std / forecast.tolerance).max(axis=1)
        lower, upper = self.problem.term_range(x, survey.coarse(x), -forecast.radius, forecast.radius)
        with np.errstate(divide="ignore", invalid="ignore"):
            width = np.where(forecast.leeway > 0, (upper - lower) / 2 / forecast.leeway, 0)
        expected = max(excess(strain[: len(strain) * 2 // 3]), float(np.nan_to_num(width, nan=1e6).max()))
        fresh = np.isin(evidence.roles, ("refine", *self.problem.kinds)) & evidence.ok
        rows = np.flatnonzero(fresh & np.isfinite(evidence.expected).all(axis=1))[-_STREAK:]
        if len(rows) < _STREAK:
            return Readiness(expected, np.inf)
        # Refinements seek out the largest doubts, so a typical one stands for the test's largest errors.
        errors = np.abs(evidence.y[rows] - evidence.expected[rows]) / forecast.tolerance
        return Readiness(expected, float(np.median(errors.max(axis=1))))

    def refinement(self, points: _Points, first: int) -> int | None:
        """The forecast's points are rows of `points` from `first` on."""
        forecast = self.forecast
        rows = slice(first, first + len(forecast.x))
        score = (forecast.std * points.shares()[rows] / forecast.tolerance).max(axis=1) * np.sqrt(
            forecast.weights
        )
        return (
            first + int(np.argmax(score * points.open[rows])) if (score * points.open[rows]).any() else None
        )


class Proposer(_Refining):
    """The design has the highest expected improvement over draws of the posterior. The scenario is the one
    whose output is most correlated with that design's uncertain terms."""

    def __init__(self, survey: Survey, anywhere: Array, rng: np.random.Generator) -> None:
        super().__init__(survey)
        m, best, problem = survey.objectives, survey.best, survey.problem
        self.front = problem.terms(best, survey.fine(best))[:, :m] if len(best) else np.empty((0, m))
        self.reach = self._reach(anywhere)
        near = self._round(best if len(best) else survey.seen[:3], rng)
        pool = np.vstack([near, survey.seen[:150], rng.permutation(anywhere)[:250]])
        pool = pool[distinct_rows(pool)]
        terms, drawn, _ = survey.outcomes(pool, survey.coarse, 8, 32)
        # So few draws see no gain in most designs, so these are stretched.
        order = np.argsort(-self._gain(pool, terms, terms + 2 * (drawn - terms)), kind="stable")
        varied = order[distinct_rows(np.round(survey.domain.unit(pool[order]) * 10))]
        x = np.vstack([best[thin(self.front, 12)], near[:8], pool[order[:8]], pool[varied[:_SHORTLIST]]])
        self.x = x[distinct_rows(x)][: _SHORTLIST + 12]
        self.terms, self.drawn, self.doubt = survey.outcomes(self.x, survey.fine)
        gains = self._gain(self.x, self.terms, self.drawn)
        self.negligible = _NEGLIGIBLE[m > 1]
        self.calm = bool(gains.max() < self.negligible)
        self.start = np.vstack([rng.permutation(best), self.x[np.argsort(-gains)[:10]]])

    def _reach(self, anywhere: Array) -> Array:
        """For each objective, its range over the front, or how far the better quarter of designs is from the best."""
        f = self.problem.terms(anywhere[:200], self.survey.coarse(anywhere[:200]))[
            :, : self.survey.objectives
        ]
        f = np.nan_to_num(f, nan=1e150, posinf=1e150, neginf=-1e150)
        lowest = np.vstack([f, self.front]).min(axis=0)
        usual = np.maximum(np.quantile(f - lowest, 0.25, axis=0), 1e-6 * np.abs(lowest) + 1e-300)
        span = np.ptp(self.front, axis=0) if len(self.front) else 0 * usual
        return np.where(span > 1e-3 * usual, span, usual)

    def _round(self, x: Array, rng: np.random.Generator) -> Array:
        """Designs near these. The first lead towards the best that would do with no margin."""
        survey, domain = self.survey, self.survey.domain
        ways = x[:0]
        if len(x) and self.problem.constraints and survey.objectives == 1 and self.problem.size == np.inf:
            bold = domain.descend(survey.function(survey.coarse, 0.0), x[:1])
            ways = x[0] + np.array([[0.5], [1], [1.5]]) * (bold - x[0])
        return (
            np.vstack([domain.nudged(ways, 0, rng), domain.nudged(rng.choice(x, 150), 1, rng)])
            if len(x)
            else x
        )

    def _gain(self, x: Array, terms: Array, drawn: Array) -> Array:
        """Expected maximin improvement as a share of the reach; with no feasible design yet, the chance of one."""
        m, equalities = self.survey.objectives, self.problem.equalities
        g = drawn[..., m:] + self.survey.allowance
        chance = np.where(equalities, np.abs(terms[:, m:]) <= 2 * g.std(axis=0), g <= 0).all(axis=2) * 1.0
        chance *= (self.survey.breach(x, terms, -np.inf) <= 0).all(axis=1)
        if not len(self.front):
            return chance.mean(axis=0)

        def ahead(f: Array) -> Array:
            gap = worst_gap(-f.reshape(-1, m) / self.reach, -self.front / self.reach)
            return np.clip(gap.min(axis=1), 0, 1).reshape(f.shape[:-1])

        # A gain that is certain needs no call: it is only a gap in the front.
        sure = ahead(terms[:, :m]) * chance.all(axis=0) * (m > 1)
        return np.mean(np.maximum(ahead(drawn[..., :m]) - sure, 0) * chance, axis=0)

    def _information(self, design: int) -> Array:
        """(scenarios, outputs): the squared correlation with each term that is at stake, summed over them."""
        m, drawn, y = self.survey.objectives, self.drawn[:, design], self.doubt.y[:, design]
        chance = np.mean(drawn[:, m:] <= 0, axis=0)
        spread = drawn[:, :m].std(axis=0) / self.reach
        stake = np.concatenate([spread / (spread.max() + 1e-300), np.clip(60 * chance * (1 - chance), 0, 1)])
        stake[:m] *= min(spread.max() / self.negligible, 1)

        return _correlations(drawn, y) @ (stake + 1e-6) + stake[0] * 3 * self._slope_information(design)

    def _slope_information(self, design: int) -> Array | float:
        """The same for the objective's slopes. Beside the best design they decide where the optimum is, and its
        level does not."""
        survey, space, x = self.survey, self.survey.domain.space, self.x[[design]]
        free = np.flatnonzero(~space.integer & (space.upper > space.lower))[:6]
        if survey.objectives > 1 or not self.feasible or not len(free) or survey.apart(x[0], survey.best[0]):
            return 0.0
        steps = 0.01 * np.eye(space.dims)[free] * np.where(2 * x < space.lower + space.upper, 1, -1)
        _, drawn, doubt = survey.outcomes(
            np.vstack([x, x + steps * (space.upper - space.lower)]), survey.coarse, draws=1_024, joint=True
        )
        slopes = drawn[:, 1:, 0] - drawn[:, :1, 0]
        return _correlations(slopes, doubt.y[:, 0]) @ (
            slopes.var(axis=0) / (slopes.var(axis=0).sum() + 1e-300)
        )

    def batch(self, size: int, pending: Array, refine: float) -> list[Proposal]:
        designs, scenarios = self.doubt.x.shape[:2]
        # Past the calls that the optimum should need, the test at it is what is left to prepare for.
        refine = self.feasible * (
            0.75 if refine and len(self.evidence.x) > 15 * self.survey.domain.dims else refine
        )
        x = self.doubt.x.reshape(designs * scenarios, -1)
        points = _Points(self.survey, np.vstack([x, self.forecast.x]) if refine else x, pending)
        chosen = []
        for i in len(self.evidence.x) + len(pending) + np.arange(size):
            shares = points.shares()[: len(x)].reshape(designs, scenarios, -1)
            left = np.sqrt(np.square(shares).mean(axis=(1, 2)))[:, None]
            allowed = points.open[: len(x)].reshape(designs, scenarios)
            gains = np.where(
                allowed.any(axis=1),
                self._gain(self.x, self.terms, self.terms + left * (self.drawn - self.terms)),
                -1,
            )
            calm, row = gains.max() < self.negligible, None
            if refine and (i % 7 > 0 if calm else int((i + 1) * refine) > int(i * refine)):
                role, row = "refine", self.refinement(points, len(x))
            if row is None and gains.max() >= 0:
                role, design = "improve", int(np.argmax(gains))
                if calm and (refine or i % 2 or not gains.max()):  # a surrogate can be sure and wrong
                    role, design = "explore", self._remotest(points, allowed.sum(axis=1) > 0)
                score = (self._information(design) * shares[design] ** 2).sum(axis=1)
                row = design * scenarios + int(np.argmax(np.where(allowed[design], score, -1)))
            if row is None:
                break
            chosen.append(Proposal(points.take(row), role))
        return chosen

    def _remotest(self, points: _Points, allowed: Mask) -> int:
        domain = self.survey.domain
        called = np.vstack([domain.unit(self.evidence.x), points.u[~points.open]])
        return int(np.argmax(np.where(allowed, KDTree(called).query(domain.unit(self.x))[0], -1)))


class Song(_Refining):
    """The active learning of Song et al.: among draws at the optimum, the highest density times standard deviation.

    It stops once it has solved the problem more than `_SOLVES` times, the draws' mean ratio of standard deviation
    to prediction is under `_ERROR`, and the optimum has moved by under `_MOVE` of each range. The paper gives no
    values for these. `rlge` swaps in a reconstruction of Liu et al.'s learning function: the distance from the
    nearest call, in standard deviations of the inputs, times a normal density round the optimum.
    """

    _SOLVES, _ERROR, _MOVE = 10, 0.01, 0.005
    decisive = True

    def __init__(self, survey: Survey, earlier: Array, rng: np.random.Generator, rlge: bool) -> None:
        super().__init__(survey)
        uncertainty, domain = survey.uncertainty, survey.domain
        self.start = survey.best if self.feasible else survey.seen[:1]
        uniform = rng.random((2_000, dimensions(uncertainty)))
        kind = "both" if len(self.problem.kinds) > 1 else self.problem.kinds[0]
        self.x, squared = draw(uncertainty, self.start, kind, uniform)
        low, mean, high = survey.surrogate.quantiles(self.x, np.array([-1.0, 0, 1]))
        self.learning = (
            np.exp(self._log_density(squared, uniform) * (kind != "box"))[:, None]
            * (high - low)
            / (np.ptp(survey.surrogate.y, axis=0) + 1e-300)
        )
        if rlge:
            from scipy.spatial import KDTree

            u = domain.unit(self.x)
            size = np.where(u.std(axis=0) > 1e-12, u.std(axis=0), 1)
            gaps = KDTree(domain.unit(self.evidence.x) / size).query(u / size)[0]
            self.learning = (gaps * np.exp(-squared * (kind != "box") / 2))[:, None]
        error = np.mean((high - low) / 2 / (np.abs(mean) + 1e-300), axis=0).max()
        moved = np.abs(domain.unit(self.start) - domain.unit(earlier[:1])).max() if len(earlier) else np.inf
        solves = np.sum(self.evidence.roles == "improve") + 1
        self.calm = bool(solves > self._SOLVES and error < self._ERROR and moved < self._MOVE)

    def _log_density(self, squared: Array, uniform: Array) -> Array:
        """In the variables' own units: the scores' density, less each marginal's stretch there."""
        from scipy.special import ndtri

        uncertainty = self.survey.uncertainty
        z = uncertainty.correlated(ndtri(uniform[:, 1 + len(uncertainty.boxed) :]))
        z = np.clip(z, 1e-3 - FARTHEST, FARTHEST - 1e-3)
        stretch = uncertainty.scattered(self.start, z + 1e-3) - uncertainty.scattered(self.start, z - 1e-3)
        density = -squared / 2 - np.log(np.maximum(stretch[:, uncertainty.random], 1e-300)).sum(axis=1)
        return density - density.max()

    def batch(self, size: int, pending: Array, refine: float) -> list[Proposal]:
        refining = self.calm and refine and self.feasible
        points = _Points(self.survey, self.forecast.x if refining else self.x, pending)
        chosen = []
        for _ in range(size if refining or len(pending) else 1):
            if refining:
                row = self.refinement(points, 0)
            else:
                score = (self.learning * points.shares()).max(axis=1) * points.open[: len(self.x)]
                row = int(np.argmax(score)) if score.any() else None
            if row is not None:
                chosen.append(Proposal(points.take(row), "refine" if refining else "improve"))
        return chosen
