"""Goal expressions: parsed with `ast` against a whitelist, and evaluated on arrays without `eval`."""

import ast
import functools
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.errors import InputError, suggest

MAX_LENGTH, MAX_DEPTH = 5_000, 200
Values = Mapping[str, Array]

_BINARY = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}
_UNARY = {ast.USub: np.negative, ast.UAdd: np.positive}
_FUNCTIONS: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "log10", "log2", "floor", "ceil")},
    **{
        name: getattr(np, name)
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "radians", "degrees")
    },
    **{"asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "atan2": np.arctan2},
    **{"hypot": np.hypot, "min": np.minimum, "max": np.maximum},
}
_VARIADIC = ("min", "max", "hypot")
_STATISTICS = ("mean", "std", "worst")
_RELATIONS = {ast.LtE: "<=", ast.Lt: "<", ast.GtE: ">=", ast.Gt: ">", ast.Eq: "=="}


@dataclass(frozen=True)
class Expression:
    """Arithmetic over named arrays. `bare` is the name, if the expression is nothing more than one name."""

    names: tuple[str, ...]
    bare: str | None
    _compute: Callable[[Values], Any] = field(repr=False, compare=False)
    # A statistic stands in the arithmetic as one of `names`. The names inside it are its own.
    statistics: tuple["Statistic", ...] = ()

    def __call__(self, values: Values) -> Array:
        with np.errstate(all="ignore"):
            return self._compute(values)


@dataclass(frozen=True)
class Statistic:
    """`kind` is mean, std or worst, and `text` is its argument."""

    kind: str
    text: str
    inner: Expression

    @property
    def name(self) -> str:
        return f"{self.kind}({self.text})"

    @property
    def over(self) -> str:
        """What it ranges over: the "scatter", the "box" of tolerances and intervals, or "both"."""
        return "scatter" if self.kind != "worst" else "both" if self.inner.statistics else "box"

    @property
    def columns(self) -> tuple[str, ...]:
        """A worst case has two ends, and which is unfavourable depends on where it stands."""
        return (f"lowest({self.text})", f"highest({self.text})") if self.kind == "worst" else (self.name,)

    @property
    def leaves(self) -> tuple[Expression, ...]:
        """The expressions inside it that use outputs and variables directly."""
        return (self.inner, *(part.inner for part in self.inner.statistics))


@dataclass(frozen=True)
class Comparison:
    """`small` <= `large`, or < if strict, or == if equality."""

    small: Expression
    large: Expression
    strict: bool
    equality: bool


def parse_expression(text: str, variables: frozenset[str]) -> Expression:
    tree = _parse(text)
    if isinstance(tree, ast.Compare):
        raise InputError(f"{text!r} is a comparison, which belongs in subject_to.")
    return _Compiler(text, variables).expression(tree)


def parse_comparisons(text: str, variables: frozenset[str]) -> list[Comparison]:
    """One comparison, or several for a chain such as `1 <= a <= 2`."""
    tree = _parse(text)
    if not isinstance(tree, ast.Compare) or any(type(op) not in _RELATIONS for op in tree.ops):
        raise InputError(f"{text!r} must be a comparison with <=, >= or ==, such as 'stress <= 250'.")
    sides = [_Compiler(text, variables).expression(side) for side in (tree.left, *tree.comparators)]
    comparisons = []
    for left, op, right in zip(sides, tree.ops, sides[1:], strict=False):
        relation = _RELATIONS[type(op)]
        small, large = (right, left) if ">" in relation else (left, right)
        comparisons.append(Comparison(small, large, relation in ("<", ">"), relation == "=="))
    return comparisons


