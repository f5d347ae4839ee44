"""ZDT3 in its standard form, with three variables. Its front has five separate pieces."""

from math import pi, sin, sqrt


def simulate(x1, x2, x3):
    g = 1 + 4.5 * (x2 + x3)
    return {"f1": x1, "f2": g * (1 - sqrt(x1 / g) - x1 / g * sin(10 * pi * x1))}
