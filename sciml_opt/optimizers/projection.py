"""Moving points onto equality constraints, which a swarm would hardly ever hit by chance."""

from collections.abc import Callable

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.optimizers.space import Space


def project(
    x: Array, residuals: Callable[[Array], Array], space: Space, steps: int, step: float = 1e-6
) -> Array:
    """Newton steps of least length, in the continuous variables and within the bounds."""
    span = space.upper - space.lower
    free = np.flatnonzero(~space.integer & (span > 0))
    if not len(free):
        return x
    x, rows, lower, upper = x.copy(), np.arange(len(x)), space.lower[free], space.upper[free]
    for _ in range(steps):
        now = x[rows][:, free]
        nudge = np.where(now + step * span[free] > upper, -step, step)
        probes = np.repeat(x[None, rows], len(free) + 1, axis=0)
        probes[np.arange(len(free)) + 1, :, free] += (nudge * span[free]).T
        values = residuals(probes.reshape(-1, x.shape[1])).reshape(len(free) + 1, len(rows), -1)
        values[:, ~np.isfinite(values).all(axis=(0, 2))] = 0
        jacobian = (values[1:] - values[0]).transpose(1, 2, 0) / nudge[:, None]
        size = np.linalg.norm(jacobian, axis=2, keepdims=True) + 1e-300
        jacobian, target = jacobian / size, values[0, :, :, None] / size
        move = -(np.linalg.pinv(jacobian, rcond=1e-8) @ np.clip(target, -1, 1))[..., 0]
        # A variable that presses against its bound leaves the work to the others.
        blocked = ((now <= lower) & (move < 0)) | ((now >= upper) & (move > 0))
        if blocked.any():
            move = -(np.linalg.pinv(jacobian * ~blocked[:, None], rcond=1e-8) @ np.clip(target, -1, 1))[
                ..., 0
            ]
        x[rows[:, None], free] = np.clip(now + np.clip(move, -0.5, 0.5) * span[free], lower, upper)
        rows = rows[np.abs(move).max(axis=1) > 1e-11]
        if not len(rows):
            break
    return x
