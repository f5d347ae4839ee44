"""Finding the most probable parameters of one structure: weak priors and L-BFGS on the likelihood."""

import contextlib
import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from torch.nn.utils import parameters_to_vector

from sciml_opt.arrays import Array
from sciml_opt.surrogates.kriging.data import Data
from sciml_opt.surrogates.kriging.kernels import typical_lengthscale
from sciml_opt.surrogates.kriging.likelihood import Likelihood
from sciml_opt.surrogates.kriging.structure import Structure, Values

# Nats charged for each e-fold of nugget above exp(_FREE_NUGGET), so that a few rows are interpolated and
# not explained away as noise.
_NUGGET_COST, _FREE_NUGGET = 0.5, -8.0


@dataclass(frozen=True)
class Fit:
    """A structure, its parameter values, and their negative log posterior."""

    structure: Structure
    values: Values
    loss: float


@dataclass(frozen=True)
class _Prior:
    """A normal prior on a box. `step` is the size of a unit move for the optimiser."""

    centre: Array
    width: Array
    lower: Array
    upper: Array
    step: Array


def _prior(
    n: int, centre: Array | float, width: float, lower: float, upper: float, step: float = 1
) -> _Prior:
    return _Prior(*(np.full(n, part, dtype=float) for part in (centre, width, lower, upper, step)))


def _joined(priors: list[_Prior]) -> _Prior:
    return _Prior(*(np.concatenate(parts) for parts in zip(*(vars(p).values() for p in priors), strict=True)))


