"""The best robust designs on the current surrogate, with the margins that its uncertainty calls for."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from sciml_opt.arrays import Array, distinct_rows
from sciml_opt.optimizers.history import Function
from sciml_opt.optimizers.pareto import nondominated, spread
from sciml_opt.problem.variables import FARTHEST
from sciml_opt.robustness.doubt import Doubt
from sciml_opt.robustness.statistics import Statistics
from sciml_opt.robustness.uncertainty import Uncertainty
from sciml_opt.study.domain import Domain
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.robust.trial import Forecast
from sciml_opt.surrogates.surrogate import Surrogate

# Standard deviations of a constraint's statistics between a returned design and the limit.
MARGIN = 2.5
# However sure the surrogate is, the far tails are extrapolated: a statistic may be off by this share of its scale.
_UNSEEN = 1e-4
# The share of its scale that a statistic's interval typically reaches in a test that passes.
_READY = 3e-3
# Scenarios and draws that measure a design's uncertainty.
SCENARIOS, DRAWS = 48, 256


class Survey:
    """`best` holds the best design or the front; it is empty where none is surely feasible.

    `certifying` multiplies the room that constraints leave for the certificate's intervals; 0 leaves none.
    """

    def __init__(
        self,
        domain: Domain,
        uncertainty: Uncertainty,
        evidence: Evidence,
        surrogate: Surrogate,
        tolerance: Mapping[str, float],
        certifying: float,
        final: bool,
    ) -> None:
        self.domain, self.problem, self.evidence, self.surrogate = domain, domain.problem, evidence, surrogate
        self.uncertainty, self.tolerance, self.certifying = uncertainty, tolerance, certifying
        self.inflation, self.failures = evidence.inflation(), evidence.failure_map(domain.unit(evidence.x))
        # Nodes that are the same at every design cost far less.
        more = 1 if uncertainty.moving or not uncertainty.random else 4
        self.coarse = Statistics(self.problem, uncertainty, surrogate, 64 * more, 1)
        self.fine = Statistics(self.problem, uncertainty, surrogate, (1_024 if final else 256) * more, 6)
        self.final, self.objectives = final, len(self.problem.objectives)
        # The part of the margins that the certificate's intervals will need.
        self.allowance = np.zeros(len(self.problem.constraints))
        self.best = self.seen = evidence.x[:0]

    @cached_property
    def _cut_off(self) -> list[Statistics]:
        return [
            Statistics(
                self.problem,
                Uncertainty(self.problem, score),
                self.surrogate,
                self.fine.size,
                self.fine.rounds,
            )
            for score in FARTHEST - np.array([0, 0.2, 0.4])
        ]

    def untested(self, x: Array) -> Array:
        """How much of each statistic may come from the tails where the model is never called: what the surrogate
        extrapolates there, and what the last stretch before them adds. Infinite if the stretches add ever more."""
        if not self.uncertainty.random:
            return np.zeros((len(x), len(self.problem.quantities)))
        values = [statistics(x) for statistics in (self.fine, *self._cut_off)]
        beyond, last, before = np.abs(np.diff(values, axis=0))
        return np.where(last > np.maximum(before, 0.01 * np.abs(values[0]) + 1e-12), np.inf, beyond + last)

    def outcomes(
        self,
        x: Array,
        statistics: Statistics,
        scenarios: int = SCENARIOS,
        draws: int = DRAWS,
        joint: bool = False,
    ) -> tuple[Array, Array, Doubt]:
        """The predicted terms (designs, terms), their draws (draws, designs, terms), and what those came from."""
        values, doubt = statistics(x), Doubt.at(self.coarse, x, self.inflation, scenarios, draws, joint)
        least = np.where(np.char.startswith(self.problem.quantities, "std("), 0, -np.inf)
        drawn = self.problem.terms(x, np.maximum(values + doubt.moves, least))
        return (
            self.problem.terms(x, values),
            np.nan_to_num(drawn, nan=1e150, posinf=1e150, neginf=-1e150),
            doubt,
        )

    def _caution(self, x: Array, statistics: Statistics) -> tuple[Array, Array]:
        """The predicted terms, and what each should be raised by: an objective by one standard deviation, a
        constraint by its margin, and an equality by minus its band."""
        m, equalities = self.objectives, self.problem.equalities
        terms, drawn, _ = self.outcomes(x, statistics)
        low, middle, high = np.quantile(drawn, [0.16, 0.5, 0.84], axis=0)
        raised = np.maximum(middle - terms, 0) + np.where(np.arange(terms.shape[1]) < m, 1, MARGIN) * (
            high - middle
        )
        raised[:, m:] += 1e-9 * (np.abs(terms[:, m:]) + high[:, m:] - low[:, m:])
        if (
            self.problem.constraints
            and (self.certifying or self.final or equalities.any())
            and (m > 1 or len(x) == 1)
        ):
            values, forecast = statistics(x), Forecast.of(self.coarse, self.evidence, x, self.tolerance)
            # Until the end, the design stays where it will be once the surrogate is good enough to be tested.
            radius = (
                self.certifying * forecast.radius
                if self.final
                else np.minimum(forecast.radius, _READY * forecast.sizes)
            )
            radius = np.maximum(radius if self.certifying else 0, _UNSEEN * forecast.sizes * self.final)
            radius = radius + (self.untested(x) if self.final and self.certifying else 0)
            tested = self.problem.term_range(x, values, -radius, radius)[1] - terms
            self.allowance = np.nan_to_num(tested[:, m:], posinf=0).max(axis=0)
            raised[:, m:] = np.maximum(raised[:, m:], np.nan_to_num(tested[:, m:], posinf=0))
            raised[:, m:] = np.where(equalities, -0.2 * forecast.leeway[:, m:], raised[:, m:])
        elif equalities.any():
            raised[:, m:] = np.where(equalities, -np.inf, raised[:, m:])
        return terms, raised

    def breach(self, x: Array, terms: Array, margin: Array | float) -> Array:
        """Constraints that hold where they are <= 0: those with statistics, exact ones, and staying clear of
        where the model fails."""
        g = terms[:, self.objectives :]
        parts = [np.where(self.problem.equalities, np.abs(g), g) + margin, self.problem.exact_breach(x)]
        if self.failures is not None:
            points = x[:, None]
            if self.uncertainty.boxed:
                points = self.uncertainty.shifted(points, self.uncertainty.box(8))
            if self.uncertainty.random:
                z = np.clip(self.uncertainty.rule(16)[0], -2.5, 2.5)
                points = self.uncertainty.scattered(points[:, :, None], z)
            clearance = self.failures.boundary(self.domain.unit(points.reshape(-1, x.shape[1])))
            parts.append(-clearance.reshape(len(x), -1).min(axis=1, keepdims=True))
        return np.hstack(parts)

    def function(self, statistics: Statistics, margin: Array | float) -> Function:
        def goal(x: Array) -> tuple[Array, Array]:
            terms = self.problem.terms(x, statistics(x))
            return terms[:, : self.objectives], self.breach(x, terms, margin)

        return goal

    def solve(self, start: Array, evaluations: int, rng: np.random.Generator) -> None:
        """In place of `explore`: the surrogate's own optimum by ICDE, with no margin."""
        found = self.domain.search(self.function(self.coarse, 0.0), evaluations, rng, start, method="icde")
        self.seen = self.domain.codes(found.history.x[np.argsort(found.history.violation)[:50]])
        self.best = self.domain.codes(found.x)
        if found.feasible:
            self.best = self.domain.descend(self.function(self.fine, 0.0), self.best)

    def explore(self, start: Array, anywhere: Array, evaluations: int, rng: np.random.Generator) -> None:
        """Set `best`, and `seen`: the swarm's points, the better ones first. `start` begins with the last best."""
        m, margin = self.objectives, np.zeros(len(self.problem.constraints))
        earlier = start[: 1 if m == 1 else 20]
        if len(earlier) and len(margin):
            margin = np.quantile(self._caution(earlier, self.coarse)[1][:, m:], 0.8, axis=0)
        self._swarm(np.vstack([start, anywhere]), margin, evaluations, rng, earlier)
        if (
            not len(self.best) and margin.any()
        ):  # the margin of the last design may be wider than another needs
            self._swarm(np.vstack([start, anywhere]), np.minimum(margin, 0), evaluations, rng, earlier)
        if not len(self.best) and self.final and self.certifying:
            # A feasible design that may not pass is worth more than none.
            self.certifying = 0.7 * (self.certifying > 0.7)
            self.explore(start, anywhere, evaluations, rng)

    def _swarm(
        self, start: Array, margin: Array, evaluations: int, rng: np.random.Generator, earlier: Array
    ) -> None:
        m, domain = self.objectives, self.domain
        found = domain.search(
            self.function(self.coarse, margin),
            len(start) + evaluations,
            rng,
            start,
            particles=100,
            front_size=100,
        )
        history = found.history
        x = domain.codes(history.x[np.lexsort((history.f[:, 0], history.violation))])
        x = x[domain.allowed(x)]
        self.seen = x[distinct_rows(np.round(domain.unit(x) * 40))]
        if m > 1:
            x = domain.codes(found.x)
            if len(x):
                terms, raised = self._caution(x, self.fine)
                safe = np.flatnonzero((self.breach(x, terms, raised[:, m:]) <= 0).all(axis=1))
                safe = safe[nondominated(terms[safe, :m])]
                x = x[safe[spread(terms[safe, :m], len(x))]]
            self.best = x
            return
        # The swarm's best may be a well that the surrogate has imagined, so a surer design can beat it.
        pool = np.vstack([earlier, self.seen[:12], self.seen[12:200:16]])
        if not len(pool):
            return
        terms, raised = self._caution(pool, self.coarse)
        breach = np.maximum(self.breach(pool, terms, np.minimum(raised[:, m:], margin)), 0)
        surest = np.lexsort(((terms + raised)[:, 0], (breach / (breach.max(axis=0) + 1e-300)).sum(axis=1)))[0]
        rivals = [
            self.polished(pool[[row]])
            for row in dict.fromkeys(
                [surest, *([0] if len(earlier) and self.apart(pool[0], pool[surest]) else [])]
            )
        ]
        value, best = min(rivals, key=lambda rival: rival[0])
        self.best = best if value < np.inf else best[:0]

    def apart(self, a: Array, b: Array) -> bool:
        steps = self.domain.space.unit(self.domain.searched(np.array([a, b])))
        return bool((np.abs(steps[0] - steps[1]) > np.where(self.domain.space.integer, 0, 0.05)).any())

    def polished(self, x: Array) -> tuple[float, Array]:
        """A descent with the margins of where it ends up: the cautious value, infinite if infeasible, and the design."""
        tried = []
        for attempt in range(5):
            terms, raised = self._caution(x, self.fine)
            feasible = (self.breach(x, terms, raised[:, 1:]) <= 0).all() and np.isfinite(
                terms[0, 0] + raised[0, 0]
            )
            # A descent is undone only if it ends somewhere far less sure.
            tried.append((terms[0, 0] + raised[0, 0] * (1 if attempt else 1.5) if feasible else np.inf, x))
            settled = attempt > bool(self.problem.constraints) and feasible
            if settled or attempt == 4 or self.problem.size < np.inf:
                break
            margin = raised[0, 1:] * np.where(self.problem.equalities, 0.5, 1.02 + 0.1 * attempt**2)
            x = self.domain.descend(self.function(self.fine, margin), x)
        return min(tried, key=lambda pair: pair[0])
