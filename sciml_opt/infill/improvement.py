"""Expected maximin improvement: plain expected improvement for one objective, and its extension to fronts."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr

from sciml_opt.arrays import Array
from sciml_opt.infill.belief import Outlook
from sciml_opt.infill.failures import WORTH_TRYING
from sciml_opt.optimizers.pareto import nondominated, thin, worst_gap


def log_h(z: Array) -> Array:
    """log(z Phi(z) + phi(z)), finite however negative z is."""
    up, low = np.clip(z, -1, 1e100), np.clip(z, -1e100, -1)
    near = np.maximum(low, -1e4)
    direct = np.log(up * ndtr(up) + np.exp(-(up**2) / 2) / np.sqrt(2 * np.pi))
    tail = np.log(1 / np.sqrt(2 * np.pi) + near / 2 * erfcx(-near / np.sqrt(2))) - 2 * np.log(low / near)
    return np.where(z > -1, direct, tail - low**2 / 2)


@dataclass(frozen=True)
class Improvement:
    """Scores the log of the expected gain over `front`, as a share of `scale`, times the chance that the
    point is feasible. With no front yet, that chance alone."""

    front: Array
    scale: Array
    # A front is only a sample of a surface. Filling one of its gaps, up to this size, teaches nothing.
    resolution: float = 0.0

    @classmethod
    def over(cls, f: Array, scale: Array) -> Self:
        front = f[nondominated(f)]
        front = front[thin(front, 150 * max(f.shape[1] - 1, 1))]
        if len(front) < 20:
            return cls(front, scale)
        gaps = worst_gap(front / scale, front / scale)
        np.fill_diagonal(gaps, np.inf)
        return cls(front, scale, 2 * float(np.quantile(gaps.min(axis=0), 0.95)))

    def including(self, f: Array) -> Self:
        return replace(self, front=np.vstack([self.front, f]))

    def __call__(self, look: Outlook) -> Array:
        m, gap = look.objectives, -look.value
        with np.errstate(all="ignore"):
            if len(self.front):
                f, sd, front = look.f / self.scale, look.down[:, :m] / self.scale, self.front / self.scale
                # The member of the front that an optimistic outcome would beat least decides the gain.
                ahead = front[worst_gap(sd - f, -front).argmin(axis=1)] - f
                if m > 1:
                    # A point that is surely feasible can be returned as predicted: only its doubt is at stake.
                    sure = (look.g + look.margin <= 0).all(axis=1, keepdims=True)
                    ahead = np.minimum(ahead, np.where(sure, sd, np.maximum(sd, ahead - self.resolution)))
                gap[:, :m] = ahead * self.scale
            z, slope = look.locate(gap)
            score = log_ndtr(z[:, m:]).sum(axis=1)
            if len(self.front):
                # Where a gain is expected already, it builds up over the whole way from the prediction.
                slope = np.where(z > 0, gap / np.where(z > 0, z, 1), slope)[:, :m]
                gain = np.log(slope / self.scale) + log_h(z[:, :m])
                # No outcome is worth more than the whole scale, however wild the surrogate is out there.
                score += np.minimum(gain, log_ndtr(z[:, :m])).max(axis=1)
        return np.where((look.clearance >= WORTH_TRYING) & ~np.isnan(score), score, -np.inf)
