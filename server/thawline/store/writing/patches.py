"""How an upsert changes a record."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from thawline.domain import limits
from thawline.domain.log import Item, StoredUser
from thawline.domain.records import ItemPatch, UserPatch
from thawline.domain.validation import check_size

Record = TypeVar("Record", Item, StoredUser)


def patched(record: Record, patch: ItemPatch | UserPatch) -> Record:
    fields: dict[str, Any] = {name: record._field_defaults[name] for name in patch.clear}
    for name, value in zip(patch._fields[1:-1], patch[1:-1], strict=True):
        if value is None:
            continue
        if isinstance(value, Mapping):
            if value:
                fields[name] = _merged(fields.get(name, getattr(record, name)), value)
                check_size(name, fields[name], limits.FIELDS)
        elif name == "embedding":
            fields[name] = np.asarray(value, "<f4").tobytes()
        else:
            fields[name] = value
    return record._replace(**fields)


def _merged(old: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    # 3 and 3.0 are one number, whether it came from a file or a call.
    return {
        key: float(value) if type(value) is int else value
        for key, value in {**old, **changes}.items()
        if value is not None
    }