def _parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise InputError(f"An expression has {len(text):,} characters, past the limit of {MAX_LENGTH:,}.")
    if "#" in re.sub(r"'[^']*'|\"[^\"]*\"", "", text):
        raise InputError(f"{text!r} cannot be read: # is no part of an expression.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(" ".join(text.split()).replace("≤", "<=").replace("≥", ">="), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        lone = "=" in text.replace("<=", "").replace(">=", "").replace("==", "")
        product = bool(re.search(r"\d[a-zA-Z(]|[\w)]\s+[\w(]", text))
        hint = (
            " Comparisons are written <=, >= and ==."
            if lone
            else " Write products with *, as in 2*x." * product
        )
        raise InputError(
            f"{text!r} cannot be read: {getattr(error, 'msg', 'it is nested too deeply')}.{hint}"
        ) from None


class _Compiler:
    def __init__(self, text: str, variables: frozenset[str], within: str = "") -> None:
        self.text, self.variables, self.within = text, variables, within
        self.statistics: dict[str, Statistic] = {}
        self.names: dict[str, None] = {}

    def expression(self, tree: ast.expr, depth: int = 0) -> Expression:
        compute = self._node(tree, depth)
        if not self.names and not np.isfinite(Expression((), None, compute)({})):
            raise self._refuse(f"{ast.unparse(tree)!r} is not a finite number.")
        bare = tree.id if isinstance(tree, ast.Name) and self.names else None
        return Expression(tuple(self.names), bare, compute, tuple(self.statistics.values()))

    def _refuse(self, reason: str) -> InputError:
        return InputError(f"{self.text!r}: {reason}")

    def _node(self, node: ast.expr, depth: int) -> Callable[[Values], Any]:
        if depth > MAX_DEPTH:
            raise self._refuse(f"it is nested more than {MAX_DEPTH} deep.")

        def apply(function: np.ufunc, *operands: ast.expr) -> Callable[[Values], Any]:
            parts = [self._node(operand, depth + 1) for operand in operands]
            if len(parts) == 1:
                return lambda values: function(parts[0](values))
            return lambda values: functools.reduce(function, [part(values) for part in parts])

        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < 1e308:
                return lambda _: float(number)
            case ast.Name(id="pi") if "pi" not in self.variables:
                return lambda _: np.pi
            case ast.Name(id=name):
                self.names[name] = None
                return lambda values: values[name]
            case ast.BinOp(op=ast.BitXor()):
                raise self._refuse("write a power with **, not ^.")
            case ast.BinOp(left, op, right) if type(op) in _BINARY:
                return apply(_BINARY[type(op)], left, right)
            case ast.UnaryOp(sign, operand) if type(sign) in _UNARY:
                return apply(_UNARY[type(sign)], operand)
            case ast.Call(func=ast.Name(id=kind), args=[argument], keywords=[]) if kind in _STATISTICS:
                key = self._statistic(kind, argument, depth)
                return lambda values: values[key]
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return apply(self._function(name, len(arguments)), *arguments)
        raise self._refuse(
            f"{ast.unparse(node)!r} is not allowed. Use numbers, names, + - * / ** and functions."
        )

    def _statistic(self, kind: str, argument: ast.expr, depth: int) -> str:
        if self.within and (self.within != "worst" or kind == "worst"):
            raise self._refuse(
                f"{kind}() cannot stand inside {self.within}(). Only worst() can hold mean() and std()."
            )
        inner = _Compiler(self.text, self.variables, kind).expression(argument, depth + 1)
        if not inner.names:
            raise self._refuse(f"{kind}() needs an output or a variable inside it.")
        statistic = Statistic(kind, ast.unparse(argument), inner)
        self.names[statistic.name], self.statistics[statistic.name] = None, statistic
        return statistic.name

    def _function(self, name: str, arguments: int) -> np.ufunc:
        if name in _STATISTICS:
            raise self._refuse(f"{name}() takes one argument.")
        if name not in _FUNCTIONS:
            raise self._refuse(f"there is no function {name!r}. {suggest(name, _FUNCTIONS)}")
        wanted = _FUNCTIONS[name].nin
        if arguments < wanted or (arguments > wanted and name not in _VARIADIC):
            raise self._refuse(f"{name}() takes {'at least ' * (name in _VARIADIC)}{wanted} argument(s).")
        return _FUNCTIONS[name]
