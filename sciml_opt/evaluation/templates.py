"""Filling `{name}` and `{name:format}` in commands and input decks. All other braces are the solver's own."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches

from sciml_opt.errors import InputError, suggest
from sciml_opt.problem.problem import Problem
from sciml_opt.problem.variables import Value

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


def check(command: Sequence[bytes], decks: Mapping[str, bytes], problem: Problem) -> None:
    """Refuse what looks like a mistyped field, since the solver would get it as it stands."""
    import numpy as np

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
    for where, text, field, name in fields:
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
            fill(field[0], example)
        except ValueError as error:
            raise InputError(f"{where}: {written} has a format that does not fit: {error}.") from None
    for name, deck in decks.items():
        if fill(deck, example) == deck:
            raise InputError(
                f"model.templates: {name} has no field such as {{{next(iter(example))}}}. List a fixed file under files."
            )
