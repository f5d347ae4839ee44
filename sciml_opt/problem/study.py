"""A study: the model, the problem and the settings, from Python or from a TOML file."""

import functools
import json
import platform
import tomllib
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from sciml_opt.errors import InputError, suggest
from sciml_opt.problem.problem import Problem
from sciml_opt.problem.schema import (
    CertificateTable,
    GoalTable,
    Label,
    ModelTable,
    RunTable,
    StudyFile,
    validate,
)
from sciml_opt.sampling.designs import DESIGNS
from sciml_opt.sampling.marginals import described, is_distribution
from sciml_opt.tables.table import Table


class Study:
    """The keywords are the keys of a study file, and are checked here, before any call.

    `model` is any callable that takes the variables by name and returns a dict of outputs, a "file.py:function"
    string, a command as a list, a dict with the keys of [model], or None for ask and tell. `data` is a table of
    earlier runs. Paths are relative to `folder`.
    """

    def __init__(
        self,
        model: Callable[..., Any] | str | Sequence[str] | Mapping[str, Any] | None,
        variables: Mapping[str, Any],
        *,
        budget: int,
        minimize: str | Sequence[str] = (),
        maximize: str | Sequence[str] = (),
        subject_to: str | Sequence[str] = (),
        certificate: Mapping[str, Any] | None = None,
        correlation: Mapping[str, Mapping[str, float]] | None = None,
        outputs: Mapping[str, Mapping[str, str]] | None = None,
        data: Any = None,
        noisy: bool = False,
        surrogate: Any = "auto",
        criterion: Any = "auto",
        replicates: int | None = None,
        first_design: str = "latin",
        seed: int = 0,
        device: str = "auto",
        workers: int | None = None,
        scheduler: Any = None,
        cluster: Mapping[str, Any] | None = None,
        folder: str | PathLike[str] = ".",
    ) -> None:
        self._given = {name: value for name, value in locals().items() if name != "self"}
        self.folder, self.text = Path(folder).absolute(), ""
        self.data = self.folder / data if isinstance(data, str | PathLike) else data
        table = _model_table(model, noisy)
        self.model, self.noisy = table if table.python or table.command else None, table.noisy
        self.goal = validate(GoalTable, {key: self._given[key] for key in GoalTable.model_fields}, "goal")
        self.run = validate(RunTable, {key: self._given[key] for key in RunTable.model_fields}, "run")
        self.problem = problem = Problem.parse(variables, self.goal, correlation, self.noisy)
        self.certificate = validate(
            CertificateTable, {} if certificate is None else certificate, "certificate"
        )
        self.cluster = None if cluster is None else _cluster(cluster, scheduler)
        self.labels = {name: validate(Label, own, "outputs", name) for name, own in (outputs or {}).items()}
        self.labels |= {variable.name: variable.label for variable in problem.variables}
        # The objectives that another tool claims for a pinned design.
        self.claims: dict[str, float] = {}
        # Where it was read back from a journal, the versions that ran it.
        self.versions: dict[str, str] = {}

        known = CRITERIA[
            "robust" if problem.statistics else "several" if len(problem.objectives) > 1 else "single"
        ]
        if criterion not in ("auto", *known) and not (callable(criterion) and not problem.statistics):
            homes = [f"is for {_KINDS[kind]}" for kind, names in CRITERIA.items() if criterion in names]
            raise InputError(
                f"run.criterion {criterion!r} {next(iter(homes), 'is unknown')}. {suggest(criterion, ('auto', *known))}"
            )
        if criterion in CRITERIA["robust"] and len(problem.objectives) > 1:
            raise InputError(f"run.criterion {criterion!r} takes one objective.")
        if first_design not in DESIGNS:
            raise InputError(
                f"run.first_design {first_design!r} is unknown. {suggest(first_design, DESIGNS)}"
            )
        if criterion in NOISY_ONLY and not self.noisy:
            raise InputError(
                f"run.criterion {criterion!r} is a way to handle noise, so it needs noisy = true."
            )
        if replicates is not None and not self.noisy:
            raise InputError("run.replicates repeats calls, so it needs noisy = true.")
        modelled = [
            o.text
            for o in problem.objectives
            if o.expression.statistics or problem.columns_of(o.expression.names)
        ]
        for key, given, names in (
            ("certificate.tolerance", self.certificate.tolerance, (*problem.outputs, *modelled)),
            ("outputs", outputs or {}, problem.outputs),
        ):
            for name in (name for name in given if name not in names):
                raise InputError(f"{key}: the goal uses no output {name!r}. {suggest(name, names)}")

    @classmethod
    def from_file(cls, path: str | PathLike[str], **run: Any) -> Self:
        """Read a study file. Keywords such as `seed` and `budget` replace those under [run]."""
        path = Path(path)
        try:
            tables = tomllib.loads(text := path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"Cannot read the study file {path}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text, which TOML requires. Save it as UTF-8.") from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{path} is not valid TOML: {error}.") from None
        if "data" in tables and "model" not in tables and isinstance(tables.setdefault("run", {}), dict):
            tables["run"].setdefault("budget", _PROPOSAL_BUDGET)
        file = validate(StudyFile, tables)
        settings = dict(validate(RunTable, dict(file.run) | run, "run")) | dict(file.goal)
        settings |= {key: tables.get(key) for key in ("certificate", "correlation", "outputs", "cluster")}
        study = cls(
            tables.get("model"),
            file.variables,
            data=file.data and file.data.table,
            folder=path.parent,
            **settings,
        )
        study.text = text
        return study

    def caption(self, name: str) -> str:
        """A variable or output as a reader should see it: by its label, with its unit."""
        own = self.labels.get(name, Label())
        return (own.label or name) + f" [{own.unit}]" * bool(own.unit)

    def record(self) -> Any:
        """All that JSON can hold of it, which is enough to read its results again."""

        def plain(value: Any) -> Any:
            if isinstance(value, np.ndarray | np.generic):
                return value.tolist()
            return (
                described(value)
                if is_distribution(value)
                else list(value)
                if isinstance(value, range)
                else str(value)
            )

        kept = {
            key: value
            for key, value in self._given.items()
            if key not in ("model", "data", "scheduler", "cluster", "folder")
        }
        kept |= {"noisy": self.noisy, "device": "cpu", "surrogate": "auto", "criterion": "auto"}
        return json.loads(
            json.dumps(
                {"given": kept, "text": self.text, "claims": self.claims, "versions": versions()},
                default=plain,
            )
        )

    @classmethod
    def from_record(cls, record: Any) -> Self:
        study = cls(None, **record["given"])
        study.text, study.claims, study.versions = record["text"], record["claims"], record["versions"]
        return study

    def pinned(self, table: Table, surrogate: Any) -> Self:
        """The same study with its design variables fixed at the table's one row."""
        if len(table) != 1 or surrogate is not None:
            raise InputError(
                "A robust or noisy study certifies one design at a time, and needs no surrogate for it."
            )
        variables = dict(self._given["variables"])
        for variable in (v for v in self.problem.variables if v.chosen):
            name, kept = (
                variable.name,
                {
                    k: v
                    for k, v in variables[variable.name].items()
                    if k not in ("bounds", "values", "integer")
                },
            )
            code = (
                table.choices(name, [*map(str, variable.values)])
                if variable.categorical
                else table.numbers(name, complete=True)
            )
            if variable.nearest(code, nominal=True)[0] != code[0]:
                raise InputError(
                    f"{table.place(0)}: {name} = {table.texts(name)[0]} is not among its values in the study."
                )
            variables[name] = kept | {"values": [variable.value(code[0])]}
        given: dict[str, Any] = self._given | {"variables": variables, "data": None}
        study = type(self)(**given)
        study.claims = {
            o.text: float(table.numbers(o.text, True)[0])
            for o in self.problem.objectives
            if table.match(o.text)
        }
        return study


