"""Numbers as spreadsheets and solvers write them."""

import math
import re
from collections.abc import Iterable

# Words for a run that gave no value.
_MISSING = re.compile(
    r"|-+|\?|na|n/a|[+-]?(nan(\(\w+\))?|1\.#[a-z]+0*)|null|none|fail(ed)?|error|#[a-z/0]+[!?]?|\*+",
    re.IGNORECASE,
)
_PLAIN = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[edq]([+-]?\d+)|([+-]\d{3}))?", re.IGNORECASE | re.ASCII)
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other} ']\d{{3}})+(\{mark}\d*)?")
    for mark, other in (".,", ",.")
}
_SPACES = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\xa0": " ", "\u202f": " ", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}
)


def is_missing(text: str) -> bool:
    return bool(_MISSING.fullmatch(text))


def _standard(text: str, mark: str) -> str | None:
    """In Python's own notation. Fortran writes D for E, and drops the letter before a three-digit exponent."""
    text = text.translate(_SPACES)
    if _GROUPED[mark].fullmatch(text):
        text = re.sub(f"[^-+0-9{mark}]", "", text)
    elif mark == "," and "." in text:
        return None
    found = _PLAIN.fullmatch(text.replace(mark, "."))
    if found is None or (found[3] and "." not in found[1]):
        return text if text.lower().lstrip("+-") in ("inf", "infinity") else None
    return f"{found[1]}e{(found[2] or found[3] or '0')[:6]}"


def number(text: str, mark: str = ".") -> float | None:
    """None if the text is no number with this decimal mark."""
    standard = _standard(text, mark)
    return None if standard is None else float(standard)


def resolution(text: str, mark: str) -> float:
    """The size of the last digit written."""
    digits, _, exponent = (_standard(text, mark) or "0").partition("e")
    return math.pow(10, min(int(exponent or 0) - len(digits.partition(".")[2]), 300))


def is_number(text: str) -> bool:
    return _standard(text, ".") is not None or _standard(text, ",") is not None


def marks(cells: Iterable[str]) -> dict[str, str]:
    """For each decimal mark, a cell that only it can read; and under "?", one that the two read differently."""
    found: dict[str, str] = {}
    for cell in cells:
        if "," in cell or ("." in cell and "." not in found):
            point, comma = number(cell, "."), number(cell, ",")
            if point != comma:
                found.setdefault(
                    "," if point is None else "." if comma is None else "?" if "," in cell else "!", cell
                )
    return found
