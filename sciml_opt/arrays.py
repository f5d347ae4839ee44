"""Checks for the arrays and numbers that cross the public boundary."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sciml_opt.errors import InputError

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Index = NDArray[np.intp]


def as_array(data: Any, name: str) -> Array:
    """NumPy, pandas, torch or nested lists as a float64 array. A masked entry is NaN."""
    if hasattr(data, "detach"):
        data = data.detach().cpu()
    try:
        array = np.asarray(data)
        if np.iscomplexobj(array):
            raise TypeError("they are complex")
        array = array.astype(np.float64, copy=False)
        return np.where(np.ma.getmaskarray(data), np.nan, array) if np.ma.is_masked(data) else array
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers in rows of equal length: {error}") from None


def as_matrix(data: Any, name: str, *, rows: int | None = None, finite: bool = False) -> Array:
    """`data` with shape (rows, columns). A flat array is one column."""
    array = as_array(data, name)
    if array.ndim not in (1, 2) or (rows is not None and len(array) != rows):
        n = "n" if rows is None else rows
        raise InputError(f"{name} must have shape ({n},) or ({n}, columns), not {array.shape}.")
    matrix = array[:, None] if array.ndim == 1 else array
    if finite and not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(f"{name} has {matrix[row, column]} in row {row}, column {column} (counting from 0).")
    return matrix


def as_bounds(bounds: Any) -> Array:
    """Finite (lower, upper) pairs with shape (variables, 2)."""
    box = np.atleast_2d(as_array(bounds, "bounds"))
    if box.ndim != 2 or box.shape[1] != 2 or not len(box):
        raise InputError(f"bounds must be one (lower, upper) pair for each variable, not shape {box.shape}.")
    for j, (lower, upper) in enumerate(box.tolist()):
        if not (np.isfinite(upper - lower) and lower <= upper):
            raise InputError(
                f"bounds[{j}] is ({lower}, {upper}): variable {j} needs finite bounds, the lower one first."
            )
    return box


def as_count(value: Any, name: str, *, least: int = 0, most: int | None = None) -> int:
    """A whole number within its limits."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    if int(value) < least:
        raise InputError(f"{name} must be at least {least}, not {value}.")
    if most is not None and int(value) > most:
        raise InputError(f"{name} is {int(value):,}, past the limit of {most:,}.")
    return int(value)


def distinct_rows(x: Array) -> Index:
    """Where each distinct row first occurs, in order."""
    rows = np.ascontiguousarray(x + 0.0)  # adding zero turns -0.0 into 0.0
    return np.sort(np.unique(rows.view(f"V{8 * x.shape[1]}"), return_index=True)[1])


def central_range(values: Array) -> Array:
    """Each column's 5-95% range."""
    finite = [column[np.isfinite(column)] for column in values.T]
    return np.array([np.ptp(np.quantile(column, [0.05, 0.95])) if len(column) else 0.0 for column in finite])
