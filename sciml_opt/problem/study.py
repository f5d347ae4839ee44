"""A study: the model, the problem and the settings, from Python or from a TOML file."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

from sciml_opt.errors import InputError, suggest
from sciml_opt.problem.problem import Problem
from sciml_opt.problem.schema import CertificateTable, GoalTable, RunTable, StudyFile, validate


class Study:
    """The keywords are the keys of a study file, and are checked here, before any call.

    `model` is any callable that takes the variables by name and returns a dict of outputs, or a
    "file.py:function" string, read relative to `folder`.
    """

    def __init__(
        self,
        model: Callable[..., Any] | str,
        variables: Mapping[str, Mapping[str, Any]],
        *,
        budget: int,
        minimize: str | Sequence[str] = (),
        maximize: str | Sequence[str] = (),
        subject_to: str | Sequence[str] = (),
        certificate: Mapping[str, Any] | None = None,
        correlation: Mapping[str, Mapping[str, float]] | None = None,
        surrogate: Any = "auto",
        criterion: Any = "auto",
        seed: int = 0,
        device: str = "auto",
        folder: str | PathLike[str] = ".",
    ) -> None:
        if not (callable(model) or isinstance(model, str)):
            raise InputError(f"model must be a function or 'file.py:function', not {type(model).__name__}.")
        self.model, self.folder = model, Path(folder).absolute()
        self.goal = validate(
            GoalTable, {"minimize": minimize, "maximize": maximize, "subject_to": subject_to}, "goal"
        )
        self.problem = Problem.parse(variables, self.goal, correlation)
        self.run = validate(
            RunTable,
            {
                "budget": budget,
                "surrogate": surrogate,
                "seed": seed,
                "device": device,
                "criterion": criterion,
            },
            "run",
        )
        self.certificate = validate(
            CertificateTable, {} if certificate is None else certificate, "certificate"
        )
        if criterion not in (known := ("auto", "song") if self.problem.statistics else ("auto",)):
            raise InputError(
                f"run.criterion {criterion!r} is unknown for this kind of study. {suggest(criterion, known)}"
            )
        if criterion == "song" and len(self.problem.objectives) > 1:
            raise InputError("run.criterion 'song' takes one objective.")
        modelled = [
            o.text
            for o in self.problem.objectives
            if o.expression.statistics or self.problem.columns_of(o.expression.names)
        ]
        for name in self.certificate.tolerance:
            if name not in (names := (*self.problem.outputs, *modelled)):
                raise InputError(
                    f"certificate.tolerance: the goal uses no output {name!r}. {suggest(name, names)}"
                )

    @classmethod
    def from_file(cls, path: str | PathLike[str], **run: Any) -> Self:
        """Read a study file. Keywords such as `seed` and `budget` replace those under [run]."""
        path = Path(path)
        try:
            tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"Cannot read the study file {path}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text, which TOML requires. Save it as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path} is not valid TOML: {error}.") from None
        file = validate(StudyFile, tables)
        settings = dict(validate(RunTable, dict(file.run) | run, "run")) | dict(file.goal)
        return cls(
            file.model.python,
            file.variables,
            certificate=dict(file.certificate),
            correlation=file.correlation,
            folder=path.parent,
            **settings,
        )
