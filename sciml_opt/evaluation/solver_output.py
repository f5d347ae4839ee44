"""Reading a solver's results: outputs.json, or patterns in its own files."""

import json
import math
import mmap
import re
from collections.abc import Mapping
from pathlib import Path

from sciml_opt.problem.schema import OutputTable
from sciml_opt.tables.cells import is_missing, number

JSON = "outputs.json"
_AFTER = re.compile(rb"[ \t=:]*(\S{0,101})")
_FORTRAN = re.compile(rb"(:\s*-?\d+\.\d+)[dD](?=[-+]?\d)")


def _value(text: str) -> float | None:
    """A comma could be a decimal mark or a separator of thousands, so it is read as neither."""
    word = text.rstrip(",;")
    return math.nan if text and is_missing(text) else None if "," in word else number(word)


def _matched(path: Path, pattern: str) -> tuple[float | None, str]:
    """The last match: its first group, or with no group the word after it. Solvers print their way to an answer."""
    if not path.is_file() or not path.stat().st_size:
        return None, f"{path.name} is missing or empty"
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        content = (
            mapped if mapped.find(b"\r") < 0 else mapped[:].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        )
        found = None
        for match in re.finditer(pattern.encode(), content, re.MULTILINE):
            word = match if match.re.groups else _AFTER.match(content, match.end())
            found = (word and word[1]) or b""
    if found is None:
        return None, f"nothing in {path.name} matches its pattern"
    text = found.strip()[:100].decode(errors="replace") + "..." * (len(found.strip()) > 100)
    return _value(text), f"its pattern found {text!r} in {path.name}, which is not a number"


def read(folder: Path, patterns: Mapping[str, OutputTable]) -> tuple[dict[str, float], str | None]:
    """The outputs, and why some could not be read."""
    if patterns:
        found = {name: _matched(folder / table.file, table.pattern) for name, table in patterns.items()}
        reasons = (f"No value for {name}: {why}" for name, (value, why) in found.items() if value is None)
        return {name: value for name, (value, _) in found.items() if value is not None}, next(reasons, None)
    try:
        content = json.loads(_FORTRAN.sub(rb"\1e", (folder / JSON).read_bytes()), parse_int=float)
    except OSError:
        return {}, f"The solver wrote no {JSON}"
    except (ValueError, RecursionError) as error:
        return {}, f"{JSON} is not valid JSON ({error})"
    if not isinstance(content, dict):
        return {}, f'{JSON} must hold names and numbers, such as {{"mass": 1.2}}'
    values = {
        name: _value(str(v).strip()) if isinstance(v, float | str) else None for name, v in content.items()
    }
    return {
        name.encode(errors="replace").decode(): math.nan if value is None else value
        for name, value in values.items()
    }, None
