"""A rigorous model that is a Python function."""

import ast
import contextlib
import inspect
import sys
import textwrap
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import numpy as np

from sciml_opt.errors import InputError, suggest
from sciml_opt.evaluation import fingerprint
from sciml_opt.evaluation.journal import Call, Outcome
from sciml_opt.problem.problem import Problem
from sciml_opt.problem.variables import Value

# How a reason starts where the model ran to its end, but returned something other than named outputs.
WRONG_TYPE = "The model must return a dict"


@dataclass(frozen=True)
class PythonModel:
    function: Callable[..., Any]
    fingerprint: str
    # Where a model from a file runs, so that its relative paths and imports work from anywhere.
    folder: Path | None = None
    vectorized: bool = False

    @classmethod
    def load(
        cls, model: Callable[..., Any] | str, folder: Path, vectorized: bool = False, alone: bool = False
    ) -> Self:
        """`alone` says that the model has this process to itself."""
        if not isinstance(model, str):
            return cls(model, fingerprint.of_callable(model), None, vectorized)
        file, _, name = model.rpartition(":")
        if not (file and name.isidentifier()):
            raise InputError(f"model.python must look like 'model.py:simulate', not {model!r}.")
        path = (folder / file).resolve()
        if not path.is_file():
            nearby = suggest(path.name, (other.name for other in path.parent.glob("*.py")))
            raise InputError(f"model.python: there is no file {path}. {nearby}")
        module = _import(path, alone)
        if not callable(getattr(module, name, None)):
            functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
            raise InputError(
                f"model.python: {path.name} has no function {name!r}. {suggest(name, functions)}"
            )
        return cls(getattr(module, name), fingerprint.of_file(path, name), path.parent, vectorized)

    def check(self, problem: Problem) -> None:
        """Refuse a mismatch with the study that can be seen without calling the model."""
        try:
            signature = inspect.signature(self.function)
        except ValueError:  # a compiled function may not have one
            return
        names = [variable.name for variable in problem.variables]
        try:
            signature.bind(**dict.fromkeys(names))
        except TypeError as error:
            raise InputError(
                f"The model takes {signature}, but is called with the variables by name ({', '.join(names)}): {error}."
            ) from None
        if (keys := _returned_keys(self.function)) is not None:
            problem.require_outputs(keys)

    def run(self, calls: Sequence[Call], out: Path) -> list[Outcome]:
        if not self.vectorized:
            return [self(call.variables) for call in calls]
        columns = {name: np.array([call.variables[name] for call in calls]) for name in calls[0].variables}
        found, half = self._outcomes(columns, len(calls)), len(calls) // 2
        if half and found[0].reason and not found[0].reason.startswith(WRONG_TYPE):
            return self.run(calls[:half], out) + self.run(calls[half:], out)  # to find the rows that raise
        return found

    def __call__(self, variables: Mapping[str, Value]) -> Outcome:
        return self._outcomes(variables, 1)[0]

    def _outcomes(self, arguments: Mapping[str, Any], count: int) -> list[Outcome]:
        start, reason, rows = time.perf_counter(), None, [dict[str, float]() for _ in range(count)]
        try:
            with _inside(self.folder):
                returned = self.function(**arguments)
        except (Exception, SystemExit) as error:
            reason = _describe(error)
        seconds = (time.perf_counter() - start) / count
        if reason is None and not hasattr(returned, "items"):
            reason = f"{WRONG_TYPE} such as {{'mass': 1.2}}, but returned {returned!r:.200}."
        for name, value in returned.items() if reason is None else ():
            values = list(value) if self.vectorized and np.ndim(value) else [value]
            for row, own in zip(rows, values if len(values) == count else [np.nan] * count, strict=True):
                row[str(name)] = _number(own)
        return [Outcome(row, reason, seconds) for row in rows]


def _number(value: Any) -> float:
    """NaN for anything that is not one real number."""
    with contextlib.suppress(TypeError, ValueError, OverflowError, RuntimeError):
        if np.ma.is_masked(value):
            return np.nan
        return float(value.item() if hasattr(value, "item") else value)
    return np.nan


def _describe(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = "" if frame.filename == __file__ else f" ({Path(frame.filename).name}, line {frame.lineno})"
    return f"{type(error).__name__}: {error!s:.500}{place}"


@contextlib.contextmanager
def _inside(folder: Path | None) -> Iterator[None]:
    if folder is None:
        yield
        return
    sys.path.insert(0, str(folder))
    # Bytecode is dated to the second, so it could outlive a quick edit of a helper module.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with contextlib.chdir(folder):
            yield
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = before


# Modules that earlier models imported from their own folders. The next model may have others by those names.
_helpers: set[str] = set()


def _import(path: Path, alone: bool) -> ModuleType:
    """Run the file as it is now. A cached module or bytecode could be older than its fingerprint."""
    while _helpers:
        sys.modules.pop(_helpers.pop(), None)
    # Under its own name, the processes that it starts with multiprocessing can import it too.
    prefix = "" if alone and path.stem not in sys.modules else "sciml_opt_model_"
    module, before = ModuleType(prefix + path.stem), set(sys.modules)
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        with _inside(path.parent):
            exec(compile(path.read_bytes(), path, "exec"), vars(module))  # noqa: S102 - this is the import
    except (Exception, SystemExit) as error:
        raise InputError(f"model.python: importing {path.name} failed with {_describe(error)}") from error
    for name in set(sys.modules) - before:
        file = str(getattr(sys.modules[name], "__file__", ""))
        if file.endswith(".py") and fingerprint.is_own(file) and Path(file).is_relative_to(path.parent):
            _helpers.add(name)
    return module


def _returned_keys(function: Callable[..., Any]) -> list[str] | None:
    """The outputs' names, if every `return` in a plain function spells them out in a dict."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, TypeError, SyntaxError):
        return None
    if (
        not isinstance(definition, ast.FunctionDef)
        or definition.decorator_list
        or hasattr(function, "__wrapped__")
    ):
        return None
    keys: list[str] = []
    for node in ast.walk(definition):
        if isinstance(node, ast.Return):
            if not isinstance(node.value, ast.Dict) or not all(
                isinstance(k, ast.Constant) for k in node.value.keys
            ):
                return None
            keys += [str(key.value) for key in node.value.keys if isinstance(key, ast.Constant)]
    return list(dict.fromkeys(keys)) if keys and definition.name == function.__name__ else None
