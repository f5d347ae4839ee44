"""The tables of a study file, and error messages that name the key."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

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


class ModelTable(Table):
    python: str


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


class CertificateTable(Table):
    coverage: Annotated[float, Field(gt=0, lt=1)] = 0.95
    confidence: Annotated[float, Field(gt=0, lt=1)] = 0.99
    tolerance: dict[str, Positive] = {}
    calls: Whole | None = None


class StudyFile(Table):
    model: ModelTable
    variables: dict[str, Any]
    correlation: dict[str, Any] = {}
    goal: GoalTable
    run: RunTable
    certificate: CertificateTable = CertificateTable()


TABLES: dict[str, type[Table]] = {
    "model": ModelTable,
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
