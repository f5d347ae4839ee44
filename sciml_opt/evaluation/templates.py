"""Filling `{name}` and `{name:format}` in commands and input decks. All other braces are the solver's own."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches

import numpy as np

from sciml_opt.errors import InputError, suggest
from sciml_opt.problem.problem import Problem
from sciml_opt.problem.variables import Value, Variable
from sciml_opt.tables.cells import number

_FIELD = re.compile(rb"\{([\w\x80-\xff]{1,200})(?::([^{}\n]{0,30}))?\}")
_FORMAT = re.compile(r"(.?[<>^=])?[-+ ]?#?0?\d{0,2}(\.\d{1,2})?[deEfFgGs]?")


def fill(text: bytes, variables: Mapping[str, Value]) -> bytes:
    """With no format, a number has all its digits."""

    def value(field: re.Match[bytes]) -> bytes:
        name = field[1].decode(errors="replace")
        return format(variables[name], (field[2] or b"").decode()).encode() if name in variables else field[0]

    return _FIELD.sub(value, text)


def _shortened(name: str, unused: Iterable[str]) -> bool:
    """Whether it is one of these with letters left out, as thk is for thickness."""
    return len(name) > 2 and any(
        re.match(".*?".join(map(re.escape, name.lower())), full)
        for full in unused
        if len(name) < len(full) < 30
    )


def _check_digits(field: bytes, variable: Variable) -> None:
    """The solver must get the design that is reported."""
    low, high = variable.reach
    for value in map(variable.value, variable.nearest(np.linspace(low, high, 38))):
        text = fill(field, {variable.name: value}).decode().strip()
        read = None if isinstance(value, str) else number(text)
        if read is not None and abs(read - float(value)) > 5e-3 * (high - low or abs(high)):
            raise ValueError(
                f"it writes {value:.6g} as {text}. Give it more digits, or list the variable's values"
            )


def check(command: Sequence[bytes], decks: Mapping[str, bytes], problem: Problem) -> None:
    """Refuse what looks like a mistyped field, since the solver would get it as it stands."""
    example = problem.inputs(np.array([variable.ends[0] for variable in problem.variables]))
    texts = [("model.command", part) for part in command] + [
        (f"model.templates: {name}", d) for name, d in decks.items()
    ]
    fields = [
        (where, text, f, f[1].decode(errors="replace"))
        for where, text in texts
        for f in _FIELD.finditer(text)
    ]
    unused = {name.lower(): name for name in example.keys() - {name for *_, name in fields}}
    # A deck may hold one field many times.
    for where, text, field, name in {(own[0], own[2][0]): own for own in fields}.values():
        written = field[0].decode(errors="replace")
        if name not in example:
            if (
                text == field[0]
                or get_close_matches(name.lower(), unused, cutoff=0.75)
                or _shortened(name, unused)
            ):
                raise InputError(f"{where} has {written}, which is no variable. {suggest(name, example)}")
            continue
        try:
            if not _FORMAT.fullmatch((field[2] or b"").decode()):
                raise ValueError("use one such as 12.5e")
            _check_digits(field[0], next(v for v in problem.variables if v.name == name))
        except ValueError as error:
            raise InputError(f"{where}: {written} has a format that does not fit: {error}.") from None
    for name, deck in decks.items():
        if fill(deck, example) == deck:
            raise InputError(
                f"model.templates: {name} has no field such as {{{next(iter(example))}}}. List a fixed file under files."
            )
