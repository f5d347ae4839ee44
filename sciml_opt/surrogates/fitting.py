"""`fit`: from the user's arrays to a Surrogate."""

import contextlib
import functools
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from sciml_opt.arrays import Array, Index, as_array, as_count, as_matrix
from sciml_opt.errors import InputError, suggest
from sciml_opt.progress import shown
from sciml_opt.surrogates.auto import Auto
from sciml_opt.surrogates.base import Recipe, Regressor, choose_device
from sciml_opt.surrogates.chaos.pce import Chaos
from sciml_opt.surrogates.chaos.pck import PCKriging
from sciml_opt.surrogates.classical.bases import Polynomial, RelevanceVectors, SupportVectors
from sciml_opt.surrogates.classical.local import Neighbours, RadialBasis
from sciml_opt.surrogates.classical.trees import Boosting, Forest
from sciml_opt.surrogates.folds import few, refitted
from sciml_opt.surrogates.inputs import Column, encode, read_rows
from sciml_opt.surrogates.kriging.model import KrigingModel
from sciml_opt.surrogates.kriging.recipe import Kriging
from sciml_opt.surrogates.kriging.stochastic import StochasticKriging
from sciml_opt.surrogates.neural.recipe import Neural
from sciml_opt.surrogates.surrogate import Surrogate, sample_of
from sciml_opt.tables.table import Table
from sciml_opt.threads import threads_for

MAX_INPUTS = 500
MAX_CATEGORIES = 100
RECIPES: dict[str, Recipe] = {
    "auto": Auto(),
    "kriging": Kriging(),
    "stochastic": StochasticKriging(),
    "pck": PCKriging(),
    "pce": Chaos(),
    "neural": Neural(),
    "polynomial": Polynomial(),
    "rbf": RadialBasis(),
    "svr": SupportVectors(),
    "knn": Neighbours(),
    "forest": Forest(),
    "boosting": Boosting(),
    "rvm": RelevanceVectors(),
    "pc-gk-sbl": RelevanceVectors(polynomials=True),
}


def recipe_for(surrogate: object) -> Recipe:
    if isinstance(surrogate, Recipe):
        return surrogate
    if not isinstance(surrogate, str) or surrogate not in RECIPES:
        raise InputError(f"surrogate {surrogate!r} is unknown. {suggest(surrogate, RECIPES)}")
    return RECIPES[surrogate]


def fit(
    X: Any,
    y: Any,
    surrogate: str | Recipe = "auto",
    *,
    seed: int = 0,
    noise: Any = None,
    device: str | torch.device = "auto",
    tune: str | None = None,
    progress: bool | None = None,
) -> Surrogate:
    """Fit one model for each column of y.

    X is (rows, inputs), and y is (rows,) or (rows, outputs). `noise` is the known variance of y: one
    number, or one for each row. Rows whose output is NaN or infinite are set aside, with a warning.
    `tune="hyperband"` tunes Kriging and PCK as networks always are. `progress` is shown on standard error:
    by default, once a fit has taken two seconds.
    """
    recipe, seed, where = recipe_for(surrogate), as_count(seed, "seed"), choose_device(device)
    if tune not in (None, "hyperband"):
        raise InputError(f"tune must be 'hyperband' or None, not {tune!r}.")
    if tune and isinstance(recipe, Auto):
        recipe = Auto(replace(recipe.kriging, tune="hyperband"))
    elif tune and isinstance(recipe, Kriging):
        recipe = replace(recipe, tune="hyperband")
    elif tune and not isinstance(recipe, Neural):
        raise InputError("tune='hyperband' is for the surrogates 'auto', 'kriging', 'pck' and 'neural'.")
    if noise is not None and not isinstance(recipe, Auto | Kriging):
        raise InputError(
            "noise is for the surrogates 'auto', 'kriging', 'stochastic' and 'pck', which can weigh rows by it."
        )
    x, names, categories = _inputs(X)
    indexes = [list(table.index) for table in (X, y) if hasattr(table, "iloc")]
    if len(indexes) == 2 and indexes[0] != indexes[1] and set(indexes[0]) == set(indexes[1]):
        raise InputError(
            "X and y have the same index in different orders. Align them, as with y.loc[X.index]."
        )
    y, outputs = _outputs(y)
    if both := set(names).intersection(outputs):
        raise InputError(f"{both.pop()!r} is in y and also in X. Drop it from X.")
    targets = as_matrix(y, "y", rows=len(x)).copy()
    as_count(x.shape[1], "The number of columns in X", least=1, most=MAX_INPUTS)
    as_count(targets.shape[1], "The number of columns in y", least=1)
    outputs = outputs or [f"y{k}" if targets.shape[1] > 1 else "y" for k in range(targets.shape[1])]
    variances = None if noise is None else _variances(noise, targets.shape)

    usable = np.isfinite(targets)
    for name, rows in zip(outputs, usable.sum(axis=0), strict=True):
        if rows < 2:
            raise InputError(
                f"Too few rows: {name} has {rows} with a finite value, and a fit needs at least 2."
            )
    seen = x[usable.any(axis=1)]
    columns = tuple(
        Column(name, 0, len(own) - 1, own) if own else Column(name, float(values.min()), float(values.max()))
        for name, own, values in zip(names, categories, seen.T, strict=True)
    )
    u = encode(columns, x)

    def trained(k: int, some: Index | slice = slice(None)) -> Regressor:
        rows = np.flatnonzero(usable[:, k])[some]
        known = None if variances is None else variances[rows, k]
        with threads_for(len(x)), shown(progress):
            return recipe.fit(u[rows], targets[rows, k], seed=seed, device=where, noise=known)

    def validate(k: int) -> Array | None:
        if isinstance(models[k], KrigingModel) and few(own := u[usable[:, k]]):
            with contextlib.suppress(InputError):  # a fold may have too few rows for the trend
                return refitted(functools.partial(trained, k), own, seed)
        return None

    models = [trained(k) for k in range(len(outputs))]
    notes = [
        note for parts in zip(outputs, models, (~usable).sum(axis=0), strict=True) for note in _notes(*parts)
    ]
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return Surrogate(
        columns,
        tuple(outputs),
        tuple(models),
        targets,
        np.ndim(y) == 1,
        tuple(notes),
        sample_of(seen),
        functools.cache(validate),
    )


