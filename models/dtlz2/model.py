"""DTLZ2 in its standard form, with three variables. Its front is an eighth of the unit sphere."""

from math import cos, pi, sin


def simulate(x1, x2, x3):
    radius, a, b = 1 + (x3 - 0.5) ** 2, x1 * pi / 2, x2 * pi / 2
    return {"f1": radius * cos(a) * cos(b), "f2": radius * cos(a) * sin(b), "f3": radius * sin(a)}
