"""A rigorous model that is a program: it runs with no shell, in a fresh folder that keeps its logs."""

import hashlib
import itertools
import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sciml_opt.errors import InputError, RunError
from sciml_opt.evaluation import solver_output, templates
from sciml_opt.evaluation.journal import Call, Outcome
from sciml_opt.problem.problem import Problem
from sciml_opt.problem.schema import ModelTable, OutputTable
from sciml_opt.problem.variables import Value

INPUTS, STDOUT, STDERR = "inputs.json", "stdout.txt", "stderr.txt"


@dataclass(frozen=True)
class CommandModel:
    command: tuple[str, ...]
    # By their names in the call's folder: each template's content, and each file to copy.
    decks: Mapping[str, bytes]
    files: Mapping[str, Path]
    outputs: Mapping[str, OutputTable]
    fingerprint: str

    @classmethod
    def load(cls, table: ModelTable, folder: Path, problem: Problem) -> Self:
        assert table.command
        named = (
            table.templates
            if isinstance(table.templates, dict)
            else {Path(name).name: name for name in table.templates}
        )
        sources, files = (
            {name: folder / path for name, path in named.items()},
            {Path(f).name: folder / f for f in table.files},
        )
        for key, paths in (("templates", sources), ("files", files)):
            for name, path in paths.items():
                if (
                    not (path.is_file() or (key == "files" and path.is_dir()))
                    or Path(name).name != name
                    or name in ("", "..")
                ):
                    raise InputError(
                        f"model.{key}: {path} must exist, and its name in the call's folder must be a plain one."
                    )
        decks = {name: path.read_bytes() for name, path in sources.items()}
        templates.check([os.fsencode(part) for part in table.command], decks, problem)
        if table.outputs:
            problem.require_outputs(table.outputs)

        local = {
            INPUTS,
            solver_output.JSON,
            *decks,
            *files,
            *(output.file for output in table.outputs.values()),
        }
        # Unlike Path.is_file, this takes an argument that is too long for a path.
        beside = {p: folder / p for p in table.command if os.path.isfile(folder / p)}  # noqa: PTH113
        beside = {p: path for p, path in beside.items() if os.path.normpath(p) not in local}
        program = table.command[0]
        found = program if os.path.normpath(program) in local else shutil.which(beside.get(program, program))
        if found is None:
            why = "is not executable" if program in beside else f"is neither in {folder} nor on the PATH"
            raise InputError(
                f"model.command: the program {program!r} {why}. Give the program and each argument as its own item."
            )

        digest = hashlib.sha256(repr((table.command, table.outputs, decks)).encode())
        own = [*files.values(), *(path for part, path in beside.items() if path.is_relative_to(folder))]
        for path in (
            file
            for top in own
            for file in (sorted(top.rglob("*")) if top.is_dir() else [top])
            if file.is_file()
        ):
            with path.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
        command = (str(found), *(str(beside.get(part, part)) for part in table.command[1:]))
        return cls(command, decks, files, table.outputs, digest.hexdigest()[:16])

    def run(self, calls: Sequence[Call], out: Path) -> list[Outcome]:
        try:
            return [self._call(call.variables, _fresh(out / "calls", call.id)) for call in calls]
        except OSError as error:
            raise RunError(
                f"Cannot write to {out / 'calls'}: {error.strerror}. Every finished call is saved."
            ) from None

    def _call(self, variables: Mapping[str, Value], folder: Path) -> Outcome:
        (folder / INPUTS).write_text(json.dumps(variables, indent=1))
        for name, deck in self.decks.items():
            (folder / name).write_bytes(templates.fill(deck, variables))
        for name, path in self.files.items():
            (shutil.copytree if path.is_dir() else shutil.copy)(path, folder / name)
        command, start = (
            [templates.fill(os.fsencode(part), variables) for part in self.command],
            time.perf_counter(),
        )
        with (folder / STDOUT).open("wb") as stdout, (folder / STDERR).open("wb") as stderr:
            try:
                status = subprocess.call(
                    command, cwd=folder, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
                )
            except (OSError, ValueError) as error:
                return Outcome({}, f"The solver could not be started: {error}")
        seconds = time.perf_counter() - start
        outputs, reason = (
            ({}, f"The solver {ending(status)}") if status else solver_output.read(folder, self.outputs)
        )
        if reason is None:
            return Outcome(outputs, None, seconds)
        if shutil.disk_usage(folder).free < 100_000:  # the disk has failed, not this design
            raise OSError(28, "No space left on device")
        said = _tail(folder / STDERR) or _tail(folder / STDOUT)
        return Outcome(
            outputs, f"{reason}{f': {said}' if said else '.'}\nIts logs are in calls/{folder.name}.", seconds
        )


def ending(status: int) -> str:
    import signal

    return (
        f"ended with exit status {status}"
        if status >= 0
        else f"was ended by a signal ({signal.strsignal(-status)})"
    )


def _fresh(parent: Path, number: int) -> Path:
    """An attempt that was cut off keeps its folder."""
    names = (f"{number:05}" + f"-{attempt}" * (attempt > 1) for attempt in itertools.count(1))
    folder = next(parent / name for name in names if not (parent / name).exists())
    folder.mkdir(parents=True)
    return folder


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 600, 0))
        lines = [line.strip() for line in file.read().decode(errors="replace").splitlines() if line.strip()]
    return re.sub(r"[\x00-\x1f\x7f]", " ", " | ".join(lines[-4:]))
