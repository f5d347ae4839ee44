"""How a surrogate's input columns become numbers in [0, 1]."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sciml_opt.arrays import Array, as_array, as_matrix
from sciml_opt.errors import InputError, suggest
from sciml_opt.tables.table import Table


@dataclass(frozen=True)
class Column:
    """A numeric input with its range, or a categorical one, whose code is its position in `categories`."""

    name: str | None
    lower: float
    upper: float
    categories: Sequence[str] = ()


def encode(columns: Sequence[Column], x: Array) -> Array:
    """Scale numeric columns, and give each category a column of its own."""
    lower, upper = np.array([(column.lower, column.upper) for column in columns]).T
    # A column that never varied says nothing about its effect, so its value is ignored.
    u = (x - lower) / np.where(upper > lower, upper - lower, np.inf)
    if all(len(column.categories) <= 2 for column in columns):
        return u
    return np.column_stack(
        [
            x[:, j, None] == np.arange(len(column.categories)) if len(column.categories) > 2 else u[:, j]
            for j, column in enumerate(columns)
        ]
    ).astype(float)


def position(columns: Sequence[Column], j: int) -> int:
    """Where column j is, or starts, after `encode`."""
    return sum(len(c.categories) if len(c.categories) > 2 else 1 for c in columns[:j])


def read_rows(columns: Sequence[Column], data: Any) -> Array:
    """The user's rows as codes. A data frame or a dict of columns is matched by name, if names are known."""
    names = [column.name for column in columns]
    if isinstance(data, list) and data and isinstance(data[0], Mapping) and None not in names:
        data = Table.of(data)
    if isinstance(data, Table):
        return np.column_stack([_from_table(column, data) for column in columns])
    if hasattr(data, "keys") and None not in names:
        given = {str(key): key for key in data.keys()}  # noqa: SIM118 - a pandas row iterates over its values
        for name in names:
            if name not in given:
                raise InputError(f"X has no column {name!r}. {suggest(name, given)}")
        parts = [np.atleast_1d(np.asarray(data[given[str(name)]])) for name in names]
    else:
        categorical = any(column.categories for column in columns)
        table = np.asarray(data, dtype=object) if categorical else as_array(data, "X")
        if table.ndim < 2:
            table = table.reshape((-1, 1) if len(columns) == 1 else (1, -1))
        if table.ndim != 2 or table.shape[1] != len(columns):
            raise InputError(f"X must have shape (rows, {len(columns)}), not {np.shape(data)}.")
        if not categorical:
            return as_matrix(table, "X", finite=True)
        parts = list(table.T)
    if len({len(part) for part in parts}) > 1:
        raise InputError("The columns of X differ in length.")
    return as_matrix(np.column_stack(list(map(codes_of, columns, parts))), "X", finite=True)


def _from_table(column: Column, table: Table) -> Array:
    name = str(column.name)
    if not column.categories:
        return table.numbers(name, complete=True)
    codes = table.choices(name, column.categories)
    for row in np.flatnonzero(np.isnan(codes)).tolist():
        text = table.texts(name)[row]
        raise InputError(
            f"{table.place(row)}: the model was not fitted with {name} = {text!r}. {suggest(text, column.categories)}"
        )
    return codes


def codes_of(column: Column, values: Any) -> Array:
    if not column.categories:
        return as_array(values, f"Column {column.name!r} of X")
    codes = {category: float(code) for code, category in enumerate(column.categories)}
    for row, value in enumerate(values):
        if value not in codes:
            raise InputError(f"Row {row} of X has {column.name} = {str(value)!r}. {suggest(value, codes)}")
    return np.array([codes[value] for value in values])
