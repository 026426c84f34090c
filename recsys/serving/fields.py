"""The user's own fields, for the OpenAPI spec and for the page's form."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from recsys.config import Config, RankConfig
from recsys.serving import bodies
from recsys.serving.lineup import Model
from recsys.tables import columns

_TYPES: dict[str, dict[str, Any]] = {
    "id": {"type": ["string", "integer", "null"]},
    "number": {"type": ["number", "string", "null"], "examples": [1]},
    "set": {"type": ["array", "string", "null"], "items": {"type": "string"}},
    "category": {"type": ["string", "number", "boolean", "null"]},
    "text": {"type": ["string", "null"]},
    "time": {"type": ["string", "number", "null"], "description": "By default, now", "examples": [None]},
}
_SUGGESTIONS = 100


class FormField(BaseModel):
    name: str
    kind: str
    suggestions: list[str]


class Form(BaseModel):
    task: str
    release: str
    subject: str  # the item's column, or the value's
    has_tenure: bool
    fields: list[FormField]


def kinds(config: Config) -> dict[str, str]:
    """What a caller sends. A derived context is sent as the columns that it comes from."""
    asking, found = config.asking, dict.fromkeys(filter(None, config.identifiers), "id")
    found |= {name: column.kind for name, column in asking.context.items() if not column.sql}
    others = columns.needed(asking.context, "context")
    others += columns.rule_inputs(config, "request").values() if isinstance(config, RankConfig) else []
    derived = {name for name, column in asking.context.items() if column.sql} - set(
        columns.needed(asking.context, "context")
    )
    found |= {name: "category" for name in others if name not in found and name not in derived}
    return found | ({asking.time: "time"} if asking.time and config.time_kind != "position" else {})


def form(model: Model) -> Form:
    config, common = model.config, model.common_values(_SUGGESTIONS)
    hidden = config.identifiers[1] if isinstance(config, RankConfig) else None
    return Form(
        task=config.task,
        release=model.release,
        subject=config.interactions.item if isinstance(config, RankConfig) else config.records.value,
        has_tenure=getattr(model, "has_tenure", False),
        fields=[
            FormField(name=name, kind=kind, suggestions=common.get(name, []))
            for name, kind in kinds(config).items()
            if kind != "time" and name != hidden
        ],
    )


def with_own_fields(spec: dict[str, Any], config: Config) -> dict[str, Any]:
    """Adds the bodies' schemas to the spec, and leaves out the other task's endpoint."""
    body, field, other = (
        (bodies.RecommendBody, "request", "/price")
        if config.task == "rank"
        else (bodies.PriceBody, "record", "/recommend")
    )
    _, schemas = models_json_schema([(body, "validation"), (bodies.FeaturesBody, "validation")])
    spec["components"]["schemas"] |= (defined := schemas["$defs"])
    own = {name: _TYPES[kind] for name, kind in kinds(config).items()}
    defined[body.__name__]["properties"][field]["properties"] = own
    defined["FeaturesBody"]["properties"]["context"]["properties"] = {
        name: _TYPES[kind] for name, kind in config.asking.kinds.items()
    }
    spec["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    del spec["paths"][other]
    return spec
