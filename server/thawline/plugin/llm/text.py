"""Users' text on its way into a prompt, and JSON on its way out of an answer."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from thawline.domain.records import Attribute

_MAX_ATTEMPTS = 2_000  # each may read the rest of the answer


def quote(value: Attribute, length: int = 200) -> str:
    """One short line in quotes, so that nobody's text can pass for a part of a prompt."""
    text = ", ".join(value) if isinstance(value, list) else value
    if isinstance(text, str):
        text = " ".join(text[:length].split())
    return json.dumps(text, ensure_ascii=False)


def json_objects(answer: str) -> Iterator[dict[str, Any]]:
    """Every whole JSON object in an answer, nested ones too, in the order that they start.

    Servers that ignore a schema wrap JSON in prose, and a cut-off list still has whole entries.
    """
    decoder = json.JSONDecoder()
    for brace in islice(re.finditer(r"\{", answer), _MAX_ATTEMPTS):
        try:
            yield decoder.raw_decode(answer, brace.start())[0]
        except (ValueError, RecursionError):
            continue


def object_schema(**properties: dict[str, Any]) -> dict[str, Any]:
    """The JSON schema of an object, in the strict form that OpenAI requires."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
