"""The optimisers other than the swarm, behind the swarm's interface."""

from typing import Any

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.errors import InputError
from sciml_opt.optimizers.cspso import Found, collect, cspso
from sciml_opt.optimizers.evolution import evolve, parents
from sciml_opt.optimizers.history import Function, Recorder, Repair
from sciml_opt.optimizers.slsqp import descend_from_many
from sciml_opt.optimizers.space import Space

METHODS = ("cspso", "ide", "icde", "slsqp")


def search(
    function: Function,
    space: Space,
    evaluations: int,
    rng: np.random.Generator,
    method: str = "cspso",
    start: Array | None = None,
    repair: Repair | None = None,
    **swarm: Any,
) -> Found:
    if method == "cspso":
        return cspso(function, space, evaluations, rng, start=start, repair=repair, **swarm)
    if method == "slsqp" and space.integer.any():
        raise InputError("method 'slsqp' takes continuous variables only. Use 'cspso' or 'icde'.")
    evaluate = Recorder(function, space, evaluations, repair)
    u = rng.random((evaluations // 20 + 1 if method == "slsqp" else parents(evaluations), space.dims))
    first = evaluate(u if start is None else np.vstack([space.unit(start), u]))
    if first.f.shape[1] > 1:
        raise InputError(f"method {method!r} takes one objective, and f has {first.f.shape[1]}. Use 'cspso'.")
    if method == "slsqp":
        descend_from_many(evaluate, first, rng)
    else:
        evolve(evaluate, first, rng, archiving=method == "icde")
    return collect(evaluate)
