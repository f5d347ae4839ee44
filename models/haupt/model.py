"""Haupt's function: many wells, of which the deepest is not the most robust. Song et al., Example 1."""

import numpy as np


def simulate(x1, x2):
    return {"g": x1 * np.sin(4 * x1) + 1.1 * x2 * np.sin(2 * x2)}
