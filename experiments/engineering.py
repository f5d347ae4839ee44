"""Engineering problems from Tanabe and Ishibuchi's RE suite and from pymoo, on the unit cube.

An RE problem with constraints has their summed violation as its last objective, as the suite defines it.
"""

from dataclasses import dataclass
from functools import cached_property

import moocore
import numpy as np
from pymoo.problems import get_problem

import sciml_opt as so


def violation(*margins):
    return np.maximum(-np.array(margins), 0).sum(axis=0)


def four_bar_truss(a, b, c, d):
    return 200 * (2 * a + 2**0.5 * b + c**0.5 + d), 0.02 * (1 / a + 2**0.5 / b - 2**0.5 / c + 1 / d)


def pressure_vessel(shell, head, r, length):
    s, h = np.round(shell) / 16, np.round(head) / 16
    cost = s * length * (0.6224 * r + 3.1661 * s) + 1.7781 * h * r**2 + 19.84 * s**2 * r
    return cost, violation(s - 0.0193 * r, h - 0.00954 * r, np.pi * r**2 * (length + 4 * r / 3) - 1_296_000)


def hatch_cover(flange, height):
    bending, sag = 4500 / (flange * height), 56.2 / (70 * flange * height**2)
    return flange + 120 * height, violation(
        1 - bending / 700, 1 - 4 / height, 1 - sag / 1.5, 1 - bending / (7000 * flange**2)
    )


def disc_brake(inner, outer, force, faces):
    square, cube = outer**2 - inner**2, outer**3 - inner**3
    limits = (
        0.4 - force / (3.14 * square),
        1 - 2.22e-3 * force * cube / square**2,
        0.0266 * force * faces * cube / square - 900,
    )
    return (
        4.9e-5 * square * (faces - 1),
        9.82e6 * square / (force * faces * cube),
        violation(outer - inner - 20, *limits),
    )


def crash(a, b, c, d, e):
    return (
        1640.2823 + 2.3573285 * a + 2.3220035 * b + 4.5688768 * c + 7.7213633 * d + 4.4559504 * e,
        6.5856
        + a * (1.15 - 0.3695 * d + 0.0861 * e - 0.1106 * a)
        + b * (0.3628 * d - 1.0427)
        + c * (0.9738 - 0.3437 * c)
        + d * (0.8364 + 0.1764 * d),
        -0.0551
        + a * (0.0181 - 0.0073 * b)
        + b * (0.1024 + 0.024 * c - 0.0118 * d - 0.0241 * b)
        + c * (0.0421 - 0.0204 * d - 0.008 * e)
        + 0.0109 * d**2,
    )


def gear_train(*teeth):
    a, b, c, d = np.round(teeth)
    error = np.abs(6.931 - c * d / (a * b))
    return error, np.max([a, b, c, d], axis=0), violation(0.5 - error / 6.931)


def injector(a, h, o, t):
    quadratic = np.array(
        [1 + 0 * a, a, h, o, t, a * a, h * a, h * h, o * a, o * h, o * o, t * a, t * h, t * o, t * t]
    )
    face = [692, 477, -687, -80, -65, -167, -12.9, 79.6, -63.4, -25.7, 87.7, -52.1, 1.56, 1.98, 18.4]
    length = [153, -322, 396, 424, 22.6, 175, 18.5, -70.1, -251, 179, 15, 13.4, 29.6, 75.2, 19.2]
    tip = [370, -205, 30.7, 108, 1019, -135, 14.1, 99.8, 208, -30.1, -226, 353, 0, -49.7, -423]
    cubic = (
        a * a * (202 * h - 281 * o) - h * h * (342 * a + 245 * o) + 281 * h * o * (o - a) - 184 * t * t * a
    )
    return face @ quadratic / 1e3, length @ quadratic / 1e3, (tip @ quadratic + cubic) / 1e3


@dataclass(frozen=True)
class Problem:
    # Maps columns of variables to objectives, then constraints that hold up to 0.
    function: object
    box: list
    objectives: int

    def __call__(self, u):
        low, high = np.array(self.box, dtype=float).T
        with np.errstate(all="ignore"):
            return np.column_stack(self.function(*(low + u * (high - low)).T))

    @cached_property
    def front(self):
        """Of a 200,000-evaluation search."""
        m, limited = self.objectives, self(np.full((1, len(self.box)), 0.5)).shape[1] > self.objectives
        limits = (lambda u: self(u)[:, m:]) if limited else None
        history = so.optimize(
            lambda u: self(u)[:, :m], [(0, 1)] * len(self.box), constraints=limits, evaluations=200_000
        ).history
        f = history.f[history.violation == 0]
        return f[moocore.is_nondominated(f)]

    @property
    def reference(self):
        return self.front.max(axis=0) + 0.1 * np.ptp(self.front, axis=0)

    def share(self, u):
        """The hypervolume of those designs that are truly feasible, as a share of the front's."""
        y, m = self(u), self.objectives
        f = y[np.isfinite(y).all(axis=1) & (y[:, m:] <= 0).all(axis=1), :m]
        return self.volume(f) / self.volume(self.front) if len(f) else 0.0

    def volume(self, f):
        return moocore.hypervolume(f, ref=self.reference)

    def study(self, **settings):
        names = [f"y{k}" for k in range(self(np.full((1, len(self.box)), 0.5)).shape[1])]
        return so.Study(
            lambda **x: dict(zip(names, self(np.array([[*x.values()]]))[0], strict=True)),
            {f"x{j}": {"bounds": [0, 1]} for j in range(len(self.box))},
            minimize=names[: self.objectives],
            subject_to=[f"{name} <= 0" for name in names[self.objectives :]],
            **settings,
        )


def from_pymoo(name):
    problem = get_problem(name)
    box = np.column_stack([problem.xl + 1e-6 * (problem.xl == 0), problem.xu]).tolist()
    return Problem(lambda *x: np.hstack(problem.evaluate(np.column_stack(x))).T, box, problem.n_obj)


PROBLEMS = {
    "RE21": Problem(four_bar_truss, [(1, 3), (2**0.5, 3), (2**0.5, 3), (1, 3)], 2),
    "RE23": Problem(pressure_vessel, [(1, 100), (1, 100), (10, 200), (10, 240)], 2),
    "RE24": Problem(hatch_cover, [(0.5, 4), (0.5, 50)], 2),
    "RE33": Problem(disc_brake, [(55, 80), (75, 110), (1000, 3000), (11, 20)], 3),
    "RE34": Problem(crash, [(1, 3)] * 5, 3),
    "RE36": Problem(gear_train, [(12, 60)] * 4, 3),
    "RE37": Problem(injector, [(0, 1)] * 4, 3),
    **{name: from_pymoo(name) for name in ("truss2d", "welded_beam", "bnh")},
}
