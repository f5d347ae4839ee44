"""The best mean responses that the surrogate can vouch for. No single call counts as evidence here."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from sciml_opt.arrays import Array, distinct_rows
from sciml_opt.infill.belief import Belief
from sciml_opt.infill.failures import SAFE
from sciml_opt.optimizers.cspso import FRONT_SIZE
from sciml_opt.optimizers.pareto import nondominated, spread, thin, within
from sciml_opt.study.domain import Domain, among
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.noisy import replication
from sciml_opt.study.plain.survey import predicted_equalities
from sciml_opt.study.plain.yardstick import Yardstick
from sciml_opt.study.schedule import Schedule
from sciml_opt.surrogates.surrogate import Surrogate

# Standard deviations by which doubt counts against a design: in its objectives, and in its constraints.
_CAUTION, _MARGIN = 0.5, 2.0


class Survey:
    def __init__(
        self,
        domain: Domain,
        evidence: Evidence,
        surrogate: Surrogate,
        schedule: Schedule,
        start: Array,
        effort: int,
        rng: np.random.Generator,
    ) -> None:
        self.domain, self.evidence, self.surrogate, self.problem = (
            domain,
            evidence,
            surrogate,
            evidence.problem,
        )
        # One row for each distinct point, with its smoothed outputs. It has failed only if it never gave a value.
        ranked = evidence[np.argsort(~evidence.ok, kind="stable")]
        points = ranked[distinct_rows(ranked.x)]
        self.points = points = replace(
            points, y=np.where(points.ok[:, None], surrogate.mean(points.x), np.nan)
        )
        self.given, self.schedule, self.designs = schedule.study.certificate.tolerance, schedule, 0
        self.sampled = points.x[points.ok]
        first = self._yardstick(self.sampled[-20:], self.sampled[:0])
        failures = points.failure_map(domain.unit(points.x))
        self.belief = Belief(
            self.problem,
            surrogate,
            np.ones(len(surrogate.models)),
            first.band,
            0.3 * first.band,
            failures,
            True,
        )
        noise = np.median(surrogate.noise_std(start[:10] if len(start) else self.sampled), axis=0)
        self.schedule = replace(
            schedule, noise=schedule.noise or float(np.max(noise / first.tolerance[: len(noise)]))
        )
        self.designs, self.replicates = replication.plan(self.schedule)
        self.front = self._search(
            np.vstack([self.sampled[domain.allowed(self.sampled)][-300:], start]), effort, rng
        )
        self.yardstick = self._yardstick(self.front if len(self.front) else self.sampled, self.front)

    def _yardstick(self, where: Array, best: Array) -> Yardstick:
        """The usual tolerances, but no less than half of the noise."""
        y, floor = self.surrogate.mean(best), np.median(self.surrogate.noise_std(where), axis=0) / 2
        usual = np.maximum(Yardstick.measure(self.points, {}, best, y).tolerance[: len(floor)], floor)
        return Yardstick.measure(
            self.points, dict(zip(self.problem.outputs, usual, strict=True)) | self.given, best, y
        )

    def cautious(self, x: Array, share: float = 1.0) -> tuple[Array, Array]:
        """Objectives and constraints, with room for the surrogate's doubt and for the certificate's interval."""
        look, problem, m = self.belief.at(x), self.problem, len(self.problem.objectives)
        g = look.g + share * _MARGIN * look.up[:, m:] * ~problem.equalities
        if self.designs and problem.constraints:
            width = (share - stdtrit(self.replicates - 1, self.schedule.error / 2)) / np.sqrt(self.replicates)
            y, reach = self.surrogate.mean(x), width * self.surrogate.noise_std(x)
            g += (problem.term_range(x, y, -reach, reach)[1] - problem.terms(x, y))[
                :, m:
            ] * ~problem.equalities
        return look.f + _CAUTION * look.up[:, :m], np.column_stack(
            [g, SAFE - look.clearance, problem.exact_breach(x)]
        )

    def _search(self, start: Array, effort: int, rng: np.random.Generator) -> Array:
        domain, equalities = self.domain, predicted_equalities(self.belief)
        particles = max(effort // 40, 150)
        history = domain.search(
            self.cautious, len(start) + effort, rng, start, equalities, particles=particles, front_size=1
        ).history
        self.closest = domain.codes(history.x[np.argsort(history.violation, kind="stable")[:50]])
        rows = np.flatnonzero(history.violation == 0)
        rows = rows[nondominated(history.f[rows])]
        return domain.codes(history.x[rows[thin(history.f[rows], FRONT_SIZE)]])

    def objectives(self, x: Array) -> Array:
        return self.problem.terms(x, self.surrogate.mean(x))[:, : len(self.problem.objectives)]

    def in_tolerances(self, sizes: Array) -> Array:
        return sizes / self.yardstick.tolerance[: sizes.shape[1]]

    @cached_property
    def anchors(self) -> Array:
        """The designs to replicate. One that has been replicated keeps its place while it stays near the best."""
        count, front = max(self.designs, 1), self.front
        if (
            self.evidence.roles[-1] == "confirm"
            and (self.cautious(self.evidence.x[-1:], 0.4)[1] <= 0).all()
            and len(front)
        ):
            return self.evidence.x[-1:]
        kept = self.evidence.x[np.isin(self.evidence.roles, ("replicate", "mean")) & self.evidence.ok][::-1]
        kept = kept[distinct_rows(kept)]
        if len(kept) and len(front):
            (f, g), best = self.cautious(kept, 0.4), self.cautious(front)[0]
            y, reach = self.surrogate.mean(kept), 0.5 * self.yardstick.tolerance[: len(self.problem.outputs)]
            low, high = self.problem.term_range(kept, y, -reach, reach)
            slack = np.median(high - low, axis=0)[: f.shape[1]] / 2
            kept = kept[(g <= 0).all(axis=1) & within(f, best, slack)][:count]
        if len(kept) >= count or not len(front):
            return kept[: count * bool(len(front))]
        x = np.vstack([kept, front[~among(front, kept)]])
        z = self.objectives(x) / self.yardstick.reach
        chosen = list(range(len(kept))) or [int(np.argmin((z - z.min(axis=0)).max(axis=1)))]
        while len(chosen) < min(count, len(x)):
            chosen.append(int(np.linalg.norm(z[:, None] - z[chosen], axis=2).min(axis=1).argmax()))
        return x[list(dict.fromkeys(chosen))]

    def returned(self, anchors: Array) -> Array:
        """The anchors, then the rest of the front."""
        if len(self.problem.objectives) == 1:
            return anchors if len(anchors) else self.front
        rest = self.front[~among(self.front, anchors)]
        rest = rest[nondominated(self.objectives(rest))]
        return (
            np.vstack([anchors, rest[spread(self.objectives(rest), FRONT_SIZE - len(anchors))]])
            if len(rest)
            else anchors
        )
