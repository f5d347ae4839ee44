"""`run`: a study in, a result and an output folder out."""

from os import PathLike
from pathlib import Path

from sciml_opt.errors import InputError, RunError
from sciml_opt.evaluation.journal import Call
from sciml_opt.evaluation.python_model import PythonModel
from sciml_opt.problem.study import Study
from sciml_opt.report.folder import clear_results, write_folder
from sciml_opt.report.progress import progress_display
from sciml_opt.study.result import Result
from sciml_opt.study.runner import claimed, run_study


def run(
    study: Study | str | PathLike[str],
    out: str | PathLike[str] = "out",
    *,
    same_model: bool = False,
    progress: bool = False,
) -> Result:
    """Run a study, or resume the one in `out`, and write its results there.

    `same_model` vouches that an edit to the model since the last run cannot change its results.
    `progress` shows a display on standard error.
    """
    if isinstance(study, str | PathLike):
        study = Study.from_file(study)
    if not isinstance(study, Study):
        raise InputError(f"study must be a Study or the path of a study file, not {type(study).__name__}.")
    if not isinstance(out, str | PathLike):
        raise InputError(f"out must be the path of a folder, not {out!r}: every call is saved there.")
    model = PythonModel.load(study.model, study.folder)
    model.check(study.problem)
    folder = Path(out).absolute()
    with claimed(folder) as journal:
        with progress_display(study.run.budget, progress) as show:
            stale = True

            def watch(call: Call, done: int, failed: int) -> None:
                nonlocal stale
                if stale:
                    clear_results(folder)
                    stale = False
                show(call, done, failed)

            result = run_study(study, model, journal, same_model, watch)
        try:
            write_folder(result, folder)
        except OSError as error:
            raise RunError(
                f"Cannot write to {folder}: {error.strerror}. The calls are safe in its journal."
            ) from error
    return result
