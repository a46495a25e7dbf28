"""schemas/profile.schema.json, which takes the names of the limits from the checks."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping

from plugins.plugin_utils.checks.catalog import all_checks
from plugins.plugin_utils.model.checks import STAGES

Schema = Mapping[str, object]
TEXT = {"type": ["string", "number"]}
STAGE = {"enum": list(STAGES)}
COMMON = {
    "source": {**TEXT, "description": "Where the rule comes from, for the report."},
    "enabled": {"type": "boolean"},
    "stage": STAGE,
    "order": {"type": "number", "minimum": 0, "description": "Lower runs earlier within a stage."},
}


def _texts(description: str) -> Schema:
    return {"description": description, "type": ["string", "array"], "items": {"type": "string"}}


def _limits(description: str, names: Iterable[str]) -> Schema:
    keys = [*COMMON, *dict.fromkeys(names)]
    return {"description": description, "$ref": "#/$defs/check", "propertyNames": {"pattern": f"^({'|'.join(keys)})$"}}


def _checks() -> Schema:
    named, families = {}, {}
    by_topic: dict[str, list[str]] = defaultdict(list)
    for check in all_checks().values():
        topic, _dot, name = check.id.partition(".")
        limits = [name for it in (check, *check.instead.values()) for name in it.limits]
        by_topic[topic] += limits
        if name == "*":
            families[rf"^{topic}\.[a-z0-9][a-z0-9_-]{{0,60}}$"] = _limits(check.title, limits)
        else:
            named[check.id] = _limits(check.title, limits)
    named.update({f"{topic}.*": _limits(f"Every {topic} check", names) for topic, names in by_topic.items()})
    return {
        "description": "Limits by check id. The collection checks their values when it loads the profile.",
        "type": ["object", "null"],
        "properties": dict(sorted(named.items())),
        "patternProperties": families,
        "additionalProperties": False,
    }


def text() -> str:
    gpu = {
        "model": TEXT,
        "device_id": {**TEXT, "description": "The PCI device id, such as 75a3."},
        "count": {"type": "integer", "minimum": 1},
        "target": {**TEXT, "description": "Such as gfx950."},
    }
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A site's profile for instinct.acceptance",
        "$comment": "Written by `make docs`.",
        "type": "object",
        "required": ["extends"],
        "properties": {
            "extends": {**_texts("Shipped profiles, or paths from this file. A later one wins."), "minItems": 1},
            "title": TEXT,
            "edition": {**TEXT, "description": "The edition of the criteria, for the sign-off."},
            "gpu": {"type": "object", "properties": gpu, "additionalProperties": False},
            "stages": {
                "description": "The stages that a node must pass, as a list or comma-separated.",
                "type": ["array", "string"],
                "items": STAGE,
                "pattern": f"^ *({'|'.join(STAGES)})( *, *({'|'.join(STAGES)}))* *$",
            },
            "notes": _texts("Statements for the sign-off."),
            "not_verified": _texts("What a pass under this profile does not show."),
            "checks": _checks(),
        },
        "additionalProperties": False,
        "$defs": {"check": {"type": ["object", "null"], "properties": COMMON}},
    }
    return json.dumps(schema, indent=2) + "\n"
