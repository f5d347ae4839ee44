"""A rigorous model that is a program: it runs with no shell, in a fresh folder that keeps its logs."""

import contextlib
import errno
import hashlib
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sciml_opt.errors import InputError, RunError
from sciml_opt.evaluation import fingerprint, solver_output, templates
from sciml_opt.evaluation.journal import Call, Outcome
from sciml_opt.problem.problem import Problem
from sciml_opt.problem.schema import ModelTable, OutputTable
from sciml_opt.problem.variables import Value

INPUTS, STDOUT, STDERR = "inputs.json", "stdout.txt", "stderr.txt"
# These run where they lie, so that they find the code beside them.
_SCRIPTS = {
    ".py",
    ".sh",
    ".bat",
    ".ps1",
    ".m",
    ".r",
    ".jl",
    ".js",
    ".pl",
    ".rb",
    ".lua",
    ".tcl",
    ".jar",
    ".exe",
}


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
        files = {Path(path).name: folder / path for path in table.files}
        sources = (
            {name: folder / path for name, path in table.templates.items()}
            if isinstance(table.templates, dict)
            else {_placed(folder / path, files): folder / path for path in table.templates}
        )
        for key, paths in (("templates", sources), ("files", files)):
            if len(paths) < len(set(getattr(table, key))):
                raise InputError(f"model.{key}: two of them would have the same name in the call's folder.")
            for name, path in paths.items():
                if not (path.is_file() or (key == "files" and path.is_dir())):
                    raise InputError(f"model.{key}: there is no file {path}.")
                if not _within(name):
                    raise InputError(f"model.{key}: the name {name!r} would lie outside the call's folder.")
        decks = {name: path.read_bytes() for name, path in sources.items()}
        templates.check([os.fsencode(part) for part in table.command], decks, problem)
        if table.outputs:
            problem.require_outputs(table.outputs)

        written = {INPUTS, solver_output.JSON, *(output.file for output in table.outputs.values())}
        renamed = {os.path.normpath(path): name for name, path in sources.items()}
        command, beside = list[str](), list[Path]()
        for part in table.command:
            deck = renamed.get(os.path.normpath(path := folder / part))
            if deck or os.path.normpath(part) in {*written, *decks}:
                command.append(os.path.join(os.curdir * (not command), deck or part))  # noqa: PTH118
            elif _within(part) and Path(part).parts[0] in files:
                command.append(part)
            # Unlike Path.is_file, this takes an argument that is too long for a path.
            elif not os.path.isfile(path):  # noqa: PTH113
                if command and _within(value := part.partition("=")[2]) and os.path.isfile(folder / value):  # noqa: PTH113
                    files.setdefault(os.path.normpath(value), folder / value)
                command.append(part if command else _program(part, part, folder))
            elif command and _within(part) and not _is_script(path):
                files[os.path.normpath(part)] = path  # a copy, as the solver may write to it
                command.append(part)
            else:
                beside.append(path)
                command.append(str(path) if command else _program(part, path, folder))

        digest = hashlib.sha256(repr((table.command, table.outputs, decks)).encode())
        own = [*files.values(), *(path for path in beside if path.is_relative_to(folder))]
        for path in (
            file
            for top in own
            for file in (sorted(top.rglob("*")) if top.is_dir() else [top])
            if file.is_file()
        ):
            with path.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
        for script in (path for path in beside if path.suffix == ".py"):
            digest.update(fingerprint.of_file(script, "").encode())
        return cls(tuple(command), decks, files, table.outputs, digest.hexdigest()[:16])

    def run(self, calls: Sequence[Call], out: Path) -> list[Outcome]:
        try:
            return [self._call(call.variables, _fresh(out / "calls", call.id)) for call in calls]
        except OSError as error:
            raise RunError(
                f"Cannot write to {out / 'calls'}: {error.strerror}. Every finished call is saved."
            ) from None

    def _call(self, variables: Mapping[str, Value], folder: Path) -> Outcome:
        for name in (*self.files, *self.decks):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name, path in self.files.items():
            if path.is_dir():
                shutil.copytree(path, folder / name, dirs_exist_ok=True)
            else:
                shutil.copy(path, folder / name)
        # A result that came with the copies would pass for this call's.
        for name in filter(
            _within, (solver_output.JSON, *(output.file for output in self.outputs.values()), *self.decks)
        ):
            (folder / name).unlink(missing_ok=True)
        (folder / INPUTS).write_text(json.dumps(variables, indent=1))
        for name, deck in self.decks.items():
            (folder / name).write_bytes(templates.fill(deck, variables))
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
        pause_if_terminated(status)
        outputs, reason = (
            ({}, f"The solver {ending(status)}") if status else solver_output.read(folder, self.outputs)
        )
        if reason is None:
            return Outcome(outputs, None, seconds)
        said = _tail(folder / STDERR) or _tail(folder / STDOUT)
        full = next((code for code in (errno.ENOSPC, errno.EDQUOT) if os.strerror(code) in said), None)
        if full or shutil.disk_usage(folder).free < 100_000:  # the disk has failed, not this design
            raise OSError(full, os.strerror(full or errno.ENOSPC))
        return Outcome(
            outputs, f"{reason}{f': {said}' if said else '.'}\nIts logs are in calls/{folder.name}.", seconds
        )


def _within(name: str) -> bool:
    """Whether this names something inside the folder that it is read from."""
    path = Path(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts


def _is_script(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() in _SCRIPTS or file.read(4).startswith((b"#!", b"\x7fELF"))


def _placed(template: Path, files: Mapping[str, Path]) -> str:
    """A template inside a copied folder is filled where it lies. Any other goes to the top of the call's folder."""
    inside = (
        str(name / template.relative_to(top)) for name, top in files.items() if template.is_relative_to(top)
    )
    return next(inside, template.name)


def _program(given: str, path: str | Path, folder: Path) -> str:
    if (found := shutil.which(path)) is None:
        why = "is not executable" if isinstance(path, Path) else f"is neither in {folder} nor on the PATH"
        raise InputError(
            f"model.command: the program {given!r} {why}. Give the program and each argument as its own item."
        )
    with contextlib.suppress(OSError), Path(found).open("rb") as file:
        if (first := file.readline(300)).startswith(b"#!") and first.endswith(b"\r\n"):
            raise InputError(f"model.command: {given} has Windows line endings. Save it with Unix ones.")
    return str(found)


def pause_if_terminated(status: int) -> None:
    """A queue ends every process of a job, in any order. If this run is next, the call is not to blame."""
    if status in (-signal.SIGTERM, 128 + signal.SIGTERM):
        time.sleep(2)


def ending(status: int) -> str:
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
