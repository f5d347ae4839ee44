"""The `sciml-opt` command."""

import atexit
import contextlib
import gc
import os
import shlex
import signal
import sys
import warnings
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import sciml_opt as so
from sciml_opt.errors import InputError, RunError

if TYPE_CHECKING:
    from sciml_opt.problem.study import Study
    from sciml_opt.study.result import Result
    from sciml_opt.tables.table import Table

app = typer.Typer(
    help="Optimise an expensive model through surrogates, and certify the result against that model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@contextlib.contextmanager
def _exit_status() -> Iterator[None]:
    try:
        yield
    except (InputError, RunError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    except KeyboardInterrupt:
        typer.echo("Interrupted. Every finished call is saved, and the same command resumes.", err=True)
        raise typer.Exit(1) from None


@contextlib.contextmanager
def _chatter_to_stderr() -> Iterator[None]:
    """Keep standard output for results, whatever the model or a program that it starts may print."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def _messages() -> contextlib.AbstractContextManager[object]:
    from sciml_opt.report.progress import progress_display

    return progress_display(0, True, bar=False)


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write them.")]) -> None:
    """Write a starter study.toml and model.py that run as they are."""
    with _exit_status():
        names = ("study.toml", "model.py")
        if taken := [str(folder / name) for name in names if (folder / name).exists()]:
            raise InputError(f"{' and '.join(taken)} would be overwritten. Choose another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            (folder / name).write_bytes((resources.files("sciml_opt") / "starter" / name).read_bytes())
    command = shlex.join(["sciml-opt", "run", str(folder / "study.toml"), "--out", str(folder / "out")])
    typer.echo(f"Wrote study.toml and model.py in {folder}. Next:\n  {command}")


StudyPath = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]
TablePath = Annotated[Path, typer.Argument(metavar="TABLE", help="A CSV, text or Excel table.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Folder for the journal and the results.")]
Seed = Annotated[int | None, typer.Option(help="Replaces the study file's seed.")]
Budget = Annotated[int | None, typer.Option(help="Replaces the study file's budget.")]
Workers = Annotated[int | None, typer.Option(help="Replaces the study file's workers.")]
SameModel = Annotated[
    bool, typer.Option("--same-model", help="Resume although the model was edited: its results are the same.")
]
_OUT = Path("out")


def _study(path: Path, **given: int | None) -> "Study":
    from sciml_opt.problem.study import Study

    return Study.from_file(path, **{key: value for key, value in given.items() if value is not None})


def _conclude(result: "Result", out: Path) -> None:
    from sciml_opt.report.summary import summary

    typer.echo(f"{summary(result)}\n\nReport: {out / 'report.html'}\nDesigns: {out / 'front.csv'}")
    raise typer.Exit(0 if result.ok else 3)


@app.command()
def run(
    study: StudyPath,
    out: Out = _OUT,
    seed: Seed = None,
    budget: Budget = None,
    workers: Workers = None,
    same_model: SameModel = False,
) -> None:
    """Run a study, or resume the one in DIR.

    Exit status: 0 done, 1 the run could not go on, 2 bad input, 3 not certified or nothing feasible.
    """
    with _exit_status(), _chatter_to_stderr():
        result = so.run(
            _study(study, seed=seed, budget=budget, workers=workers),
            out,
            same_model=same_model,
            progress=True,
        )
    _conclude(result, out)


@app.command()
def ask(
    study: StudyPath,
    out: Out = _OUT,
    n: Annotated[int, typer.Option("-n", help="How many.")] = 1,
    seed: Seed = None,
    budget: Budget = None,
) -> None:
    """Print the next points as CSV. Once the study has ended, only the header."""
    from sciml_opt.report.summary import summary
    from sciml_opt.tables.writing import to_csv

    with _exit_status(), _messages():
        parsed = _study(study, seed=seed, budget=budget)
        points = so.ask(parsed, out, n)
        typer.echo(
            to_csv([v.name for v in parsed.problem.variables], [list(p.values()) for p in points]), nl=False
        )
        if not points:
            typer.echo(
                f"The study has ended.\n\n{summary(so.result(out))}\n\nReport: {out / 'report.html'}",
                err=True,
            )


@app.command()
def tell(
    study: StudyPath, table: TablePath, out: Out = _OUT, seed: Seed = None, budget: Budget = None
) -> None:
    """Record rows from ask, with a column added for each output. An empty output marks a failed run."""
    fresh = not out.exists()
    with _exit_status(), _messages():
        told = so.tell(_study(study, seed=seed, budget=budget), table, out)
    parts = {
        f"Recorded {told.answered} result(s).": True,
        f"{told.failed} row(s) lack an output, and count as failed runs.": told.failed,
        f"{told.repeated} row(s) were known already.": told.repeated,
        f"{told.unasked} row(s) answer no point that was asked, and are kept as earlier runs.": told.unasked,
        f"Nothing has been asked in {out}: is that the study's folder?": told.unasked and fresh,
        f"{told.waiting} point(s) are still out.": told.waiting,
        f"The study has ended: see {out / 'report.html'}.": (out / "result.json").exists()
        and not told.waiting,
    }
    typer.echo(" ".join(text for text, shown in parts.items() if shown))


@app.command()
def status(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The study's output folder.")] = _OUT,
) -> None:
    """Show how far a study has come. Safe while it runs."""
    with _exit_status():
        typer.echo(so.status(folder))


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The study's output folder.")] = _OUT,
) -> None:
    """Build report.html again from the journal. No call is made."""
    with _exit_status():
        typer.echo(f"Report: {so.write_report(folder)}")


@app.command()
def schema() -> None:
    """Print the study file's JSON Schema, for an editor to check and complete it with."""
    from sciml_opt.report.json_schema import study_schema

    typer.echo(study_schema(), nl=False)


@app.command()
def certify(
    study: StudyPath,
    table: TablePath,
    out: Out = Path("certified"),
    surrogate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Test its predictions, not the table's own.")
    ] = None,
    budget: Budget = None,
    workers: Workers = None,
    same_model: SameModel = False,
) -> None:
    """Test designs from anywhere on the study's model. Exit status as for run."""
    with _exit_status(), _chatter_to_stderr():
        parsed = _study(study, budget=budget, workers=workers)
        result = so.certify_designs(
            parsed, table, out, surrogate=surrogate, same_model=same_model, progress=True
        )
    _conclude(result, out)


@app.command()
def sample(
    study: StudyPath,
    n: Annotated[
        int | None,
        typer.Option("-n", help="Rows; a classical design has its own size, and keeps under this if it can."),
    ] = None,
    design: Annotated[
        str,
        typer.Option(
            help="latin, sobol, factorial, fractional, plackett-burman, box-behnken or central-composite."
        ),
    ] = "latin",
    seed: Seed = None,
) -> None:
    """Print a design of experiments over the study's design variables, as CSV."""
    from sciml_opt.tables.writing import to_csv

    with _exit_status(), _messages():
        parsed = _study(study, seed=seed)
        rows = [list(row.values()) for row in so.sample(parsed, n, design)]
    typer.echo(to_csv([v.name for v in parsed.problem.variables if v.chosen], rows), nl=False)


Names = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMNS", help="Names with commas between them, or the option repeated."),
]
Columns = Annotated[
    str, typer.Option(metavar="A,B,...", help="Names for the columns of a file with no header.")
]


