"""Event types in SQL, by the rules of `domain.event_types`."""

from functools import reduce
from typing import Any

from sqlalchemy import ColumnElement, func, literal_column

from thawline.domain.event_types import SEPARATORS, spellings
from thawline.store.schema import events


def _constant(text: str) -> ColumnElement[Any]:
    return literal_column(f"'{text}'")


def _without(name: ColumnElement[Any], separator: str) -> ColumnElement[Any]:
    return func.replace(name, _constant(separator), _constant(""))


NORMALISED_TYPE = reduce(_without, SEPARATORS, events.c.type.expression)


def type_is_not(*standard_types: str) -> ColumnElement[bool]:
    return NORMALISED_TYPE.not_in([_constant(name) for name in spellings(*standard_types)])