CRITERIA = {
    "single": ("ei", "lcb", "mse", "aei", "eqi", "kg", "akg", "reinterpolation", "static"),
    "several": ("ehi", "sms-ego", "pesmo", "epal", "mse", "static", "rtea"),
    "robust": ("song", "rlge"),
}
NOISY_ONLY = ("reinterpolation", "static", "rtea")
_KINDS = {"single": "one objective", "several": "several objectives", "robust": "robust studies"}
# With a table and no model, nothing is called, so the budget need not be stated.
_PROPOSAL_BUDGET = 400


@functools.cache
def versions() -> dict[str, str]:
    packages = ("sciml-opt", "torch", "gpytorch", "numpy", "scipy")
    return {name: metadata.version(name) for name in packages} | {"Python": platform.python_version()}


def _model_table(model: Any, noisy: bool) -> ModelTable:
    if model is None or isinstance(model, Mapping):
        given = dict(model or {})
    elif callable(model) or isinstance(model, str | list | tuple):
        given = {"command" if isinstance(model, list | tuple) else "python": model}
    else:
        raise InputError(
            f"model must be a function, 'file.py:function' or a command's list, not {type(model).__name__}."
        )
    return validate(ModelTable, {"noisy": noisy} | given, "model")


def _cluster(given: Any, scheduler: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping) or given.get("kind") not in ("slurm", "pbs") or scheduler is not None:
        raise InputError("cluster needs kind = 'slurm' or 'pbs', and replaces run.scheduler.")
    for key, example in {"walltime": "24:00:00", "memory": "8GB"}.items():
        if not isinstance(given.get(key), str):
            raise InputError(f'cluster.{key} is missing. Give it for one job, as in {key} = "{example}".')
    return dict(given)
