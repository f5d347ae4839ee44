"""A two-bar truss under an uncertain load. Song et al., Example 2.

Area in cm², half span in m, density in kg/m³, load in kN and strength in MPa. Each reserve is one minus a
bar's stress over its strength.
"""

import numpy as np


def simulate(area, half_span, density, load, strength):
    length = np.sqrt(1 + half_span**2)
    usage = 5 * load * length / (np.sqrt(65) * strength * area)
    return {
        "mass": 1e-4 * density * area * length,
        "reserve1": 1 - usage * (8 + 1 / half_span),
        "reserve2": 1 - usage * (8 - 1 / half_span),
    }
