"""Binh and Korn's problem, as in Queiroz et al., Eqs. 12 to 18."""


def simulate(x1, x2):
    return {
        "f1": 4 * x1**2 + 4 * x2**2,
        "f2": (x1 - 5) ** 2 + (x2 - 5) ** 2,
        "g1": (x1 - 5) ** 2 + x2**2 - 25,
        "g2": 7.7 - (x1 - 8) ** 2 - (x2 + 3) ** 2,
    }
