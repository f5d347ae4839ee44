"""How the budget is shared between the search and the certificate's rounds."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import erfc

from sciml_opt.arrays import Array
from sciml_opt.certification.bounds import error_share
from sciml_opt.optimizers.cspso import FRONT_SIZE
from sciml_opt.problem.study import Study

# A front is cut to fit the calls that are left, but not below this many designs.
LEAST_FRONT = 10


def excess(strain: Array) -> float:
    """By what factor these ratios of standard deviation to tolerance must shrink before misses are rare."""
    factors = np.geomspace(0.1, 100, 61)
    # Real errors have heavier tails than normal ones, hence the 1.5.
    misses = erfc(factors[:, None] / (1.5 * np.sqrt(2) * (strain + 1e-12))).mean(axis=1)
    return float(factors[misses < 3e-4].min(initial=np.inf))


@dataclass(frozen=True)
class Readiness:
    """Two signs of whether a surrogate would pass. Each is the factor by which its errors look too large."""

    # From its own standard deviations round the best designs, and from real errors there: the latest fresh
    # ones, and those of leaving a call out.
    expected: float
    seen: float

    @property
    def worst(self) -> float:
        return max(self.expected, self.seen)


@dataclass(frozen=True)
class Schedule:
    study: Study
    dims: int
    # Calls made or running, those among them for certificates, and the rounds opened.
    spent: int
    certified: int
    rounds: int
    pricing: Callable[["Schedule", int], int]
    # Rows from tables, which cost no budget.
    earlier: int = 0
    # In a noisy study, the largest ratio of an output's noise to its tolerance.
    noise: float = 0.0

    @property
    def left(self) -> int:
        return max(self.study.run.budget - self.spent, 0)

    @property
    def allowance(self) -> int:
        """The most calls that a round could take now."""
        cap = self.study.certificate.calls
        return self.left if cap is None else max(min(self.left, cap - self.certified), 0)

    @property
    def initial(self) -> int:
        """The size of the first sample."""
        budget = self.study.run.budget
        # Under scatter each call says less about a design, so the search is not trusted as early.
        wanted, least = (
            (max(4 * self.dims + 2, 12), 12)
            if self.study.problem.statistics
            else (max(4 * self.dims + 2, 8), 5)
        )
        wanted = max(2 * self.dims + 2, 8) if self.study.noisy else wanted
        return min(
            wanted, max(budget // 3, self.dims + 2, least), math.ceil(0.6 * budget) + (least == 5), budget
        )

    @property
    def thorough(self) -> int:
        """Calls that a search needs before its own word that it has converged is believed."""
        return max(min(10 * self.dims + 4, 5 * self.dims + 50) - self.earlier, 0)

    @property
    def error(self) -> float:
        """The chance of a false pass that the next round may take."""
        return (1 - self.study.certificate.confidence) * error_share(self.rounds + 1)

    @property
    def binomial(self) -> int:
        """Independent draws that the next round needs in order to pass with no miss."""
        return math.ceil(math.log(min(self.error, 0.24)) / math.log(self.study.certificate.coverage))

    def round_cost(self, front: int = FRONT_SIZE) -> int:
        """The most calls that the next round takes to pass with no miss, for a front of this size."""
        return self.pricing(self, front)

    @property
    def can_certify(self) -> bool:
        return self.allowance >= self.round_cost(LEAST_FRONT)

    def ready(self, readiness: Readiness) -> bool:
        """Whether to open a round by choice. One that no other could follow waits for a wider margin."""
        retry = replace(self, rounds=self.rounds + 1).round_cost(LEAST_FRONT)
        last_chance = self.can_certify and self.allowance < self.round_cost() + retry + 20
        return readiness.worst <= (0.25 if last_chance else 1)

    def reserve(self, readiness: Readiness) -> int:
        """Calls that the search must leave, given how near the surrogate is to passing."""
        # A full front needs a fair chance. At the last moment for any pass, a slim one will do: a round that
        # misses ends early, and its calls become training data.
        fair, slim = readiness.expected <= 2.5 and readiness.seen <= 4, readiness.expected <= 6
        for cost, chance in ((self.round_cost(), fair), (self.round_cost(LEAST_FRONT), slim)):
            if chance and cost <= self.allowance and self.spent + self.left - cost >= self.thorough:
                return cost
        # No pass is in sight. A short look still tells the user how far the surrogate can be trusted.
        budget = self.study.run.budget
        return min(budget // 6, 30, self.allowance) if budget - 30 >= max(self.thorough, 70) else 0

    def ample(self, readiness: Readiness) -> int:
        """The size up to which the next round may grow in order to allow misses."""
        if self.rounds:
            return max(int(0.6 * self.allowance), min(self.allowance, self.round_cost() + 60))
        # A first round stays within twice the population's sample, and does not grow where errors are tiny.
        doubtful = readiness.worst > 0.1
        return min(self.allowance, 2 * self.binomial) * doubtful

    def batch(self, readiness: Readiness, wanted: int) -> int:
        """Points from one fit. Batches grow with the data, as each new point changes the fit less."""
        size = max(self.spent // (8 if len(self.study.problem.objectives) > 1 else 16), wanted)
        # A batch stops at each cost, so that the next step can still choose to open a round.
        stops = (self.round_cost(), self.round_cost(LEAST_FRONT)) if self.can_certify else ()
        return min(
            [size] + [self.left - stop for stop in (*stops, self.reserve(readiness)) if stop < self.left]
        )
