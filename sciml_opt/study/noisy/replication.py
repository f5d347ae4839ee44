"""How many replicates a noisy design needs, and how many designs the budget can afford."""

import functools
import math

import numpy as np
from scipy.special import stdtrit

from sciml_opt.study.schedule import Schedule

# Fewer replicates than this say too little about the shape of the noise for a t-interval to be trusted.
FEWEST = 20
# Before a round, a design is replicated until its prediction is this share of the tolerance from the truth.
SHARP = 0.22
_MOST_DESIGNS = 10


@functools.lru_cache(maxsize=64)
def sizes(noise: float, error: float) -> tuple[int, int]:
    """Replicates for an even chance to pass, and for nine in ten. `noise` is in tolerances."""
    n = np.unique(np.geomspace(FEWEST, 1e7, 600).astype(int))
    deviation = noise / np.sqrt(n)
    room = (1 + stdtrit(n - 1, error / 2) * deviation) / np.hypot(deviation, SHARP)
    return int(n[room > 0.9].min(initial=10**7)), int(n[room > 1.8].min(initial=10**7))


def plan(schedule: Schedule) -> tuple[int, int]:
    """The designs that the next round replicates, and how often each. None where no pass can be afforded."""
    study, (fair, good) = schedule.study, sizes(round(schedule.noise, 2), schedule.error)
    budget, searching = study.run.budget, study.problem.size > 1
    # Three fifths of what the search leaves go to the round, and the rest to the replicates before it.
    share = 0.6 * (budget - searching * max(schedule.thorough, 0.25 * budget))
    room = min(schedule.allowance, share if not schedule.rounds else math.inf)
    if room < fair:
        return 0, good
    designs = max(min(int(room // good), _MOST_DESIGNS), 1) if len(study.problem.objectives) > 1 else 1
    return designs, int(min(good, room))
