"""Keys that are equal for items with the same title, first category or value of an attribute."""

from collections.abc import Sequence

import numpy as np

from thawline.domain.log import Item
from thawline.plugin import Floats, Ints, State
from thawline.state.filters.columns import LIST
from thawline.state.filters.stored import StoredColumns
from thawline.state.filters.values import ATTRIBUTE, text_code

BUILT_IN = "title", "category"


def keys_of(items: Sequence[Item], fields: Sequence[str]) -> Ints:
    """Items × fields, with 0 where an item has no value."""
    codes = np.array([_code(item, field) for item in items for field in fields], np.float64)
    return _keys(codes).reshape(len(items), len(fields))


def stored_keys(snapshot: State, items: Sequence[Item], field: str) -> Ints:
    """For the snapshot's items. Only those whose value is a list are read."""
    columns = StoredColumns(snapshot)
    if field in BUILT_IN:
        return np.asarray(snapshot[f"{field}_keys"][: columns.size, 0])
    codes = np.full(columns.size, np.nan)
    for kind in "text", "number", "boolean":
        numbers, own = columns.cells(ATTRIBUTE + field, kind)
        codes[numbers] = own
    codes[codes == text_code("")] = np.nan
    lists = np.flatnonzero(codes == LIST)
    codes[lists] = [_code(items[number], field) for number in lists.tolist()]
    return _keys(codes)


def _code(item: Item, field: str) -> float:
    if field == "title":
        text = " ".join(item.title.casefold().split())
    elif field == "category":
        text = "".join(item.categories[:1])
    elif isinstance(value := item.attributes.get(field, ""), int | float):
        return value + 0.0  # adding 0 turns -0 into 0
    else:
        text = str(value)
    return text_code(text) if text else np.nan


def _keys(codes: Floats) -> Ints:
    return np.where(np.isnan(codes), 0, ~codes.view(np.int64))  # or the code 0 would be no key
