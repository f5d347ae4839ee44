"""The tables of a study file, and error messages that name the key."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from sciml_opt.errors import InputError, suggest

MAX_BUDGET = 10_000


def _plain(value: Any) -> Any:
    """NumPy values, tuples and ranges as the numbers and lists that TOML would give."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [_plain(item) for item in value] if isinstance(value, list | tuple | range) else value


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


Whole = Annotated[int, BeforeValidator(_whole), Field(ge=0)]
Expressions = Annotated[
    list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]
Positive = Annotated[float, Field(gt=0)]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        for key in given:
            if key not in cls.model_fields:
                homes = [name for name, table in TABLES.items() if key in table.model_fields]
                advice = f"It belongs under [{homes[0]}]." if homes else suggest(key, cls.model_fields)
                raise ValueError(f"unknown key {key!r}. {advice}")
        return {key: _plain(value) for key, value in given.items()}


class Label(Table):
    label: str = ""
    unit: str = ""


class OutputTable(Table):
    pattern: str
    file: str = "stdout.txt"

    @model_validator(mode="after")
    def _usable(self) -> Self:
        try:
            re.compile(self.pattern.encode())
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"pattern is no regular expression: {error}.") from None
        if Path(self.file).is_absolute() or ".." in Path(self.file).parts:
            raise ValueError("file must lie in the call's own folder, or every call would read the same one.")
        return self


class ModelTable(Table):
    python: Any = None
    vectorized: bool = False
    isolate: bool = False
    command: Annotated[list[str], Field(min_length=1)] | None = None
    templates: list[str] | dict[str, str] = []
    files: list[str] = []
    outputs: dict[
        str, Annotated[OutputTable, BeforeValidator(lambda v: {"pattern": v} if isinstance(v, str) else v)]
    ] = {}
    timeout: Annotated[float, Field(gt=0, le=1e7)] | None = None
    noisy: bool = False

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.python is not None and (
            self.command or not (callable(self.python) or isinstance(self.python, str))
        ):
            raise ValueError("give either python = 'file.py:function' or a command.")
        for kind, keys in {
            "python": ("vectorized", "isolate"),
            "command": ("templates", "files", "outputs"),
        }.items():
            for key in (key for key in keys if getattr(self, key) and not getattr(self, kind)):
                raise ValueError(f"{key} needs {kind}.")
        return self


class DataTable(Table):
    table: str


class GoalTable(Table):
    minimize: Expressions = []
    maximize: Expressions = []
    subject_to: Expressions = []


class RunTable(Table):
    budget: Annotated[Whole, Field(ge=1, le=MAX_BUDGET)]
    surrogate: Any = "auto"
    seed: Whole = 0
    device: str = "auto"
    criterion: Any = "auto"
    replicates: Annotated[Whole, Field(ge=1, le=1_000)] | None = None
    first_design: str = "latin"
    workers: Annotated[Whole, Field(ge=1, le=2_000)] | None = None
    scheduler: Any = None


class CertificateTable(Table):
    coverage: Annotated[float, Field(gt=0, lt=1)] = 0.95
    confidence: Annotated[float, Field(gt=0, lt=1)] = 0.99
    tolerance: dict[str, Positive] = {}
    calls: Whole | None = None


class StudyFile(Table):
    model: ModelTable | None = None
    data: DataTable | None = None
    cluster: dict[str, Any] | None = None
    outputs: dict[str, Label] = {}
    variables: dict[str, Any]
    correlation: dict[str, Any] = {}
    goal: GoalTable
    run: RunTable
    certificate: CertificateTable = CertificateTable()


TABLES: dict[str, type[Table]] = {
    "model": ModelTable,
    "data": DataTable,
    "goal": GoalTable,
    "run": RunTable,
    "certificate": CertificateTable,
}
_T = TypeVar("_T", bound=Table)


def validate(table: type[_T], given: Any, *path: str) -> _T:
    try:
        return table.model_validate(given)
    except ValidationError as error:
        raise InputError("\n".join(_explain(issue, path) for issue in error.errors())) from None


def _explain(issue: Any, path: tuple[str, ...]) -> str:
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in (*path, *issue["loc"]))[1:]
    if issue["type"] == "missing":
        return f"{key} is missing."
    if issue["type"] == "value_error":
        return f"{key or 'Study file'}: {issue['ctx']['error']}"
    wanted = (
        "should be a table"
        if issue["type"] in ("model_type", "dict_type")
        else issue["msg"].removeprefix("Input ")
    )
    return f"{key}: {wanted}, not {issue['input']!r}."


def check_range(pair: list[float], key: str, wide: bool = False) -> tuple[float, float]:
    """`wide` refuses a range with no width."""
    if len(pair) != 2 or not 0 <= pair[1] - pair[0] < np.inf or (wide and pair[0] == pair[1]):
        raise InputError(
            f"{key} must be two {'different ' * wide}finite numbers, the lower one first, not {pair}."
        )
    return float(pair[0]), float(pair[1])
