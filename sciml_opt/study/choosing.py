"""Maximising a named criterion, or the user's own, over the allowed designs."""

from dataclasses import dataclass

import numpy as np

from sciml_opt.arrays import Array, Mask, distinct_rows
from sciml_opt.infill.batch import Pool
from sciml_opt.infill.belief import Belief
from sciml_opt.infill.criteria import Criterion
from sciml_opt.study.domain import Domain, among
from sciml_opt.study.plain.survey import predicted_equalities

# Each round of the search nudges so many of the best points, so many times each.
_LEADERS, _CHILDREN = 12, 20


@dataclass(frozen=True)
class Chooser:
    domain: Domain
    belief: Belief
    criterion: Criterion
    # The distinct points that gave a value, and every point that was called.
    sampled: Array
    called: Array
    scale: Array
    left: int

    def choose(
        self, size: int, pending: Array, start: Array, rng: np.random.Generator
    ) -> tuple[Array, float]:
        """Up to `size` points, each as if those before had returned their prediction; and the first one's score."""
        domain, known = self.domain, np.vstack([pending, self.sampled])
        x, seed, equalities = start, rng.integers(2**32), predicted_equalities(self.belief)
        for reach in (0.5, 0.1, 0):
            pool = Pool(self.belief, np.vstack([known, x[distinct_rows(x)]]))
            sampled = np.arange(len(pool.x)) < len(known)
            barred = np.vstack([known, self.called])
            pool.open &= ~among(pool.x, barred[~among(barred, known)] if self.belief.noisy else barred)
            pool.open &= domain.allowed(pool.x)
            for running in range(len(pending)):
                pool.take(running)

            def scores(pool: Pool = pool, sampled: Mask = sampled) -> Array:
                return self.criterion(
                    *pool.candidates(sampled, self.scale, self.left, np.random.default_rng(seed))
                )

            score = np.where(pool.open, scores(), -np.inf)
            if reach:
                best = pool.x[np.argsort(-score, kind="stable")]
                leaders = best[distinct_rows(np.round(domain.unit(best) * 10))[:_LEADERS]]
                children = domain.nudged(np.repeat(leaders, _CHILDREN, axis=0), reach, rng, equalities)
                x = np.vstack([children, best[:40], start[: 150 if size == 1 else 500]])
        first, chosen = float(score.max(initial=-np.inf)), list[int]()
        while len(chosen) < size and (row := pool.best(scores() if chosen else score)) is not None:
            chosen.append(row)
            pool.take(row)
            sampled[row] = True
        return pool.x[chosen], first
