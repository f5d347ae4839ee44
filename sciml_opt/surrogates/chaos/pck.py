"""PC-Kriging (Schöbi, Sudret and Wiart): Kriging whose trend is a sparse polynomial chaos."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sciml_opt.errors import InputError
from sciml_opt.surrogates.chaos.selection import select
from sciml_opt.surrogates.kriging.posterior import Fit, Posterior
from sciml_opt.surrogates.kriging.recipe import Kriging, Warping
from sciml_opt.surrogates.kriging.search import Search
from sciml_opt.surrogates.kriging.tuning import tuned


@dataclass(frozen=True)
class PCKriging(Kriging):
    """The settings are Kriging's, except that least-angle regression chooses the trend.

    mode: "sequential" takes every term of the best polynomial chaos. "optimal" adds those terms in order,
    fits the kernel each time, and keeps the trend with the least leave-one-out error.
    """

    additive: bool | Literal["auto"] = "auto"
    warp: Warping = "inputs"
    mode: Literal["optimal", "sequential"] = "optimal"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mode not in ("optimal", "sequential"):
            raise InputError(f"mode must be 'optimal' or 'sequential', not {self.mode!r}.")
        if self.trend != "constant" or self.warp not in (False, "inputs"):
            raise InputError("PCKriging chooses its own trend, and its warp is 'inputs' or False.")

    def _explore(self, search: Search, known: Fit | None = None) -> Fit:
        data = search.data
        ranked = tuple(map(tuple, select(data.u, data.v).powers.tolist()))
        whole = replace(search, base=replace(search.base, powers=ranked)).run()
        if self.mode == "sequential":
            return whole

        fits = [search.run()]
        # One by one at first; in a long list, a single term changes little.
        for size in np.unique(np.geomspace(2, max(len(ranked), 2), 30).round().astype(int)):
            structure = replace(fits[-1].structure, powers=ranked[:size])
            fits.append(Posterior(data, structure, search.device).descend(fits[-1].values, 12))
        return min([whole, *fits], key=search.held_out_error)

    def _tuned(self, search: Search, usual: Fit, seed: int) -> Fit:
        ranked = select(search.data.u, search.data.v).powers
        capped = (ranked[ranked.sum(axis=1) <= degree] for degree in (0, 2, 4, ranked.sum(axis=1).max()))
        trends = dict.fromkeys(tuple(map(tuple, powers.tolist())) for powers in capped)
        return tuned(search, usual, [{"powers": powers} for powers in trends], False, seed)
