"""A table of named columns, from a file or from Python, whose cells are read as what they are asked to be."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.errors import InputError, suggest
from sciml_opt.tables import cells
from sciml_opt.tables.layout import as_text, find_table, key, read_rows


@dataclass(frozen=True)
class Table:
    source: str
    columns: Mapping[str, Sequence[str]]
    # Where each row stands in the source, and what was passed over there.
    lines: Sequence[int]
    notes: tuple[str, ...] = ()
    unit: str = "line"

    @classmethod
    def of(cls, given: Any, expected: Collection[str] = ()) -> Self:
        """From a path, a data frame, a dict of columns, or a list of dicts."""
        if isinstance(given, str | PathLike):
            return cls.read(given, expected)
        if isinstance(given, list | tuple) and all(isinstance(row, Mapping) for row in given):
            given = {
                name: [row.get(name) for row in given] for name in {k: None for row in given for k in row}
            }
        if not hasattr(given, "keys"):
            raise InputError(
                f"A table is a path, a data frame, a dict of columns or a list of dicts, not a {type(given).__name__}."
            )
        columns = {
            str(name): [as_text(v) for v in np.atleast_1d(np.asarray(given[name], dtype=object))]
            for name in given.keys()  # noqa: SIM118 - a pandas row iterates over its values
        }
        if len(sizes := {len(column) for column in columns.values()}) > 1:
            raise InputError("The table's columns differ in length.")
        return cls("The table", columns, range(max(sizes, default=0)), unit="row")

    @classmethod
    def read(
        cls,
        path: str | PathLike[str],
        expected: Collection[str] = (),
        names: Sequence[str] = (),
        headless: bool = False,
    ) -> Self:
        """`names` stand in for a header. If `headless`, a file with neither gets numbers for names."""
        source = Path(path).name
        header, rows, notes = find_table(read_rows(Path(path)), source, expected)
        if header is None and not rows:
            raise InputError(f"{source} is empty.")
        width = max(len(row.cells) for row in (header or rows[0], *rows))
        columns = [[row.cells[j] if j < len(row.cells) else "" for row in rows] for j in range(width)]
        titles = [*(c.replace("\xa0", " ") for c in (header.cells if header else [])), *[""] * width][:width]
        used = [j for j in range(width) if titles[j] or any(columns[j])]
        if names or header is None:
            if len(names) != len(used) and (names or not headless):
                example = ",".join([*(f"x{j + 1}" for j in range(len(used) - 1)), "y"])
                cause = f"has {len(used)} columns, not {len(names)}" if names else "has no header"
                if notes and not names:
                    raise InputError(
                        f"{source} has no line with a name for each of its {len(used)} columns. Name each, "
                        "or if commas are both decimal marks and separators, save the file with semicolons."
                    )
                raise InputError(
                    f"{source} {cause}. Name its columns in a first line, or for fit and predict with --columns {example}"
                )
            titles = [str(dict(zip(used, names or used, strict=True)).get(j, "")) for j in range(width)]
        if rows and (most := max(len(row.cells) for row in rows)) <= max(used, default=0):
            raise InputError(
                f"{source} has {len(used)} names, but no row has over {most} cells. Put quotes round a name that "
                "has a space in it, or fill in the missing column."
            )
        if len(used) == 1 and "," in titles[used[0]]:
            raise InputError(
                f"{source} has commas in its header, but not as many in every row. Is a line cut short?"
            )
        if (
            used
            and not titles[used[0]]
            and columns[used[0]] in ([str(i + k) for i in range(len(rows))] for k in (0, 1))
        ):
            notes.append(f"{source}: its first column only numbers the rows.")
            used = used[1:]
        for j in used:
            if not titles[j]:
                row = next(row for row, cell in zip(rows, columns[j], strict=True) if cell)
                raise InputError(
                    f"{source}, line {row.line}: column {j + 1} holds {row.cells[j]!r} but has no name. Name it, or if "
                    "commas are both decimal marks and separators, save the file with semicolons."
                )
            if titles.count(titles[j]) > 1:
                raise InputError(f"{source} has two columns named {titles[j]!r}.")
        # A row that is short with no separators to mark its gaps may have lost any of its cells.
        if short := [
            row for row in rows if used and len(row.cells) <= used[-1] and len(row.cells) < len(rows[0].cells)
        ]:
            raise InputError(
                f"{source}, line {short[0].line} has {len(short[0].cells)} of the {len(used)} values. Mark a gap with NaN."
            )
        return cls(source, {titles[j]: columns[j] for j in used}, [row.line for row in rows], tuple(notes))

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def place(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]}"

    def match(self, name: str) -> str | None:
        """The column of this name: exactly, else apart from case and spacing, else apart from a unit in brackets."""
        forms: tuple[Callable[[str], str], ...] = (
            str,
            lambda text: key(text.lstrip("'")),
            lambda text: key(text.partition("(")[0].partition("[")[0]),
        )
        for form, wanted in zip(forms, (name, key(name), key(name)), strict=True):
            found = [own for own in self.columns if form(own) == wanted]
            if len(found) > 1:
                raise InputError(f"{self.source}: {name!r} could be the column {found[0]!r} or {found[1]!r}.")
            if found:
                return found[0]
        return None

    def find(self, name: str) -> str:
        if (found := self.match(name)) is None:
            raise InputError(f"{self.source} has no column {name!r}. {suggest(name, self.columns)}")
        return found

    def texts(self, name: str) -> Sequence[str]:
        return self.columns[self.find(name)]

    def is_numeric(self, name: str) -> bool:
        """A column that is mostly numbers is one of numbers, and any word in it is a mistake to report."""
        given = [cell for cell in self.texts(name)[:1_000] if not cells.is_missing(cell)]
        return 2 * sum(map(cells.is_number, given)) >= len(given)

    @cached_property
    def _marks(self) -> dict[str, str]:
        return cells.marks(cell for column in self.columns.values() for cell in column[:5_000])

    def _mark(self, name: str) -> str:
        """The column's decimal mark: its own cells decide, and failing that the whole table's."""
        own = cells.marks(self.texts(name))
        for found in (own, self._marks) if own else ():
            if ("." in found) != ("," in found):
                return "." if "." in found else ","
        if "?" in own and "," not in own:
            row = self.texts(name).index(own["?"])
            raise InputError(
                f"{self.place(row)}: in {own['?']!r}, the comma could mark decimals or thousands. Use a decimal point."
            )
        if (
            self.unit == "line"
            and own.keys() == {"!"}
            and any(len(text) == 3 and text.isdigit() for text in self.texts(name))
        ):
            raise InputError(
                f"{self.place(self.texts(name).index(own['!']))}: in {own['!']!r}, the point could mark decimals or "
                "thousands. Save the file without thousands marks, or write one more decimal."
            )
        return "."

    def numbers(self, name: str, complete: bool = False) -> Array:
        """NaN where a value is missing, which `complete` refuses."""
        texts, mark = self.texts(name), self._mark(name)
        values = [np.nan if cells.is_missing(text) else cells.number(text, mark) for text in texts]
        for row, value in enumerate(values):
            if value is None or (complete and not np.isfinite(value)):
                what = (
                    f"is {texts[row]!r}, which is not a {'finite ' * (value is not None)}number"
                    if texts[row]
                    else "is empty"
                )
                raise InputError(f"{self.place(row)}: {self.find(name)} {what}.")
        return np.array(values, dtype=float)

    def resolutions(self, name: str) -> Array:
        mark = self._mark(name)
        return np.array([cells.resolution(text, mark) for text in self.texts(name)])

    def categories(self, name: str, most: int) -> tuple[str, ...]:
        """The column's distinct texts. Those that differ only in case or spacing are one."""
        if "" in (texts := self.texts(name)):
            raise InputError(f"{self.place(texts.index(''))}: {name} is empty.")
        found = sorted({key(text): text for text in reversed(texts)}.values())
        if len(found) > most:
            raise InputError(
                f"{name!r} has {len(found)} different texts, past the limit of {most} categories. Ignore that column."
            )
        return tuple(found)

    def only(self, names: Sequence[str]) -> Self:
        chosen = replace(self, columns={name: self.columns[name] for name in names})
        vars(chosen)["_marks"] = self._marks
        return chosen

    def choices(self, name: str, known: Sequence[str]) -> Array:
        """Each cell's position among the known categories, or NaN. A spreadsheet may have changed its case, or kept
        the apostrophe that made it text."""
        places = {form(text): float(k) for form in (key, "'{}".format, str) for k, text in enumerate(known)}
        return np.array([places.get(text, places.get(key(text), np.nan)) for text in self.texts(name)])
