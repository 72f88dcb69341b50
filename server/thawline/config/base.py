"""What all settings share."""

import re
from datetime import UTC, datetime
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
)
from pydantic.fields import FieldInfo

from thawline.domain.clock import DAY, HOUR, MINUTE, SECOND
from thawline.domain.errors import InvalidInput

_UNITS = {"s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY}


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


def _microseconds(text: object) -> int:
    if isinstance(text, str) and (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", text)):
        return round(float(match[1]) * _UNITS[match[2]])
    raise ValueError('write a duration with its unit, such as "90s", "30m", "12h" or "7d"')


Duration = Annotated[int, BeforeValidator(_microseconds), Field(gt=0, le=36_500 * DAY)]
"""Written as "12h", held in microseconds."""


Moment = Annotated[datetime, AfterValidator(lambda at: at.replace(tzinfo=at.tzinfo or UTC))]
"""A date or a time, in UTC unless it has an offset."""

EventType = Annotated[str, StringConstraints(to_lower=True)]
"""Types are stored in lower case."""


def is_duration(field: FieldInfo) -> bool:
    return any(getattr(each, "func", None) is _microseconds for each in field.metadata)


def spell_duration(microseconds: int) -> str:
    unit = [unit for unit, size in _UNITS.items() if microseconds % size == 0][-1]
    return f"{microseconds // _UNITS[unit]}{unit}"


def refusal(error: ValidationError, *table: str) -> InvalidInput:
    """Pydantic's first complaint as one line that names the key."""
    first = error.errors()[0]
    key = ".".join(str(part) for part in (*table, *first["loc"]))
    message = "unknown key" if first["type"] == "extra_forbidden" else first["msg"]
    message = message.removeprefix("Value error, ")
    return InvalidInput(f"{key}: {message}" if key else message)
