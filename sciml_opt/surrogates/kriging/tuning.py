"""Hyperband over a Kriging model's structure, with likelihood steps as the resource."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sciml_opt.surrogates.kriging.kernels import PROFILES
from sciml_opt.surrogates.kriging.posterior import Fit, Posterior
from sciml_opt.surrogates.kriging.search import Search
from sciml_opt.tuning.hyperband import Hyperband

# Likelihood values in one unit of the resource.
_STEPS = 4


def tuned(search: Search, usual: Fit, trends: Sequence[dict[str, Any]], warp_output: bool, seed: int) -> Fit:
    """The best structure, unless `usual` does as well. Each of `trends` holds fields of a Structure."""
    data, base = search.data, search.base
    n, d = data.u.shape
    warp_output = warp_output and not base.noisy
    space: dict[str, Sequence[Any]] = {
        "kernel": list(PROFILES) if search.open_kernel else [base.kernel],
        "trend": trends,
        "additive": [False, True][: 1 + (d > 1 and n >= 3 * d + 3 and base.kernel in PROFILES)],
        "warp_inputs": [False, True][: 1 + (n >= 2 * d + 4)],
        "warp_output": [False, True][: 1 + (warp_output and not data.repeats and data.noise is None)],
    }
    hyperband, fits = Hyperband(space, 9, seed=seed), dict[int, Fit]()
    while trials := hyperband.ask():
        for trial in trials:
            values = dict(trial.values)
            structure = replace(base, **values.pop("trend"), **values)
            start = fits.get(trial.candidate, usual).values
            posterior = Posterior(data, structure, search.device)
            fits[trial.candidate] = posterior.descend(start, _STEPS * (trial.stop - trial.start) + 2)
        hyperband.tell([search.score(fits[trial.candidate]) for trial in trials])

    # Likelihood has ranked them, and the best must then also do better in the output's own units.
    finalists = (fits[trial.candidate] for trial in hyperband.ranking()[:3])
    finalists = (Posterior(data, fit.structure, search.device).descend(fit.values) for fit in finalists)
    best = min([usual, *finalists], key=search.score)
    return best if search.held_out_error(best) < 0.95 * search.held_out_error(usual) else usual
