"""A survey of the current surrogate: its best designs, and the swarm's near-optimal population."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import moocore
import numpy as np

from sciml_opt.arrays import Array, Index, Mask, distinct_rows
from sciml_opt.infill.belief import Belief
from sciml_opt.optimizers.pareto import nondominated, normalised, spread, thin
from sciml_opt.study.domain import Domain, among
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.plain.yardstick import Yardstick
from sciml_opt.surrogates.surrogate import Surrogate

# The search aims for this share of an equality's band, rather than let the objectives lean on its edge.
_AIM = 0.05
# Points of the swarm that agree to this share of each range are one member of the population.
_GRAIN = 1e-3


@dataclass(frozen=True)
class Designs:
    """Designs with their outputs: rigorous where `verified`, else predicted."""

    x: Array
    y: Array
    verified: Mask

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Index | Mask | slice) -> "Designs":
        return Designs(self.x[rows], self.y[rows], self.verified[rows])


def objectives(evidence: Evidence, designs: Designs) -> Array:
    return evidence.problem.terms(designs.x, designs.y)[:, : len(evidence.problem.objectives)]


def best_evaluated(evidence: Evidence, yardstick: Yardstick, loose: bool = True) -> Designs:
    """The non-dominated feasible calls. Those that meet equalities closely take precedence."""
    rows = yardstick.feasible(evidence.problem, evidence.x, evidence.y, _AIM)
    if loose and not rows.any():
        rows = yardstick.feasible(evidence.problem, evidence.x, evidence.y)
    designs = Designs(evidence.x, evidence.y, rows)[rows]
    return designs[nondominated(objectives(evidence, designs))]


def believe(
    domain: Domain, evidence: Evidence, surrogate: Surrogate, tolerance: Mapping[str, float]
) -> tuple[Belief, Yardstick]:
    """The belief, and a first yardstick that knows of no front."""
    yardstick = Yardstick.measure(evidence, tolerance, evidence.x[:0], evidence.y[:0])
    failures = evidence.failure_map(domain.unit(evidence.x))
    band, confined = yardstick.band, bool((evidence.roles == "data").all())
    return Belief(
        evidence.problem, surrogate, evidence.inflation(), band, _AIM * band, failures, confined=confined
    ), yardstick


def predicted_equalities(belief: Belief) -> Callable[[Array], Array] | None:
    problem = belief.problem
    columns = len(problem.objectives) + np.flatnonzero(problem.equalities)
    return (lambda x: problem.terms(x, belief.surrogate.mean(x))[:, columns]) if len(columns) else None


@dataclass(frozen=True)
class Survey:
    belief: Belief
    yardstick: Yardstick
    # The non-dominated designs among the calls and the swarm's cautious predictions.
    front: Designs
    # The swarm's distinct, feasible, near-optimal points that have not been evaluated.
    population: Array
    # With one objective, the separate minima that the swarm mapped.
    minima: Array
    # Whether a single best design may be a predicted one, because there is no model to evaluate it.
    proposing: bool = False

    @classmethod
    def take(
        cls,
        domain: Domain,
        evidence: Evidence,
        surrogate: Surrogate,
        tolerance: Mapping[str, float],
        evaluations: int,
        start: Array,
        rng: np.random.Generator,
    ) -> Self:
        belief, yardstick = believe(domain, evidence, surrogate, tolerance)
        known = best_evaluated(evidence, yardstick)
        start = np.vstack([known.x[-200:], start])
        particles = (
            max(evaluations // 200, 60)
            if len(evidence.problem.objectives) == 1
            else max(evaluations // 100, 200)
        )
        grain = 1e-7 * Yardstick.measure(evidence, tolerance, known.x, known.y).reach

        def cautious(x: Array) -> tuple[Array, Array]:
            f, g = belief.cautious(x)
            # On a front, round-off must not decide between designs that tie in one objective.
            return np.round(f / grain) * grain if len(grain) > 1 else f, g

        found = domain.search(
            cautious,
            evaluations,
            rng,
            start,
            predicted_equalities(belief),
            particles=particles,
            front_size=1,
            finish=True,
        )
        history, x = found.history, domain.codes(found.history.x)
        fresh = ~among(x, evidence.x)
        rows = np.flatnonzero(history.violation == 0)
        top = rows[nondominated(history.f[rows])]
        top = top[thin(history.f[top], 3_000)]
        new = x[top[fresh[top]]]
        front = Designs(
            np.vstack([known.x, new]),
            np.vstack([known.y, surrogate.mean(new)]),
            np.arange(len(known) + len(new)) < len(known),
        )
        front = front[nondominated(objectives(evidence, front))]
        front = front[_proper(belief, front, objectives(evidence, front))]

        yardstick = Yardstick.measure(evidence, tolerance, front.x, front.y)
        best = objectives(evidence, front)
        best = history.f[top] if best.shape[1] == 1 else best[thin(best, 400)]
        near = history.near(best, yardstick.delta)
        near = near[fresh[near]]
        if evidence.problem.size == np.inf:
            near = near[distinct_rows(np.round(domain.unit(x[near]) / _GRAIN))]
        return cls(
            belief, yardstick, front, x[near], domain.codes(found.minima_x[: 12 * (best.shape[1] == 1)])
        )

    @cached_property
    def held_out(self) -> Array:
        """The surrogate's leave-one-out errors."""
        return self.belief.surrogate.held_out().errors

    def designs(self, evidence: Evidence, most: int) -> Designs:
        """What the study would return: a well-spread front, or the best design that has been evaluated."""
        if len(evidence.problem.objectives) == 1 and not self.proposing:
            return best_evaluated(evidence, self.yardstick)
        front = self.front
        kept = self._unbeaten(evidence)
        kept = kept[thin(objectives(evidence, kept), most // 2)[: most // 2]]
        f, own = objectives(evidence, front)[:, None], objectives(evidence, kept)
        front = front[~((f <= own).all(axis=2) | (f >= own).all(axis=2)).any(axis=1)]
        front = front[spread(objectives(evidence, front), most - len(kept), np.where(front.verified, 1.5, 1))]
        front = Designs(*map(np.concatenate, zip(vars(kept).values(), vars(front).values(), strict=True)))
        return front[np.argsort(objectives(evidence, front)[:, 0], kind="stable")]

    def _unbeaten(self, evidence: Evidence) -> Designs:
        """While predictions miss by over 2% of the front's range: the evaluated designs that none beats by more
        than that. They stay in the result, and the predictions that claim to beat them give way."""
        known, calls = best_evaluated(evidence, self.yardstick), evidence[evidence.ok]
        rows = np.flatnonzero(np.isfinite(calls.expected).all(axis=1) & (calls.roles != "explore"))[-12:]
        if len(self.front) < 2 or not len(rows):
            return known[:0]
        f, own = objectives(evidence, self.front), objectives(evidence, known)
        # The latest calls as they were predicted, and some more as they would be with each left out.
        guess = np.vstack([calls.expected[rows[-3:]], (calls.y - self.held_out)[rows]])
        calls = calls[np.append(rows[-3:], rows)]
        slips = np.abs(calls.problem.terms(calls.x, calls.y) - calls.problem.terms(calls.x, guess))
        error = np.fmax.reduce(slips)[: f.shape[1]]
        beaten = (f[:, None] + error <= own).all(axis=2).any(axis=0)
        return known[~beaten & (error > 0.02 * np.ptp(f, axis=0)).any()]


def _proper(belief: Belief, front: Designs, f: Array) -> Mask:
    """False for a design that is far worse than another in one objective, and better in the rest by no
    more than the surrogate's error. Such designs are artefacts, and would stretch the tolerances."""
    if len(front) < 2:
        return np.ones(len(front), dtype=bool)
    z, span = normalised(f), np.maximum(np.ptp(f, axis=0), 1e-300)
    doubt = np.quantile(belief.at(front.x[thin(f, 200)]).up[:, : f.shape[1]], 0.9, axis=0)
    doubt, proper = np.clip(4 * doubt / span, 1e-9, 1e-3), np.ones(len(front), dtype=bool)
    for far in np.eye(f.shape[1], dtype=bool):
        handicapped = z + np.where(far, -0.03, doubt)
        proper &= moocore.is_nondominated(np.vstack([z, handicapped]), keep_weakly=True)[len(z) :]
    return proper
