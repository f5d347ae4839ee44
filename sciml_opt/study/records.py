"""Dataclasses of arrays as JSON, for the journal."""

import dataclasses
import typing
from typing import Any, TypeVar

import numpy as np

_T = TypeVar("_T")


def to_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: to_json(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, np.ndarray):
        return {"shape": value.shape, "type": value.dtype.name, "values": value.ravel().tolist()}
    return {key: to_json(item) for key, item in value.items()} if isinstance(value, dict) else value


def from_json(kind: type[_T], stored: Any) -> _T:
    """The dataclass's annotations say what each entry is."""
    found: Any = tuple(stored) if isinstance(stored, list) else stored
    if dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        found = kind(**{name: from_json(hints[name], item) for name, item in stored.items()})
    elif typing.get_origin(kind) is dict:
        found = {key: from_json(typing.get_args(kind)[1], item) for key, item in stored.items()}
    elif isinstance(stored, dict):
        found = np.array(stored["values"], dtype=stored["type"]).reshape(stored["shape"])
    return found
