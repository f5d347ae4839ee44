"""The criteria by name, and how any of them meets constraints and failures."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sciml_opt.arrays import Array, as_array
from sciml_opt.errors import InputError
from sciml_opt.infill import entropy, several, single
from sciml_opt.infill.candidates import Candidates
from sciml_opt.surrogates.base import Recipe
from sciml_opt.surrogates.kriging.recipe import Kriging


@dataclass(frozen=True)
class Criterion:
    score: Callable[[Candidates], Any]
    # Whether the score is the log of a gain, which the chance of being feasible can then weigh.
    log: bool = True
    joint: bool = False

    @classmethod
    def of(cls, given: Any, recipe: Recipe) -> Self:
        """A name or the user's own function, checked against the surrogate that it will be given."""
        if callable(given):
            return cls(given, log=False)
        if (found := NAMED[given]).joint and not isinstance(recipe, Kriging):
            raise InputError(f"run.criterion {given!r} needs a covariance, which only Kriging and PCK have.")
        if not recipe.has_variance:
            raise InputError(
                f"run.criterion {given!r} needs a variance, and this surrogate has none. Leave the criterion on 'auto', "
                "or use 'kriging', 'pck', 'pce', 'neural', 'rvm' or 'pc-gk-sbl'."
            )
        return cls(**vars(found))

    def __call__(self, candidates: Candidates, log_feasible: Array) -> Array:
        """Until a feasible point has been sampled, only the chance of finding one counts."""
        if not len(candidates.known):
            return log_feasible + 1e-3 * np.log(candidates.step / candidates.scale).max(axis=1)
        score = as_array(self.score(candidates), "The criterion's result").squeeze()
        if score.size != len(log_feasible):
            raise InputError(
                f"The criterion must give one score for each of {len(log_feasible)} points, not {score.shape}."
            )
        if np.isnan(score).all() and score.size > 100 and self not in NAMED.values():
            raise InputError("The criterion gave NaN for every point.")
        score = np.where(np.isnan(score), -np.inf, score)
        return score + log_feasible if self.log else np.where(log_feasible > np.log(0.3), score, -np.inf)


NAMED = {
    "ei": Criterion(single.expected_improvement),
    "reinterpolation": Criterion(single.expected_improvement, joint=True),
    "lcb": Criterion(single.lower_bound, log=False),
    "mse": Criterion(single.mean_squared_error),
    "aei": Criterion(single.augmented_improvement),
    "eqi": Criterion(single.quantile_improvement),
    "kg": Criterion(single.correlated_knowledge, joint=True),
    "akg": Criterion(single.approximate_knowledge, joint=True),
    "ehi": Criterion(several.expected_hypervolume),
    "sms-ego": Criterion(several.s_metric, log=False),
    "pesmo": Criterion(entropy.predictive_entropy, joint=True),
    "epal": Criterion(several.active_learning, log=False),
}
