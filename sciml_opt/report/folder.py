"""The files that a finished study leaves beside its journal."""

from pathlib import Path

from sciml_opt.errors import RunError
from sciml_opt.files import write_whole
from sciml_opt.report.stored import result_json
from sciml_opt.study.result import Result
from sciml_opt.tables.writing import to_csv

SURROGATE = "surrogate.safetensors"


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
    (folder / "next_runs.csv").unlink(missing_ok=True)
    if runs := result.next_runs:
        write_whole(folder / "next_runs.csv", to_csv(list(runs[0]), [list(run.values()) for run in runs]))
    if result.surrogate is not None:
        result.surrogate.save(folder / SURROGATE)
    write_whole(folder / "report.html", report_html(result))


def clear_results(folder: Path) -> None:
    """Remove what an earlier run concluded, so that its verdict is not read as that of a later one."""
    for name in ("result.json", "front.csv", "calls.csv", "next_runs.csv", "report.html", SURROGATE):
        (folder / name).unlink(missing_ok=True)
