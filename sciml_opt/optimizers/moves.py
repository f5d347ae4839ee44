"""How particles move in the unit cube. Every function works on arrays whose last axis is the variables."""

import numpy as np

from sciml_opt.arrays import Array, Index, Mask

Box = tuple[Array | float, Array | float]


def fly(
    x: Array, v: Array, own: Array, leader: Array, progress: Array | float, box: Box, rng: np.random.Generator
) -> tuple[Array, Array]:
    """One swarm step with Ratnaweera's time-varying coefficients. A wall stops the motion into it."""
    lower, upper = box
    r1, r2 = rng.random((2, *x.shape))
    v = (
        (0.9 - 0.5 * progress) * v
        + (2.5 - 2 * progress) * r1 * (own - x)
        + (0.5 + 2 * progress) * r2 * (leader - x)
    )
    limit = (upper - lower) / 2
    v = np.clip(v, -limit, limit)
    moved = np.clip(x + v, lower, upper)
    return moved, np.where(moved == x + v, v, 0)


def cross(parent: Array, donor: Array, rate: Array | float, rng: np.random.Generator) -> Array:
    """Take each variable from the donor with probability `rate`, and always at least one."""
    draw = rng.random(parent.shape)
    return np.where((draw < rate) | (draw == draw.min(axis=-1, keepdims=True)), donor, parent)


def mutate(x: Array, unordered: Mask, rng: np.random.Generator) -> Array:
    """Shift one variable by a step of random order of magnitude; the largest steps, and categories, are drawn afresh."""
    size = 10 ** rng.uniform(-2, -0.3, (*x.shape[:-1], 1))
    return cross(
        x,
        np.where(unordered | (size > 0.3), rng.random(x.shape), x + size * rng.standard_normal(x.shape)),
        0,
        rng,
    )


def confine(x: Array, parent: Array, box: Box, rng: np.random.Generator) -> Array:
    """Past a wall, land on it or halfway to it: optima often lie on walls, but a swarm can stick there."""
    wall = np.clip(x, *box)
    return np.where(
        (wall == x) | (rng.random((*x.shape[:-1], 1)) < 0.5), wall, (wall + np.clip(parent, *box)) / 2
    )


class Mix:
    """Draws kinds of move in proportion to their recent success, and never gives one up."""

    def __init__(self, prior: list[float]) -> None:
        self.prior = np.array(prior)
        self.gains, self.tries = np.full(len(prior), 1e-3), np.ones(len(prior))

    def draw(self, shape: int | tuple[int, ...], rng: np.random.Generator) -> Index:
        rate = self.prior * (self.gains / self.tries + 1e-12)
        share = 0.25 * self.prior / self.prior.sum() + 0.75 * rate / rate.sum()
        return np.searchsorted(np.cumsum(share)[:-1], rng.random(shape))

    def reward(self, kinds: Index, gains: Array) -> None:
        self.gains = 0.8 * self.gains + np.bincount(kinds.ravel(), gains.ravel(), len(self.prior))
        self.tries = 0.8 * self.tries + np.bincount(kinds.ravel(), minlength=len(self.prior)) + 0.1
