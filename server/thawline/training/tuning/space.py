"""The values worth trying, read off a plugin's options."""

from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from thawline.config import Config, PluginSpec
from thawline.pipeline import registry
from thawline.plugin import Options

Choice = str | float | int | bool | None

_FACTORS = 0.25, 0.5, 2, 4
_SHARES = 0.1, 0.3, 0.5, 0.7, 0.9


def choices(config: Config, name: str) -> dict[str, list[Choice]]:
    """For each option that has alternatives: its current value, and then those."""
    _, options = registry.resolve(config, name)
    found = {}
    for key, schema in options.model_json_schema()["properties"].items():
        current = getattr(options, key)
        others = _alternatives(schema.get("anyOf", [schema])[0], current)
        if others := [v for v in others if v != current and _accepts(options, key, v)]:
            found[key] = [current, *dict.fromkeys(others)]
    return found


def with_options(config: Config, changes: dict[str, dict[str, Choice]]) -> Config:
    specs = {
        name: PluginSpec(**config.strategies[name].model_dump() | options)
        for name, options in changes.items()
    }
    return config.model_copy(update={"strategies": config.strategies | specs})


def _alternatives(schema: dict[str, Any], current: Any) -> list[Choice]:
    kind = schema.get("type")
    if "enum" in schema:
        return list(schema["enum"])
    if kind == "boolean":
        return [False, True]
    if kind == "number" and schema.get("maximum", schema.get("exclusiveMaximum", 2)) <= 1:
        return list(_SHARES)
    if kind in ("number", "integer") and current:
        return [round(current * f) if kind == "integer" else current * f for f in _FACTORS]
    return []


def _accepts(options: Options, key: str, value: Choice) -> bool:
    with suppress(ValidationError):
        options.model_validate(options.model_dump() | {key: value})
        return True
    return False
