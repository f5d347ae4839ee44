"""The errors that the package raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the key, variable or row."""


class RunError(RuntimeError):
    """The input was valid, but the work could not go on."""


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence that points from a mistyped name to the nearest known one, or lists them all."""
    by_lower = {option.lower(): option for option in known}
    close = get_close_matches(str(name).lower(), by_lower, n=1)
    if close:
        return f"Did you mean {by_lower[close[0]]!r}?"
    return f"Choose from: {', '.join(by_lower.values())}." if by_lower else ""
