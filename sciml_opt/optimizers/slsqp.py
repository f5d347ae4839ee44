"""SLSQP on a batched function, with all the finite differences of a gradient in one batch."""

import contextlib

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.optimizers.history import Points, Recorder

_STEP = 1e-5


class _Spent(Exception):
    """The budget has run out, or the function is not finite here."""


def descend(evaluate: Recorder, start: Array, iterations: int = 40) -> None:
    """From `start` in the unit cube, over the continuous variables. The outcome is in the history."""
    from scipy.optimize import minimize

    space = evaluate.space
    free = np.flatnonzero(~space.integer & (space.upper > space.lower))
    cache: dict[bytes, tuple[Array, Array]] = {}

    def terms(points: Array) -> Array:
        if evaluate.left < len(points):
            raise _Spent
        u = np.tile(start, (len(points), 1))
        u[:, free] = points
        evaluate(u, -1)
        return np.hstack(evaluate.latest)

    def linear(z: Array) -> tuple[Array, Array]:
        """The objective and constraints at z, and their gradients, by central differences where there is room."""
        if z.tobytes() not in cache:
            steps = _STEP * np.eye(len(z))
            up, down = np.clip(z + steps, 0, 1), np.clip(z - steps, 0, 1)
            found = terms(np.vstack([np.clip(z, 0, 1), up, down]))
            if not np.isfinite(found).all():
                raise _Spent
            slope = (found[1 : len(z) + 1] - found[len(z) + 1 :]) / (up - down).diagonal()[:, None]
            cache[z.tobytes()] = found[0], slope.T
        return cache[z.tobytes()]

    if not len(free):
        return
    with contextlib.suppress(_Spent):
        first, slope = linear(start[free])
        # Scaled by their slopes, all terms are distances in the cube. The offset keeps the end feasible.
        size = np.linalg.norm(slope, axis=1)
        size = np.where(size > 0, size, 1)
        minimize(
            lambda z: ((linear(z)[0][0] - first[0]) / size[0], linear(z)[1][0] / size[0]),
            start[free],
            jac=True,
            method="SLSQP",
            bounds=[(0, 1)] * len(free),
            constraints={
                "type": "ineq",
                "fun": lambda z: -linear(z)[0][1:] / size[1:] - 1e-9 * slope[1:].any(axis=1),
                "jac": lambda z: -linear(z)[1][1:] / size[1:, None],
            },
            options={"maxiter": iterations, "ftol": 1e-11},
        )


def descend_from_many(evaluate: Recorder, sample: Points, rng: np.random.Generator) -> None:
    """Start by turns from the best of the sample and from anywhere, until the budget is spent."""
    for row in np.lexsort((sample.f[:, 0], sample.breach)):
        for start in (sample.u[row], rng.random(evaluate.space.dims)):
            if evaluate.left <= 2 * evaluate.space.dims:
                return
            descend(evaluate, start, 100)
