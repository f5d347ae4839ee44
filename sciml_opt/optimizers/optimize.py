"""`optimize`: the optimisers on their own, for the user's cheap functions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sciml_opt.arrays import Array, Mask, as_bounds, as_count, as_matrix
from sciml_opt.errors import InputError, suggest
from sciml_opt.optimizers.cspso import FRONT_SIZE, Found
from sciml_opt.optimizers.methods import METHODS, search
from sciml_opt.optimizers.minima import Sliding
from sciml_opt.optimizers.space import Space

EQUALITY_TOLERANCE = 1e-4
MAX_HISTORY_VALUES = 500_000_000


def optimize(
    f: Callable[[Array], Any],
    bounds: Any,
    *,
    constraints: Callable[[Array], Any] | None = None,
    equalities: Callable[[Array], Any] | None = None,
    integer: Sequence[int] = (),
    categorical: Sequence[int] = (),
    method: str = "cspso",
    evaluations: int = 10_000,
    seed: int = 0,
    front_size: int = FRONT_SIZE,
    extent: float = Sliding.extent,
    patience: int = Sliding.patience,
) -> Found:
    """Minimise every column of f within `bounds`, one (lower, upper) pair for each variable.

    Each function maps points (n, variables) to (n,) or (n, columns). A point is feasible where all its
    values are finite, constraints <= 0 and |equalities| <= 1e-4. `integer` and `categorical` list the
    columns that take whole numbers, with and without an order.
    """
    if method not in METHODS:
        raise InputError(f"method {method!r} is unknown. {suggest(method, METHODS)}")
    for name, given in {"f": f, "constraints": constraints, "equalities": equalities}.items():
        if not callable(given) and (given is not None or name == "f"):
            raise InputError(f"{name} must be a function of an array of points, not {type(given).__name__}.")
    if not 0 < extent < 0.5:
        raise InputError(f"extent is a share of each variable's range, between 0 and 0.5, not {extent}.")
    space = _space(as_bounds(bounds), integer, categorical)

    def function(x: Array) -> tuple[Array, Array]:
        def call(given: Callable[[Array], Any] | None, name: str) -> Array:
            if given is None:
                return np.empty((len(x), 0))
            return as_matrix(given(x.copy()), f"The result of {name} for {len(x)} points", rows=len(x)).copy()

        values, g, h = call(f, "f"), call(constraints, "constraints"), call(equalities, "equalities")
        return values, np.hstack([g, h - EQUALITY_TOLERANCE, -h - EQUALITY_TOLERANCE])

    return search(
        function,
        space,
        as_count(evaluations, "evaluations", least=1, most=MAX_HISTORY_VALUES // (space.dims + 5)),
        np.random.default_rng(as_count(seed, "seed")),
        method,
        sliding=Sliding(extent, as_count(patience, "patience", least=1)),
        front_size=as_count(front_size, "front_size", least=1, most=2_000),
    )


def _space(box: Array, integer: Sequence[int], categorical: Sequence[int]) -> Space:
    def mask(columns: Sequence[int], name: str) -> Mask:
        chosen = [as_count(column, f"A column in {name}", most=len(box) - 1) for column in columns]
        return np.isin(np.arange(len(box)), chosen)

    unordered = mask(categorical, "categorical")
    whole = mask(integer, "integer") | unordered
    lower, upper = (
        np.where(whole, np.ceil(box[:, 0]), box[:, 0]),
        np.where(whole, np.floor(box[:, 1]), box[:, 1]),
    )
    if len(empty := np.flatnonzero(lower > upper)):
        raise InputError(f"bounds[{empty[0]}] holds no whole number.")
    return Space(lower, upper, whole, unordered)
