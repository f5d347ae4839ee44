"""Finding the table in a file: its separator, its header and its rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

from sciml_opt.errors import InputError
from sciml_opt.tables.cells import is_missing, is_number

MAX_BYTES = 200_000_000
_SEPARATORS = ("\t", ";", ",", "|", " ")
_COMMENT = re.compile(r"\s*(#(?![A-Z/0]+[!?]|N/A)|%|//|!)+\s*")
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[/°^²³%].*|[-1]?|[kMGcmµun]?(m|g|N|Pa|s|Hz|W|J|K|V|A|Nm)\d?|deg|rad|units?|days?"
)
_SUMMARY = re.compile(
    r"(totals?|sum|average|avg|mean|median|stdev|std\.? ?dev|count|(min|max)(imum)?):?", re.IGNORECASE
)
# Among spaces, a unit in brackets belongs to the name before it.
_LOOSE_UNIT = re.compile(r"(?<=\w) (?=[(\[][^ ]*[)\]])")
_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: list[str]
    comment: bool = False

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def key(name: str) -> str:
    """What is left of a name when case and spacing are set aside."""
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


def _split(text: str, separator: str) -> Iterator[Row]:
    lines = io.StringIO(
        _LOOSE_UNIT.sub("\xa0", text.replace("\t", " ")) if separator == " " else text, newline=None
    )
    commented: list[Row] = []

    def uncommented() -> Iterator[str]:
        """A comment may hold a lone quote, so it is split on its own."""
        for number, line in enumerate(lines, 1):
            if marker := _COMMENT.match(line):
                cells = next(
                    csv.reader(
                        [line[marker.end() :].strip("\n ")], delimiter=separator, skipinitialspace=True
                    )
                )
                commented.append(Row(number, [cell.strip() for cell in cells], True))
            yield "\n" if marker else line.strip("\n ") + "\n"

    reader = csv.reader(uncommented(), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        yield from commented
        commented.clear()
        if any(cells := [cell.strip() for cell in cells]):
            yield Row(reader.line_num, cells)


def _separator(text: str) -> str:
    """The one that gives rows of equal length, with the most cells that are numbers."""

    def merit(separator: str) -> tuple[float, bool]:
        rows = [row for row in islice(_split(text[:200_000], separator), 300) if not row.comment]
        rows = rows[len(rows) // 4 :]
        width, count = Counter(len(row.cells) for row in rows).most_common(1)[0] if rows else (0, 0)
        cells = [cell for row in rows for cell in row.cells if cell]
        numbers = sum(map(is_number, cells)) / max(len(cells), 1)
        return round((numbers + 0.1 * (width > 1)) * (0.5 + 0.5 * count / max(len(rows), 1)), 2), width > 1

    return max(_SEPARATORS, key=merit)


def read_rows(path: Path) -> list[Row]:
    """Every row that is not empty, comments included."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_BYTES // 10**6} MB for a table.")
        if path.suffix.lower() in _SPREADSHEETS:
            return _sheet(path)
        from bs4 import UnicodeDammit

        text = UnicodeDammit(path.read_bytes() or b"\n", user_encodings=["utf-8", "cp1252"]).unicode_markup
        if text is None or "\0" in text:
            raise InputError(f"{path} is not text. Save it as CSV, or name an Excel file .xlsx.")
        rows = list(_split(text, separator := _separator(text)))
    except (OSError, csv.Error) as error:
        raise InputError(f"Cannot read the table {path}: {getattr(error, 'strerror', error)}.") from None
    for row in rows if '"' in text else ():
        for cell in (c for c in row.cells if "\n" in c and c.count(separator) >= len(rows[0].cells) - 1):
            line = row.line - cell.count("\n")
            raise InputError(
                f"{path.name}: a quote that opens near line {line} takes in the lines after it. Close it."
            )
    return rows


def _sheet(path: Path) -> list[Row]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise InputError(f"Cannot read the workbook {path}: {error}.") from None
    tables = {
        name: rows
        for name, rows in sheets.items()
        if any(isinstance(v, float | int) for row in rows for v in row)
    }
    if len(tables) != 1:
        raise InputError(
            f"{path} must have one sheet with numbers, and has {len(tables)}: {', '.join(tables)}. "
            "Save the one that you mean on its own."
        )
    rows = (
        Row(number, [as_text(value) for value in row]) for number, row in enumerate(tables.popitem()[1], 1)
    )
    return [Row(row.line, row.cells, bool(_COMMENT.match(row.cells[0]))) for row in rows if row.filled]


