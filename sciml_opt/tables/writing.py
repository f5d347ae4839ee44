"""CSV with commas and decimal points, at full precision."""

import csv
import io
from collections.abc import Iterable, Sequence

from sciml_opt.tables.cells import number


def _cell(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    risky = (
        isinstance(value, str) and value.lstrip(" '").startswith(tuple("=+-@\t\r")) and number(value) is None
    )
    return f"'{value}" if risky else value


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [_cell(value) for value in row] for row in (header, *rows)
    )
    return text.getvalue()
