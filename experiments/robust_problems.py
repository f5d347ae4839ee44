"""Robust problems with their truth, from Gauss rules and grids that share no code with the package."""

import runpy
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy import stats
from scipy.optimize import minimize

import sciml_opt as so

MODELS = Path(__file__).parents[1] / "models"


def normal(order):
    z, weights = np.polynomial.hermite_e.hermegauss(order)
    return z, weights / weights.sum()


def through(dist, order):
    z, weights = normal(order)
    return np.where(z < 0, dist.ppf(stats.norm.cdf(z)), dist.isf(stats.norm.sf(z))), weights


def uniform(low, high, order):
    t, weights = np.polynomial.legendre.leggauss(order)
    return low + (t + 1) * (high - low) / 2, weights / 2


def moments(function, *rules):
    values = function(*np.meshgrid(*(nodes for nodes, _ in rules), indexing="ij"))
    weights = np.prod(np.meshgrid(*(own for _, own in rules), indexing="ij"), axis=0)
    mean = np.sum(weights * values)
    return mean, np.sqrt(np.sum(weights * (values - mean) ** 2))


@dataclass
class Case:
    model: object
    variables: dict
    goal: dict
    calls: int
    # Maps a design to its relative error, whether that is on target, and the true objective and constraints.
    score: object

    def study(self, **settings):
        return so.Study(self.model, self.variables, **self.goal, **settings)


def example(name, calls):
    def register(score):
        file = tomllib.loads((MODELS / name / "study.toml").read_text())
        model = runpy.run_path(MODELS / name / "model.py")["simulate"]
        CASES[name] = Case(
            model, file["variables"], file["goal"], calls, lambda design: score(model, **design)
        )

    return register


CASES = {}


@example("haupt", 20)
def haupt(model, x1, x2):
    value = sum(moments(lambda a, b: model(x1 + 0.2 * a, x2 + 0.2 * b)["g"], normal(30), normal(30)))
    return 1 + value / 3.454498, value <= -3.454498 * (1 - 1e-4), [value]


@example("truss", 44)
def truss(model, area, half_span):
    scale, variance = 200 * np.sqrt(6) / np.pi, np.log1p((250 / 1050) ** 2)
    load = through(stats.gumbel_r(800 - np.euler_gamma * scale, scale), 40)
    strength = through(stats.lognorm(np.sqrt(variance), scale=1050 * np.exp(-variance / 2)), 20)
    terms = [model(area, half_span, 0.05 * 10_000 + 0.25 * 2_000, 1, 1)["mass"]]
    for name in ("reserve1", "reserve2"):
        mean, std = moments(lambda f, s, name=name: model(area, half_span, 1, f, s)[name], load, strength)
        terms.append(3 * std - mean)
    return terms[0] / 1.258020 - 1, terms[0] <= 1.258020 * 1.001 and max(terms[1:]) <= 0, terms


@example("frame", 43)
def frame(model, **areas):
    v, u = (model(**areas, vertical=a, horizontal=b)["displacement"] for a, b in ((100, 0), (0, 100)))
    value = v + u + 6 * np.hypot(0.2 * v, 0.02 * u)  # the response is linear in each load
    return value / 4.3731 - 1, list(areas.values()) == [9, 0, 0, 0, 3, 0], [value]


@example("damper", 38)
def damper(model, damper_mass):
    z = np.linspace(-7, 7, 561)
    pace = 2 + 0.2 * z, stats.norm.pdf(z) / stats.norm.pdf(z).sum()
    rules = uniform(0.002, 0.006, 4), uniform(1.8, 2.2, 40), pace
    mean, std = moments(lambda *random: model(damper_mass, *random)["acceleration"], *rules)
    error = (mean + 3 * std) / 0.75 - 1
    return error, abs(error) <= 0.01, [damper_mass, mean + 3 * std - 0.75]


def other(name, function, box, size, minimax, calls):
    """Two variables with a tolerance or with scatter. The error is relative to the true optimum."""

    def truth(x):
        if minimax:
            steps = np.linspace(-size, size, 121)
            return function(x[0] + steps, x[1] + steps[:, None]).max()
        mean, std = moments(lambda a, b: function(x[0] + size * a, x[1] + size * b), normal(20), normal(20))
        return mean + 3 * std

    @cache
    def optimum():
        starts = sorted(so.latin_hypercube(600, box), key=truth)[:6]
        return min(minimize(truth, start, method="Nelder-Mead", bounds=box).fun for start in starts)

    def score(design):
        value = truth(list(design.values()))
        return (value - optimum()) / abs(optimum()), value - optimum() <= 0.01 * abs(optimum()), [value]

    spread = {"tolerance": size} if minimax else {"scatter": {"dist": "normal", "std": size}}
    variables = {key: {"bounds": pair, **spread} for key, pair in zip("ab", box, strict=True)}
    goal = {"minimize": "worst(y)" if minimax else "mean(y) + 3*std(y)"}
    CASES[name] = Case(lambda a, b: {"y": function(a, b)}, variables, goal, calls, score)


def branin(a, b):
    return (
        (b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6) ** 2
        + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a)
        + 10
    )


def camel(a, b):
    return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + 4 * (b**2 - 1) * b**2 + 2


def two_wells(a, b):
    return (
        2
        - 1.3 * np.exp(-((a - 0.7) ** 2 + (b - 0.7) ** 2) / 0.02)
        - np.exp(-((a - 0.3) ** 2 + (b - 0.35) ** 2) / 0.15)
    )


other("minimax branin", branin, [(-5, 10), (0, 15)], 0.75, True, 60)
other("minimax camel", camel, [(-2, 2), (-1, 1)], 0.2, True, 60)
other("minimax wells", two_wells, [(0, 1), (0, 1)], 0.1, True, 60)
other("branin", branin, [(-5, 10), (0, 15)], 0.4, False, 40)
