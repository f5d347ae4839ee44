"""The study file's JSON Schema, made from the tables that check it."""

import json
from typing import Any

from pydantic.json_schema import models_json_schema

from sciml_opt.problem.distributions import FAMILIES, DistributionTable
from sciml_opt.problem.schema import StudyFile
from sciml_opt.problem.study import CRITERIA
from sciml_opt.problem.variables import VariableTable
from sciml_opt.sampling.designs import DESIGNS
from sciml_opt.surrogates.fitting import RECIPES


def _reference(name: str) -> dict[str, str]:
    return {"$ref": f"#/$defs/{name}"}


def study_schema() -> str:
    """pydantic's own schema, with what the validators add to the types."""
    models: Any = [(table, "validation") for table in (StudyFile, VariableTable, DistributionTable)]
    tables = models_json_schema(models)[1]["$defs"]
    text, criteria = {"type": "string"}, dict.fromkeys(name for names in CRITERIA.values() for name in names)
    changes = {
        "StudyFile": {"variables": {"type": "object", "additionalProperties": _reference("VariableTable")}},
        "VariableTable": {"scatter": _reference("DistributionTable"), "dist": {"enum": list(FAMILIES)}},
        "DistributionTable": {"dist": {"enum": list(FAMILIES)}},
        "GoalTable": {
            key: {"type": ["string", "array"], "items": text} for key in tables["GoalTable"]["properties"]
        },
        "ModelTable": {
            "python": text,
            "outputs": {
                "type": "object",
                "additionalProperties": {"anyOf": [text, _reference("OutputTable")]},
            },
        },
        "RunTable": {
            "surrogate": {"enum": list(RECIPES)},
            "criterion": {"enum": ["auto", *criteria]},
            "first_design": {"enum": list(DESIGNS)},
            "scheduler": text,
        },
    }
    for name, table in tables.items():
        table["properties"] |= changes.get(name, {})
        table["additionalProperties"] = False
    # A study with a table and no model needs no [run].
    top = tables.pop("StudyFile") | {"title": "sciml_opt study", "required": ["variables", "goal"]}
    return (
        json.dumps(
            {"$schema": "https://json-schema.org/draft/2020-12/schema", **top, "$defs": tables}, indent=1
        )
        + "\n"
    )
