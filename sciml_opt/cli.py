"""The `sciml-opt` command."""

import contextlib
import os
import shlex
import sys
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from sciml_opt.errors import InputError, RunError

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


@app.command()
def run(
    study: Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Folder for the journal and the results.")] = Path(
        "out"
    ),
    seed: Annotated[int | None, typer.Option(help="Replaces the study file's seed.")] = None,
    budget: Annotated[int | None, typer.Option(help="Replaces the study file's budget.")] = None,
    same_model: Annotated[
        bool,
        typer.Option("--same-model", help="Resume although the model was edited: its results are the same."),
    ] = False,
) -> None:
    """Run a study, or resume the one in DIR.

    Exit status: 0 done, 1 the run could not go on, 2 bad input, 3 not certified or nothing feasible.
    """
    with _exit_status():
        from sciml_opt.problem.study import Study

        given = {"seed": seed, "budget": budget}
        parsed = Study.from_file(study, **{key: value for key, value in given.items() if value is not None})

        from sciml_opt import api
        from sciml_opt.report.summary import summary

        with _chatter_to_stderr():
            result = api.run(parsed, out, same_model=same_model, progress=True)
    typer.echo(f"{summary(result)}\n\nReport: {out / 'report.html'}\nDesigns: {out / 'front.csv'}")
    raise typer.Exit(0 if result.ok else 3)
