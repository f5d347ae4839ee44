"""Fingerprints that change when a model's code or constants do, but not its comments or layout."""

import ast
import dis
import functools
import hashlib
import inspect
import itertools
import os
import site
import sys
import sysconfig
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType

import numpy as np

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_LIBRARIES = tuple(
    spelled(folder) + os.sep
    for folder in (*_INSTALLED, str(Path(__file__).parents[1]))
    for spelled in (os.path.realpath, os.path.abspath)
)
# Objects from these libraries are data, such as an interpolant. Those from others, such as a logger, are not.
_NUMERIC = ("types", "argparse", "collections", "numpy", "scipy", "torch", "sklearn", "sciml_opt")
_MUTATORS = ("append", "add", "extend", "update", "insert", "pop", "setdefault", "clear", "remove")


def _digest(parts: list[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def _code_only(tree: ast.Module) -> str:
    for node in ast.walk(tree):
        documented = isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node)
        if documented:
            node.body = node.body[1:]  # type: ignore[attr-defined]
    # Unlike ast.dump and ast.unparse, this does not change with the version of Python.
    return " ".join(
        type(node).__name__
        + "".join(f" {v!r}" for _, v in ast.iter_fields(node) if isinstance(v, str | float | int))
        for node in ast.walk(tree)
    )


def of_file(path: Path, function: str) -> str:
    """Covers the file and every module of the user's own that it imports, directly or not."""
    roots = dict.fromkeys((path.parent / entry).resolve() for entry in ("", *sys.path))
    return _digest([function, *_sources(path, [root for root in roots if is_own(str(root))], set())])


def _sources(path: Path, roots: list[Path], seen: set[Path]) -> Iterator[str]:
    if path in seen or not path.is_file() or (seen and not is_own(str(path))):
        return
    seen.add(path)
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError:
        return  # it cannot be imported either
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
            starts = [path.parents[min(level, len(path.parents)) - 1]] if level else roots
            for alias, folder in itertools.product(node.names, starts):
                for part in filter(None, f"{package}.{alias.name}".split(".")):
                    yield from _sources(folder / f"{part}.py", roots, seen)
                    folder /= part
                    yield from _sources(folder / "__init__.py", roots, seen)
    yield _code_only(tree)


def of_callable(model: object) -> str:
    """Covers the function, the user's own functions that it reaches, and the constants that they read.

    Whatever they write to, such as a counter or a log, is state rather than model, and is left out.
    """
    first = _Walk(set())
    first.visit(model)
    second = _Walk(first.written)
    second.visit(model)
    return _digest(second.parts)


class _Walk:
    def __init__(self, written: set[str]) -> None:
        self.written = written
        self.parts: list[str] = []
        self.seen: dict[int, object] = {}

    def visit(self, value: object) -> None:
        if value is None or isinstance(value, str | bytes | int | float | complex | np.number | Path):
            self.parts.append(repr(value))
            return
        if id(value) in self.seen:
            return
        self.seen[id(value)] = value
        if isinstance(value, tuple | list):
            for item in value:
                self.visit(item)
        elif isinstance(value, dict):
            self.visit(tuple(value.items()))
        elif isinstance(value, set | frozenset):
            self.visit(sorted(item for item in value if isinstance(item, str)))
            self.visit(sorted(item for item in value if isinstance(item, int | float)))
        elif hasattr(type(value), "__array__"):
            array = np.asarray(value.detach().cpu().double() if hasattr(value, "detach") else value)
            self.visit(
                array.tolist() if array.dtype == object else hashlib.sha256(array.tobytes()).hexdigest()
            )
        elif isinstance(value, functools.partial):
            self.visit((value.func, value.args, tuple(value.keywords.items())))
        elif isinstance(value, MethodType):
            self.visit((value.__func__, value.__self__))
        elif isinstance(value, FunctionType):
            self._function(value)
        elif isinstance(value, ModuleType):
            if is_own(file := getattr(value, "__file__", None)) and value.__name__ != "__main__":
                self.parts.append(of_file(Path(str(file)), ""))
        elif hasattr(value, "__wrapped__"):
            self.visit(value.__wrapped__)
        else:
            self._object(value)

    def _object(self, value: object) -> None:
        kind = value if isinstance(value, type) else type(value)
        self.parts.append(kind.__qualname__)
        own = [
            base
            for base in kind.__mro__
            if base.__module__ not in sys.builtin_module_names
            and is_own(getattr(sys.modules.get(base.__module__), "__file__", ""))  # none at a prompt
        ]
        for base in own:
            members = {k: getattr(v, "__func__", getattr(v, "fget", v)) for k, v in vars(base).items()}
            self._named(
                {k: v for k, v in members.items() if k == "__call__" or not k.startswith(("__", "_abc"))}
            )
        if value is not kind and (own or kind.__module__.partition(".")[0] in _NUMERIC):
            slots = [
                k for base in kind.__mro__ for k, v in vars(base).items() if inspect.ismemberdescriptor(v)
            ]
            held = {k: getattr(value, k, None) for k in slots} | getattr(value, "__dict__", {})
            self._named({k: v for k, v in held.items() if not k.startswith("__")})

    def _named(self, values: dict[str, object]) -> None:
        for name in sorted(values.keys() - self.written):
            self.visit(values[name])

    def _function(self, function: FunctionType) -> None:
        code = function.__code__
        if not is_own(code.co_filename):
            self.parts.append(function.__qualname__)
            self.visit(getattr(function, "__wrapped__", None))
            return
        steps = list(_instructions(code))
        self.written |= {s.argval for s in steps if s.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")}
        self.written |= {a.argval for a, b in itertools.pairwise(steps) if b.argval in _MUTATORS}
        try:
            if code.co_name == "<lambda>":  # its source is the whole line that it stands in
                raise SyntaxError
            tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
            self.parts.append(_code_only(tree))
            self.written |= _stored_in(tree)
        except (OSError, SyntaxError):  # a lambda, or a function typed at a prompt
            self.parts += [
                f"{s.opname} {s.argval if isinstance(s.argval, str | float | int) else ''}" for s in steps
            ]
        reads = {s.argval for s in steps if s.opname == "LOAD_GLOBAL"}
        reached = {name: function.__globals__[name] for name in reads & function.__globals__.keys()}
        reached |= inspect.getclosurevars(function).nonlocals
        self._named(reached)
        attributes = {s.argval for s in steps if s.opname in ("LOAD_ATTR", "LOAD_METHOD")}
        for name in sorted(reached):
            if isinstance(module := reached[name], ModuleType) and is_own(getattr(module, "__file__", None)):
                self._named({key: value for key, value in vars(module).items() if key in attributes})
        self.visit((function.__defaults__, tuple((function.__kwdefaults__ or {}).items())))


def _stored_in(tree: ast.AST) -> set[str]:
    """The names of containers that have an item assigned."""
    stores = (
        n.value for n in ast.walk(tree) if isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Store)
    )
    return {
        getattr(node, "id", None) or getattr(node, "attr", "") for store in stores for node in ast.walk(store)
    }


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def is_own(file: str | None) -> bool:
    """Paths are resolved, since Python may have been started as ../.venv/bin/python, or through a link."""
    if file is None or file.startswith("<frozen"):
        return False
    spellings = (os.path.realpath(file), os.path.abspath(file)) if file else ()  # noqa: PTH100
    return not any((path + os.sep).startswith(_LIBRARIES) for path in spellings)