def _names(table: Any) -> list[str]:
    """A data frame's column names, if they can tell its columns apart."""
    names = list(getattr(table, "columns", []))
    return names if all(isinstance(name, str) for name in names) and len(set(names)) == len(names) else []


def _variances(noise: Any, shape: tuple[int, ...]) -> Array:
    given = as_array(noise, "noise")
    if given.shape not in ((), shape[:1], shape):
        raise InputError(f"noise must be one number or have y's shape, {shape}, not {given.shape}.")
    variances = np.broadcast_to(given[:, None] if given.ndim == 1 else given, shape)
    if len(bad := np.argwhere(~(np.isfinite(variances) & (variances >= 0)))):
        raise InputError(f"noise is a variance, but row {bad[0, 0]} has {variances[tuple(bad[0])]}.")
    return variances


def _notes(name: str, model: Regressor, set_aside: int) -> list[str]:
    notes = [f"{set_aside} row(s) were set aside because {name} is NaN or infinite."] if set_aside else []
    return [*notes, f"{name}: {model.note}"] if model.note else notes


def _inputs(X: Any) -> tuple[Array, list[str | None], list[tuple[str, ...]]]:
    """The rows as codes, and each column's name and categories."""
    worded = (
        any(kind.kind in "OUS" for kind in X.dtypes)
        if hasattr(X, "columns") and hasattr(X, "dtypes")
        else False
    )
    if not (worded or isinstance(X, Table | Mapping)):
        x = as_matrix(X, "X", finite=True)
        return x, [*_names(X)] or [None] * x.shape[1], [()] * x.shape[1]
    table = X if isinstance(X, Table) else Table.of(X)
    categories = [
        () if table.is_numeric(name) else table.categories(name, MAX_CATEGORIES) for name in table.names
    ]
    for name, own in zip(table.names, categories, strict=True):
        if len(own) == len(table) > 4:
            raise InputError(
                f"{name!r} has a different text in every row, so nothing can be learned from it. Drop it."
            )
    return (
        read_rows(
            [Column(name, 0, 0, own) for name, own in zip(table.names, categories, strict=True)], table
        ),
        [*table.names],
        categories,
    )


def _outputs(y: Any) -> tuple[Any, list[str]]:
    if isinstance(y, Mapping):
        columns = [as_array(column, f"y[{name!r}]") for name, column in y.items()]
        return columns[0] if len(y) == 1 else as_array(columns, "y").T, [*map(str, y)]
    return y, [y.name] if isinstance(getattr(y, "name", None), str) else _names(y)
