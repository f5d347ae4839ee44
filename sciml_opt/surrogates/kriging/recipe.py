"""The Kriging recipe: what the user fixes, and what is left to the data."""

from dataclasses import dataclass, replace
from typing import Literal

import gpytorch
import numpy as np
import torch

from sciml_opt import progress
from sciml_opt.arrays import Array
from sciml_opt.errors import InputError, suggest
from sciml_opt.surrogates.base import Recipe, Regressor
from sciml_opt.surrogates.kriging.data import Data
from sciml_opt.surrogates.kriging.kernels import PROFILES
from sciml_opt.surrogates.kriging.large import exact_rows, fit_large
from sciml_opt.surrogates.kriging.model import KrigingModel
from sciml_opt.surrogates.kriging.posterior import Fit, Posterior
from sciml_opt.surrogates.kriging.search import Search
from sciml_opt.surrogates.kriging.structure import Structure
from sciml_opt.surrogates.kriging.trend import terms
from sciml_opt.surrogates.kriging.tuning import tuned

MAX_ROWS = 2_000_000
_KERNELS = ("auto", *PROFILES, "power-exponential")
_DEGREES = {"auto": 0, "constant": 0, "linear": 1, "quadratic": 2}
# The structure is chosen on a subset of a long table, and its parameters are polished on a larger one.
_SEARCH_ROWS, _POLISH_ROWS = 250, 1_500
# A warm start keeps its structure until the rows have grown by this factor; among few, any surprise may change it.
_REGROWTH, _EVERY_ROW = 1.25, 24
Warping = bool | Literal["auto", "inputs"]


