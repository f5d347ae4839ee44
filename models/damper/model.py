"""A footbridge mode with a tuned mass damper, in steady state under walking. After Song et al., Example 4.

The paper's bridge model is not published. This is a stand-in that reproduces its Table 6. The damper has Den
Hartog's tuning for a 2 Hz mode. Masses are in kg, frequencies in Hz and the acceleration in m/s².
"""

import numpy as np

MODAL_MASS, FORCE = 50_000, 4_563


def simulate(damper_mass, damping, frequency, pace):
    ratio = damper_mass / MODAL_MASS
    tuned, own, w = 2 * np.pi * 2 / (1 + ratio), 2 * np.pi * frequency, 2 * np.pi * pace
    link = damper_mass * (tuned**2 + 2j * np.sqrt(3 * ratio / (8 * (1 + ratio) ** 3)) * tuned * w)
    bridge = MODAL_MASS * (own**2 - w**2 + 2j * damping * own * w)
    return {"acceleration": FORCE * w**2 / np.abs(bridge + link - link**2 / (link - damper_mass * w**2))}
