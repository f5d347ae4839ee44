"""Fitting and predicting straight from a table's file."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sciml_opt.errors import InputError
from sciml_opt.surrogates.surrogate import Surrogate
from sciml_opt.tables.cells import is_missing
from sciml_opt.tables.layout import key
from sciml_opt.tables.table import Table

_DAKOTA = ("eval_id", "interface")


def choose_inputs(
    table: Table, targets: Sequence[str], inputs: Sequence[str], ignore: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The input columns, and a note on each that was left out without being asked."""
    taken, notes = {table.find(name) for name in (*targets, *ignore)}, []
    chosen = list(dict.fromkeys(map(table.find, inputs)))
    if clash := taken.intersection(chosen):
        raise InputError(f"{clash.pop()!r} cannot be an input and also a target or ignored.")
    for name in () if inputs else (name for name in table.names if name not in taken):
        cells = [cell for cell in table.texts(name) if not is_missing(cell)]
        reasons = {
            "it is empty": not cells,
            "it is Dakota's bookkeeping": key(name) in _DAKOTA and key(table.names[0]) == _DAKOTA[0],
            "its text differs in every row": not table.is_numeric(name) and len(set(cells)) == len(table) > 4,
        }
        if reason := next((reason for reason, holds in reasons.items() if holds), None):
            notes.append(f"{name!r} is no input: {reason}.")
        else:
            chosen.append(name)
    if not chosen:
        raise InputError(f"{table.source} has no column left for the inputs.")
    return chosen, notes


def with_predictions(model: Surrogate, table: Table) -> tuple[list[str], list[tuple[Any, ...]]]:
    """The table's own columns, then each prediction with its standard deviation, then the flag."""
    if any(column.name is None for column in model.columns):
        names = [
            name for name in table.names if name not in {table.match(output) for output in model.outputs}
        ]
        if len(names) != len(model.columns):
            raise InputError(
                f"The model has {len(model.columns)} inputs with no names, so {table.source} must have just those, in order."
            )
        given: Any = np.column_stack([table.numbers(name, complete=True) for name in names])
    else:
        given = table
    added = model.columns_for(given)
    renamed = {table.match(name): f"{name}_observed" for name in added}
    columns: dict[str, Sequence[Any]] = {}
    for name in table.names:
        try:
            cells: Sequence[Any] = [
                "" if v != v else int(v) if v.is_integer() and abs(v) < 1e15 else v
                for v in table.numbers(name).tolist()
            ]
        except InputError:  # text, which is passed through as it stands
            cells = table.texts(name)
        title = renamed.get(name, name)
        while title in columns or (title != name and title in table.names):
            title += "_observed"
        columns[title] = cells
    columns |= {name: values.tolist() for name, values in added.items()}
    return list(columns), list(zip(*columns.values(), strict=True))
