"""An (s, S) inventory over 120 days of random demand, with a random lead time and backorders."""

import numpy as np

DAYS, DEMAND, LEAD_TIME = 120, 20, 3
HOLDING, ORDERING, UNIT = 0.1, 30.0, 0.5


def simulate(reorder_at, batch):
    """Once stock and orders together fall under `reorder_at`, they are brought up to `reorder_at + batch`."""
    rng = np.random.default_rng()
    demand, arrivals = rng.exponential(DEMAND, DAYS), np.zeros(DAYS + 60)
    stock = position = reorder_at + batch / 2
    cost = served = 0.0
    for day, wanted in enumerate(demand):
        stock += arrivals[day]
        served += min(wanted, max(stock, 0))
        stock, position = stock - wanted, position - wanted
        if position < reorder_at:
            order = reorder_at + batch - position
            arrivals[day + 1 + rng.poisson(LEAD_TIME - 1)] += order
            cost, position = cost + ORDERING + UNIT * order, position + order
        cost += HOLDING * max(stock, 0)
    return {"cost": cost / DAYS, "fill_rate": served / demand.sum()}
