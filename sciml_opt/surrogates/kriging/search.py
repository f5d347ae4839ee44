"""Choosing a structure from the data: each addition must earn its parameters in likelihood."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from sciml_opt.surrogates.kriging.data import Data
from sciml_opt.surrogates.kriging.kernels import PROFILES, typical_lengthscale
from sciml_opt.surrogates.kriging.posterior import Fit, Posterior
from sciml_opt.surrogates.kriging.structure import Structure, Values
from sciml_opt.surrogates.kriging.trend import terms


@dataclass(frozen=True)
class Search:
    """Starts from `base` and tries the choices that are left open."""

    data: Data
    base: Structure
    device: torch.device
    open_kernel: bool
    open_trend: bool
    open_additive: bool
    open_input_warp: bool
    open_output_warp: bool

    def run(self, known: Fit | None = None) -> Fit:
        """`known` is a rival from elsewhere, such as a warm start."""
        first = self._other_kernel(self._cold()) if self.open_kernel else self._cold()
        fit = self._trend(self._additive(self._warp_inputs(self._warp_output(first))))
        fit = fit if known is None else self._better(fit, known)
        if (fit.structure.additive and self.open_additive) or fit is known:
            # A part that did not pay on its own may pay beside those that came after it.
            fit = self._warp_inputs(self._warp_output(fit))
        if self.open_kernel and fit is not first:
            fit = self._other_kernel(fit)
        if self.open_kernel and self.open_additive and fit.structure.kernel == "matern":
            fit = self._probe(fit, "matern32", [(0.5, 0), (1.2, -4)])
        return self._unwarp_if_worse(fit) if self.open_output_warp and fit.structure.warp_output else fit

    def finer(self, fit: Fit) -> Fit:
        """For a structure that was chosen on fewer rows, where fine detail may have passed for noise."""
        if not (self.open_kernel and self.open_additive) or fit.values.get("nugget", [-np.inf])[0] < -10:
            return fit
        posterior, d = self._posterior(replace(self.base, kernel="matern")), self.data.u.shape[1]
        start = {"kernel": np.full(d, typical_lengthscale(d)), "nugget": np.array([-9.0])}
        rival = posterior.descend(start, 40)
        errors = [
            self._posterior(own.structure).likelihood.held_out_error(own.values) for own in (fit, rival)
        ]
        return rival if errors[1] < errors[0] / 1.3 else fit

    def score(self, fit: Fit) -> float:
        """The loss plus a charge for each part that the plainest model does without."""
        s, (n, d) = fit.structure, self.data.u.shape
        charge = 2.0 * s.warp_output + (1.5 + 0.5 * d) * s.warp_inputs + (1.0 + 0.5 * d) * s.additive
        # Plain likelihood flatters a trend; n / (n - p) is the small-sample correction of Hurvich and Tsai.
        p = (terms(d, s.degree) if s.powers is None else len(s.powers)) - 1
        return fit.loss + charge + p * max(math.log(n) / 2, 1.5) * n / max(n - p - 2, 1)

    def held_out_error(self, fit: Fit) -> float:
        """Terms of a trend that were chosen on these same rows flatter it, which the factor makes up for."""
        n, size = len(self.data.v), len(fit.structure.powers or [0])
        error = self._posterior(fit.structure).likelihood.held_out_error(fit.values)
        return max(error, 1e-12) * (n + size) / max(n - size, 1)

    def _posterior(self, structure: Structure) -> Posterior:
        return Posterior(self.data, structure, self.device)

    def _cold(self) -> Fit:
        posterior, d = self._posterior(self.base), self.data.u.shape[1]
        starts: list[Values] = [{"nugget": np.array([nugget])} for nugget in (-9.0, -3.0)]
        if isinstance(self.base.kernel, str):
            sizes = typical_lengthscale(d) + np.array([-1.2, -0.3, 0.6])
            starts = [{"kernel": np.full(d, size), "nugget": np.array([-6.0])} for size in sizes]
        return posterior.descend(posterior.best_of(starts).values)

    def _better(self, fit: Fit, rival: Fit) -> Fit:
        return rival if self.score(rival) < self.score(fit) else fit

    def _other_kernel(self, fit: Fit) -> Fit:
        if fit.structure.kernel == "gaussian":
            return self._probe(fit, "matern", [(0.4, 0), (1.0, -4)])
        return self._probe(
            fit, "gaussian" if fit.structure.kernel == "matern" else "matern", [(-0.5, 0), (-1.2, 4)]
        )

    def _probe(self, fit: Fit, kernel: str, shifts: list[tuple[float, float]]) -> Fit:
        """Try a kernel at a few shifts of the log lengthscales and log nugget; descend if it comes close."""
        n, d = self.data.u.shape
        posterior = self._posterior(replace(fit.structure, kernel=kernel))
        lengths = np.arange(len(fit.values["kernel"])) < 2 * d
        starts = []
        for shift, nugget in shifts:
            start = {**fit.values, "kernel": fit.values["kernel"] + shift * lengths}
            starts.append(start | ({"nugget": start["nugget"] + nugget} if "nugget" in start else {}))
        probe = posterior.best_of(starts)
        if probe.loss > fit.loss + 5 + 0.1 * n:
            return fit
        return self._better(fit, posterior.descend(probe.values))

    def _warp_output(self, fit: Fit) -> Fit:
        n, d = self.data.u.shape
        noisy = self.base.noisy or self.data.repeats or self.data.noise is not None
        if not self.open_output_warp or fit.structure.warp_output or n < d + 4 or noisy:
            return fit
        structure = replace(fit.structure, warp_output=True)
        posterior = self._posterior(structure)
        # A strong warp changes the lengthscales too, so each strength also gets a neutral start.
        starts = [
            values | {"output_warp": np.array([t])}
            for t in (-6.0, -2.0, 0.1, 2.0, 5.0, 10.0)
            for values in (fit.values, {"nugget": np.array([-9.0])})
        ]
        return self._better(fit, posterior.descend(posterior.best_of(starts).values))

    def _unwarp_if_worse(self, fit: Fit) -> Fit:
        """Likelihood rewards a warp for the digits that it gains on a cluster of values near one end, which
        users do not need. So the warp must also hold its own in the output's units."""
        posterior = self._posterior(replace(fit.structure, warp_output=False))
        plain = posterior.descend(
            posterior.best_of([fit.values, fit.values | {"nugget": np.array([-6.0])}]).values
        )
        error = self._posterior(fit.structure).likelihood.held_out_error(fit.values)
        # Where neither predicts the few huge values, the comparison is of those values alone and says nothing.
        enough = 0.1 * np.abs(self.data.v - np.median(self.data.v)).mean()
        return plain if posterior.likelihood.held_out_error(plain.values) < min(error / 1.3, enough) else fit

    def _warp_inputs(self, fit: Fit) -> Fit:
        n, d = self.data.u.shape
        if not self.open_input_warp or fit.structure.warp_inputs or n < 2 * d + 4:
            return fit
        return self._better(
            fit, self._posterior(replace(fit.structure, warp_inputs=True)).descend(fit.values)
        )

    def _additive(self, fit: Fit) -> Fit:
        n, d = self.data.u.shape
        if not self.open_additive or d == 1 or n < 3 * d + 3 or fit.structure.kernel not in PROFILES:
            return fit
        posterior = self._posterior(replace(fit.structure, additive=True))
        joint, plain = fit.values["kernel"], np.full(d, typical_lengthscale(d))
        starts = [
            fit.values | {"kernel": np.concatenate(parts), "nugget": np.array([nugget])}
            for nugget in (-7.0, fit.values.get("nugget", [0.0])[0])
            for parts in (
                (joint, np.minimum(joint, 0), np.zeros(d)),
                (np.maximum(joint, plain) + 0.5, np.minimum(joint, 0), np.ones(d)),
                (plain + 0.5, np.full(d, -1.2), np.ones(d)),
                (plain + 0.5, np.full(d, -2.2), np.ones(d)),
            )
        ]
        fit = self._better(fit, posterior.descend(posterior.best_of(starts).values))
        if n > 60:
            return fit
        # Among few rows the purely additive model has many optima, far from those of the joint one.
        lengths = np.random.default_rng(0).uniform(-2.8, -1, (12, d))
        pure = [{"kernel": np.concatenate([plain + 0.5, own, np.full(d, 4.0)])} for own in lengths]
        start = posterior.best_of([fit.values | values | {"nugget": np.array([-9.0])} for values in pure])
        return self._better(fit, posterior.descend(start.values)) if start.loss < fit.loss + 12 else fit

    def _trend(self, fit: Fit) -> Fit:
        n, d = self.data.u.shape
        for degree in (1, 2) if self.open_trend else ():
            if n >= terms(d, degree) + 3 + degree:
                # The plain structure is probed as well, since a warp hides an exact polynomial.
                for structure in dict.fromkeys(replace(s, degree=degree) for s in (self.base, fit.structure)):
                    posterior = self._posterior(structure)
                    probe = posterior.best_of([fit.values, {}])
                    if self.score(probe) < self.score(fit) + 3:
                        fit = self._better(fit, posterior.descend(probe.values))
        return fit