def _warp_limits(v: Array) -> tuple[float, float]:
    """How far an output may be warped. Without a limit, stretching one extreme row gains without end."""
    distinct = np.unique(v)
    k = min(max(2, len(distinct) // 6), len(distinct) - 1)
    gaps = np.clip([1 - distinct[-1 - k], distinct[k]], 1e-12, 1)
    return max(math.log(gaps[0]) - 2, -12.0), min(2 - math.log(gaps[1]), 25.0)


def _priors(likelihood: Likelihood) -> dict[str, _Prior]:
    structure, data = likelihood.structure, likelihood.data
    d = data.u.shape[1]
    if isinstance(structure.kernel, str):
        kernel = [
            _prior(d, typical_lengthscale(d) - 0.4 * structure.noisy, 0.8 if structure.noisy else 3.0, -6, 9)
        ]
        if structure.additive:
            kernel += [_prior(d, typical_lengthscale(1), 1.5, -6, 5), _prior(d, 0, 5, -18, 18, 3)]
        if structure.kernel == "power-exponential":
            kernel.append(_prior(1, 3, 10, -8, 36, 4))
    else:
        start = likelihood.kernel.values()
        kernel = [_prior(len(start), start, 100, -np.inf, np.inf)]
    priors = {"kernel": _joined(kernel)}
    if structure.nugget is None and data.noise is None:
        exact = _prior(1, -14, np.inf, math.log(likelihood.floor) - 2, 3, 6)
        priors["nugget"] = _prior(1, -4, 2, -22, 4, 2) if structure.noisy else exact
    if data.noise is not None:
        priors["variance"] = _prior(1, -2, 10, -30, 20, 2)
    if structure.warp_inputs:
        priors["input_warp"] = _prior(d, 0, 1.5, -8, 8)
    if structure.warp_output:
        priors["output_warp"] = _prior(1, 0, 4, *_warp_limits(data.v))
    if params := likelihood.mean_parameters():
        start = parameters_to_vector(params).detach().cpu().numpy()
        priors["mean"] = _prior(len(start), start, 100, -np.inf, np.inf)
    return priors


def _stalled(losses: list[float], steps: int) -> bool:
    return len(losses) > steps and losses[-1 - steps] - losses[-1] < 0.2


class Posterior:
    """Negative log posterior of one structure's parameters."""

    def __init__(self, data: Data, structure: Structure, device: torch.device) -> None:
        self.likelihood = Likelihood(data, structure, device)
        self.groups = _priors(self.likelihood)
        self.prior = _joined(list(self.groups.values()))
        ends = np.cumsum([0, *(len(group.centre) for group in self.groups.values())])
        self.slices = {name: slice(ends[i], ends[i + 1]) for i, name in enumerate(self.groups)}

    def _pack(self, values: Values) -> Array:
        """A full vector from any values: the prior's centre stands in for whatever is missing."""
        theta = self.prior.centre.copy()
        for name in self.slices.keys() & values.keys():
            target = theta[self.slices[name]]
            target[: len(values[name])] = values[name][: len(target)]
        return np.clip(theta, self.prior.lower, self.prior.upper)

    def _unpack(self, theta: Array) -> Values:
        return {name: theta[part] for name, part in self.slices.items()}

    def _loss(self, theta: Array, gradient: bool) -> tuple[float, Array]:
        values = self._unpack(theta)
        at = self.likelihood.evaluate(values)
        if at is None:
            return math.inf, np.zeros_like(theta)
        pull = (theta - self.prior.centre) / self.prior.width
        charged = "nugget" in values and not self.likelihood.structure.noisy
        excess = math.exp(values["nugget"][0] - _FREE_NUGGET) if charged else 0.0
        loss = at.loss + float(pull @ pull) / 2 + _NUGGET_COST * math.log1p(excess)
        if not gradient:
            return loss, pull
        parts = self.likelihood.gradient(at, values)
        if excess:
            parts["nugget"] += _NUGGET_COST * excess / (1 + excess)
        return loss, np.concatenate([parts[name] for name in values]) + pull / self.prior.width

    def best_of(self, starts: list[Values]) -> Fit:
        thetas = [self._pack(start) for start in starts]
        losses = [self._loss(theta, gradient=False)[0] for theta in thetas]
        return Fit(self.likelihood.structure, self._unpack(thetas[np.argmin(losses)]), min(losses))

    def descend(self, start: Values, evaluations: int = 100) -> Fit:
        """L-BFGS from `start`, until the gains no longer matter to the predictions."""
        origin = best = self._pack(start)
        first = self._loss(origin, gradient=True)
        # The best loss after each evaluation, and after each one that lowered it.
        so_far, records = [first[0]], [first[0]]
        patience = 2 + len(origin) // 10
        # L-BFGS-B's first step is the gradient itself; this scale makes that step about half a unit long.
        step = self.prior.step / math.sqrt(max(2 * float(np.linalg.norm(first[1] * self.prior.step)), 1.0))

        def objective(x: Array) -> tuple[float, Array]:
            nonlocal best
            theta = origin + x * step
            loss, gradient = self._loss(theta, gradient=True) if x.any() else first
            if loss < records[-1]:
                best = theta
                records.append(loss)
            so_far.append(records[-1])
            if len(so_far) > evaluations or _stalled(records, patience) or _stalled(so_far, patience + 5):
                raise StopIteration
            return min(loss, first[0] + 1e3), gradient * step

        if len(origin) and math.isfinite(first[0]):
            box = np.column_stack([self.prior.lower - origin, self.prior.upper - origin]) / step[:, None]
            options = {"ftol": 0, "gtol": 1e-3, "maxcor": 20}
            with contextlib.suppress(StopIteration):
                minimize(objective, 0 * origin, jac=True, method="L-BFGS-B", bounds=box, options=options)
        return Fit(self.likelihood.structure, self._unpack(best), records[-1])

    def without_needless_nugget(self, fit: Fit) -> Fit:
        """The likelihood is flat in a small nugget, so a descent leaves it wherever it stopped mattering."""
        if "nugget" not in fit.values or fit.structure.noisy:
            return fit
        exact = self.best_of([fit.values | {"nugget": np.array([-np.inf])}])
        return exact if exact.loss < fit.loss + 1 else fit
