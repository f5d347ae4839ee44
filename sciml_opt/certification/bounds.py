"""Sample sizes and one-sided bounds on the share of a set that is right.

A large set is sampled by cells and bounded by the binomial; any other by simple random sampling without
replacement and the hypergeometric. A Plan holds both choices, so that they cannot be mixed.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy.special import bdtr, betaincinv, gammaln

# The size that stands for a distribution.
ENDLESS = 10**8


def _hypergeometric_cdf(seen: int, size: int, misses: int, draws: int) -> float:
    k = np.arange(max(0, draws - (size - misses)), min(seen, misses, draws) + 1)

    def log_choose(n: int, r: np.ndarray | int) -> np.ndarray:
        return gammaln(n + 1) - gammaln(r + 1) - gammaln(n - r + 1)

    return float(
        np.exp(log_choose(misses, k) + log_choose(size - misses, draws - k) - log_choose(size, draws)).sum()
    )


@dataclass(frozen=True)
class Claim:
    """At least `coverage` of `size` members are right. `known` of them are right without a draw."""

    size: int
    known: int
    coverage: float
    # The chance of passing a false claim that this look may take.
    error: float

    @classmethod
    def endless(cls, coverage: float, error: float) -> "Claim":
        """The claim over a distribution, which independent draws test."""
        return cls(ENDLESS, 0, coverage, error)

    @property
    def unknown(self) -> int:
        return self.size - self.known

    @property
    def tolerated(self) -> int:
        """The most misses at which the claim is still true."""
        return math.floor(self.size * (1 - Fraction(str(self.coverage))))

    @property
    def cells(self) -> bool:
        """Whether the set is so large that sampling without replacement would gain next to nothing."""
        return not self.known and self.size > max(20 * math.log(self.error) / math.log(self.coverage), 1_000)

    @property
    def _binomial_error(self) -> float:
        # Cells differ in their share of misses. Hoeffding showed that the binomial tail still bounds theirs
        # wherever the count is at least one below its mean, which holds for tails under a quarter.
        return min(self.error, 0.24)

    def passes(self, draws: int, misses: int) -> bool:
        if self.cells:
            return draws > misses and bdtr(misses, draws, 1 - self.coverage) <= self._binomial_error
        if self.unknown <= self.tolerated:  # true whatever they hold, but nothing passes unseen
            return draws == self.unknown
        return _hypergeometric_cdf(misses, self.unknown, self.tolerated + 1, draws) <= self.error

    def draws_needed(self, misses: int = 0) -> int:
        """The smallest sample that passes with this many misses in it; the whole set if none does."""
        return min(
            bisect_left(range(self.unknown + 1), True, key=lambda n: self.passes(n, misses)), self.unknown
        )

    def plan(self, allowed: int = 0, most: int | None = None) -> "Plan":
        """The smallest sample that allows so many misses, cut to `most` draws."""
        draws = self.draws_needed(allowed if self.cells else min(allowed, self.tolerated))
        draws = draws if most is None else min(draws, most)
        return Plan(
            self, draws, bisect_left(range(draws + 1), True, key=lambda k: not self.passes(draws, k)) - 1
        )

    def largest_plan(self, most: int) -> "Plan":
        """Within `most` draws, the sample that allows the most misses."""
        return self.plan(max(self.plan(self.unknown, most).allowed, 0), most)

    def bounds(self, draws: int, misses: int) -> tuple[float, float]:
        """Lower and upper bounds on the share that is right, each wrong with probability at most `error`."""
        if not self.size:
            return 1.0, 1.0
        if self.cells:
            right, error = draws - misses, self._binomial_error
            lower = float(betaincinv(right, misses + 1, error)) if right else 0.0
            return lower, float(betaincinv(right + 1, misses, 1 - error)) if misses else 1.0

        def most(seen: int) -> int:
            """The largest count in the whole set that seeing so few does not rule out."""
            counts = range(self.unknown + 1)
            return (
                bisect_left(
                    counts,
                    True,
                    key=lambda m: _hypergeometric_cdf(seen, self.unknown, m, draws) <= self.error,
                )
                - 1
            )

        return (self.size - most(misses)) / self.size, (self.known + most(draws - misses)) / self.size


@dataclass(frozen=True)
class Plan:
    """Fixed before the draw. `allowed` is -1 where the sample is too small to pass even with no miss."""

    claim: Claim
    draws: int
    allowed: int


def error_share(round_number: int) -> float:
    """The share of the error rate that a study's round may take. Over all rounds the shares sum to 1."""
    return 0.8 if round_number == 1 else 0.2 / 2 ** (round_number - 1)