def as_text(value: object) -> str:
    text = str(value).strip().removesuffix(".0" if isinstance(value, float) else "")
    return "" if not isinstance(value, str) and text in ("None", "nan", "<NA>", "NaT") else text


def find_table(
    rows: list[Row], source: str, expected: Collection[str]
) -> tuple[Row | None, list[Row], list[str]]:
    """The header if there is one, the rows of data, and notes on the rows that were passed over.

    A row that holds `expected` names is taken as the header before any other.
    """
    plain = [row for row in rows if not row.comment]
    wanted = {key(name) for name in expected}
    sample = plain[:400][min(len(plain), 400) // 4 :]
    width = Counter(row.filled for row in sample).most_common(1)[0][0] if sample else 0
    counts = Counter(j for row in sample for j, cell in enumerate(row.cells) if is_number(cell))
    numeric = {j for j, count in counts.items() if count >= len(sample) / 4}

    def is_data(row: Row) -> bool:
        cells = [cell for j, cell in enumerate(row.cells) if j in numeric and not is_missing(cell)]
        return 2 * sum(map(is_number, cells)) > len(cells) and 2 * row.filled > width

    def failed(row: Row) -> bool:
        cells = [cell for j, cell in enumerate(row.cells) if j in numeric]
        return all(map(is_missing, cells)) and any(cell.strip("-") for cell in cells)

    def names_in(row: Row) -> int:
        return len(wanted.intersection(map(key, row.cells)))

    start = next((row.line for row in plain if is_data(row)), plain[0].line + 1 if plain else 0)
    above = [row for row in rows if row.line < start]
    full = [row for row in above if row.filled >= max(width - 1, min(width, 2))]
    # Prose can have as many words as the table has columns, so a comment must match exactly.
    full = [row for row in full if not row.comment] or [row for row in full if row.filled == width]
    named = [row for row in above if names_in(row) and (row in full or 2 * names_in(row) > len(wanted) > 1)]
    unlike_units = [
        row for row in full if 2 * sum(bool(_UNIT.fullmatch(c)) for c in row.cells if c) <= row.filled
    ]
    unlike_units = [row for row in unlike_units if not failed(row)] or unlike_units
    header = (
        max(named[::-1], key=names_in) if named else next(reversed(unlike_units), full[0] if full else None)
    )

    def beneath(row: Row) -> bool:
        """A row of data whose numbers are all missing or mistyped is still data; only units are not."""
        return (
            header is not None
            and row.line > header.line
            and (failed(row) or any(is_number(c) and c != "1" for c in row.cells))
        )

    data = [row for row in plain if row.line >= start or beneath(row)]
    notes = [
        f"line {row.line} is a title or a row of units, and no data."
        for row in plain[: len(plain) - len(data)]
        if row is not header
    ]
    if header is not None:
        _refuse_second_header(header, rows, source)
        notes += [
            f"line {row.line} starts as a comment does, and is left out."
            for row in rows
            if row.comment and row.line > header.line and row.filled == width and is_data(row)
        ][:5]
    kept = len(data) - _summary_rows(data)
    notes += [f"line {row.line} sums up the rows above it, and is no data." for row in data[kept:]]
    return header, data[:kept], [f"{source}: {note}" for note in notes]


def _refuse_second_header(header: Row, rows: list[Row], source: str) -> None:
    names = sorted(map(key, header.cells))
    for row in rows:
        if (
            row.line > header.line
            and row.cells
            and key(row.cells[0]) in names
            and sorted(map(key, row.cells)) == names
        ):
            raise InputError(
                f"{source} repeats its header on line {row.line}, so its blocks may come from different models. "
                "Remove that line if they do not and their columns are in one order, or else split the file."
            )


def _summary_rows(data: list[Row]) -> int:
    """The last rows that are labelled Total, Average and the like, unless such words are the column's categories."""

    def label(row: Row) -> str:
        return key(next(filter(None, row.cells)))

    last = [*takewhile(lambda row: _SUMMARY.fullmatch(label(row).replace("_", " ")), reversed(data))]
    words = {label(row) for row in last}
    if len(words) < len(last) or len(last) == len(data) or all(word[:3] in ("min", "max") for word in words):
        return 0
    return 0 if any(label(row) in words for row in data[: -len(last)]) else len(last)