@dataclass(frozen=True)
class Kriging(Recipe):
    """Settings for a Kriging fit. `"auto"` leaves a choice to the likelihood.

    kernel: "gaussian", "matern" (5/2), "matern32", "power-exponential", or any GPyTorch kernel.
    trend: "constant", "linear", "quadratic", a polynomial degree, or any GPyTorch mean.
    nugget: noise variance as a share of the process variance; 0 interpolates.
    additive: add one kernel term for each input.
    warp: learn a log-like map of each input and of the output. "inputs" tries the inputs' alone.
    separable: a Matern kernel is a product over the inputs, which keeps its moments analytical.
    tune: "hyperband" also searches over the kernel, the trend's degree, additive terms and warps.
    """

    kernel: str | gpytorch.kernels.Kernel = "auto"
    trend: str | int | gpytorch.means.Mean = "constant"
    nugget: float | Literal["auto"] = "auto"
    additive: bool | Literal["auto"] = False
    warp: Warping = False
    separable: bool = True
    tune: Literal["hyperband"] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, gpytorch.kernels.Kernel) and self.kernel not in _KERNELS:
            raise InputError(f"kernel {self.kernel!r} is unknown. {suggest(self.kernel, _KERNELS)}")
        if not isinstance(self.trend, gpytorch.means.Mean) and self.trend not in (*_DEGREES, *range(11)):
            raise InputError(
                f"trend {self.trend!r} is no name or degree (0 to 10). {suggest(self.trend, _DEGREES)}"
            )
        if self.nugget != "auto" and not (isinstance(self.nugget, int | float) and 0 <= self.nugget < np.inf):
            raise InputError(f"nugget must be 'auto' or a number of at least 0, not {self.nugget!r}.")
        for name, more in {"additive": ("auto",), "warp": ("auto", "inputs"), "separable": ()}.items():
            if getattr(self, name) not in (choices := (True, False, *more)):
                raise InputError(f"{name} must be one of {choices}, not {getattr(self, name)!r}.")
        if self.tune not in (None, "hyperband"):
            raise InputError(f"tune must be 'hyperband' or None, not {self.tune!r}.")
        if self.additive is True and self.kernel not in ("auto", *PROFILES):
            raise InputError("additive=True needs a Gaussian or Matern kernel.")

    def _base(self, data: Data) -> Structure:
        n, d = data.u.shape
        mean = self.trend if isinstance(self.trend, gpytorch.means.Mean) else None
        degree = 0 if mean is not None else int(_DEGREES.get(str(self.trend), self.trend))
        if n <= terms(d, degree):
            raise InputError(
                f"Too few rows: this fit needs {terms(d, degree) + 1} distinct inputs, and has {n}."
            )
        if n > MAX_ROWS:
            raise InputError(f"Kriging takes up to {MAX_ROWS:,} distinct rows, and X has {n:,}.")
        return Structure(
            kernel="gaussian" if self.kernel == "auto" else self.kernel,
            degree=degree,
            additive=self.additive is True,
            warp_inputs=self.warp is True,
            warp_output=self.warp is True and not data.repeats and data.noise is None,
            nugget=None if self.nugget == "auto" else float(self.nugget),
            mean=mean,
            separable=self.separable,
        )

    def fit(
        self,
        u: Array,
        y: Array,
        *,
        seed: int,
        device: torch.device,
        noise: Array | None = None,
        previous: Regressor | None = None,
    ) -> Regressor:
        data, rows = Data.merge(u, y, noise)
        if self.nugget == 0:  # asked to interpolate, so clashing repeats count through their mean alone
            data = replace(data, scatter=0.0)
        base = self._base(data)
        closed_form = base.kernel in PROFILES and base.mean is None
        with torch.inference_mode() if closed_form else torch.no_grad():
            warm = previous if isinstance(previous, KrigingModel) else None
            best, searched = self._choose(data, base, np.random.default_rng(seed), device, warm)
        if len(data.v) > exact_rows(device):
            return fit_large(data, rows, best, device, np.random.default_rng(seed))
        return KrigingModel(data, rows, best.structure, best.values, searched, device)

    def _explore(self, search: Search, known: Fit | None = None) -> Fit:
        return search.run(known)

    def _tuned(self, search: Search, usual: Fit, seed: int) -> Fit:
        n, d = search.data.u.shape
        degrees = [k for k in range(4) if not k or terms(d, k) <= n / 2] if search.base.mean is None else [0]
        return tuned(search, usual, [{"degree": k} for k in degrees], True, seed)

    def _searched(self, search: Search, rng: np.random.Generator, known: Fit | None = None) -> Fit:
        progress.report("Choosing the kernel", 0)
        fit = self._explore(search, known)
        return self._tuned(search, fit, int(rng.integers(2**31))) if self.tune else fit

    def _choose(
        self,
        data: Data,
        base: Structure,
        rng: np.random.Generator,
        device: torch.device,
        previous: KrigingModel | None,
    ) -> tuple[Fit, int]:
        """The best fit, and the number of rows at the last full search for a structure."""
        n, d = data.u.shape
        # Additive terms hold a matrix for each input.
        many = data.for_search(min(_POLISH_ROWS, int(np.sqrt(3e7 / d)) if self.additive else n), rng)
        few = many.for_search(max(_SEARCH_ROWS, 15 * d, 3 * terms(d, base.degree)), rng)
        left_open = self.kernel == "auto", self.trend == "auto", self.additive == "auto"
        search = Search(few, base, device, *left_open, self.warp in ("auto", "inputs"), self.warp == "auto")

        best, searched = None, n
        if previous is not None:
            best = Posterior(many, previous.structure, device).descend(previous.values, 25)
            # A model that needs noise where it needed none has been contradicted by the new rows.
            noise = [values.get("nugget", [-np.inf])[0] for values in (best.values, previous.values)]
            noisier = noise[0] > max(noise[1] + 4, -20) and not base.noisy
            foreseen = (
                np.abs(previous.predict(data.u) - data.offset - data.span * data.v).max() < 2e-3 * data.span
            )
            if (
                _EVERY_ROW * (not base.noisy and not foreseen) < n < _REGROWTH * previous.searched
                and not noisier
                and np.isfinite(best.loss)
            ):
                searched = previous.searched
        if best is None or searched == n:
            if len(few.v) == len(many.v):
                best = self._searched(search, rng, best)
            else:
                found = self._searched(search, rng)
                progress.report("Fitting the kernel's parameters", 0)
                found = Posterior(many, found.structure, device).descend(found.values, 30)
                best = replace(search, data=many).finer(min(found, best or found, key=search.score))
        return Posterior(many, best.structure, device).without_needless_nugget(best), searched