def _table(path: Path, expected: list[str], columns: str) -> "Table":
    from sciml_opt.tables.table import Table

    table = Table.read(path, expected, [name.strip() for name in columns.split(",") if name.strip()])
    for note in table.notes:
        typer.echo(note, err=True)
    return table


@app.command()
def fit(
    table: TablePath,
    target: Annotated[
        list[str], typer.Option(metavar="COLUMN", help="The column to predict. Repeat it for several.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to save the model.")] = Path(
        "model.safetensors"
    ),
    surrogate: Annotated[
        str, typer.Option(metavar="NAME", help="auto, kriging, pck, neural, forest and others.")
    ] = "auto",
    inputs: Names = None,
    ignore: Names = None,
    columns: Columns = "",
    tune: Annotated[str | None, typer.Option(help="hyperband tunes Kriging and PCK.")] = None,
    seed: int = 0,
) -> None:
    """Fit a surrogate to a table, print its held-out errors, and save it with a report beside it."""
    with _exit_status():
        if (
            not out.absolute().parent.is_dir()
            or out.is_dir()
            or (out.exists() and table.exists() and out.samefile(table))
        ):
            raise InputError(f"--out {out} must be a new file, or an old model, in a folder that exists.")
        rows = _table(table, [*target, *(inputs or ())], columns)
        targets, inputs, ignore = (
            [
                part.strip()
                for name in given or ()
                for part in ([name] if rows.match(name) else name.split(","))
            ]
            for given in (target, inputs, ignore)
        )
        y = {name: rows.numbers(name) for name in {rows.find(name): name for name in targets}.values()}

        from sciml_opt.report.fit import fit_summary
        from sciml_opt.report.page import write_fit_report
        from sciml_opt.surrogates.tabular import choose_inputs

        chosen, notes = choose_inputs(rows, targets, inputs, ignore)
        with warnings.catch_warnings(action="ignore"):  # they are the model's notes, printed below
            model = so.fit(rows.only(chosen), y, surrogate, seed=seed, tune=tune)
        model.save(out)
        report = write_fit_report(model, out, [*rows.notes, *notes])
    typer.echo(
        "\n".join([*notes, *model.notes, fit_summary(model), "", f"Model: {out}", f"Report: {report}"])
    )


@app.command()
def predict(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A saved surrogate.")],
    table: TablePath,
    columns: Columns = "",
) -> None:
    """Print the table as CSV, with each prediction, its standard deviation, and whether it extrapolates."""
    with _exit_status():
        from sciml_opt.surrogates.tabular import with_predictions
        from sciml_opt.tables.writing import to_csv

        model = so.load(file)
        rows = _table(table, [column.name for column in model.columns if column.name], columns)
        typer.echo(to_csv(*with_predictions(model, rows)), nl=False)


def main() -> None:
    """Importing torch makes a million objects that live to the end, and collecting among them costs a second."""
    gc.set_threshold(100_000, 20, 100)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a queue's time limit, handled like Ctrl-C
    app(prog_name="sciml-opt")
