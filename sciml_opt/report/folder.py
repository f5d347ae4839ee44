"""The files that a finished study leaves beside its journal."""

import csv
import itertools
import logging
from os import PathLike
from pathlib import Path

from sciml_opt.errors import InputError, RunError
from sciml_opt.files import write_whole
from sciml_opt.problem.study import Study
from sciml_opt.report.stored import result_json
from sciml_opt.study.result import Result
from sciml_opt.tables.writing import to_csv

log = logging.getLogger("sciml_opt")

SURROGATE, _RUNS = "surrogate.safetensors", "next_runs.csv"
_RESULTS = ("result.json", "front.csv", "calls.csv", "report.html", SURROGATE)


def write_folder(result: Result, folder: Path) -> None:
    try:
        _write(result, folder)
    except OSError as error:
        raise RunError(
            f"Cannot write to {folder}: {error.strerror}. The calls are safe in its journal."
        ) from error


def _write(result: Result, folder: Path) -> None:
    from sciml_opt.report.page import report_html  # imports matplotlib

    write_whole(folder / "result.json", result_json(result))
    write_whole(folder / "front.csv", to_csv(*result.table()))
    write_whole(folder / "calls.csv", to_csv(*result.call_table()))
    _withdraw_runs(folder, result.study)
    if runs := result.next_runs:
        write_whole(folder / _RUNS, to_csv(list(runs[0]), [list(run.values()) for run in runs]))
    if result.surrogate is not None:
        result.surrogate.save(folder / SURROGATE)
    write_whole(folder / "report.html", report_html(result))


def _withdraw_runs(folder: Path, study: Study) -> None:
    """A sheet that its user has added to is set aside, as it may hold results that were never told."""
    if not (sheet := folder / _RUNS).exists():
        return
    names = [variable.name for variable in study.problem.variables]
    text = sheet.read_bytes().decode(errors="replace")
    if text.startswith(to_csv(names, [])) and all(
        len(row) <= len(names) for row in csv.reader(text.splitlines())
    ):
        sheet.unlink()
        return
    kept = next(p for k in itertools.count(1) if not (p := folder / f"next_runs.edited-{k}.csv").exists())
    log.warning("%s has been edited, and is kept as %s. Pass it to tell if it has new results.", _RUNS, kept)
    sheet.rename(kept)


def protect(given: object, folder: Path) -> None:
    """Refuse a table that the results would replace."""
    if isinstance(given, str | PathLike) and Path(given).resolve() in [
        (folder / n).resolve() for n in (*_RESULTS, _RUNS)
    ]:
        raise InputError(f"{given} would be overwritten by the results. Choose another output folder.")


def clear_results(folder: Path, study: Study) -> None:
    """Remove what an earlier run concluded, so that its verdict is not read as that of a later one."""
    _withdraw_runs(folder, study)
    for name in _RESULTS:
        (folder / name).unlink(missing_ok=True)
