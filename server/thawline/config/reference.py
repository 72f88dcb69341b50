"""Settings and options, described for people."""

import json
from collections.abc import Iterator

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from thawline.config.base import is_duration, spell_duration

_MAX_DEFAULT = 200


def describe(settings: type[BaseModel]) -> Iterator[tuple[str, str, str]]:
    """Each key, with its default and its meaning."""
    for key, field in settings.model_fields.items():
        yield field.alias or key, _default(field), " ".join((field.description or "").split())


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "(required)"
    value = to_jsonable_python(field.get_default(call_default_factory=True))
    if value is None:
        return "(unset)"
    if is_duration(field):
        value = spell_duration(value)
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_DEFAULT else "(built in)"
