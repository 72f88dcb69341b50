"""The event log as arrays, for training."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import bindparam, select

from thawline.store import sampling
from thawline.store.contexts import ContextCodes
from thawline.store.database import Database, Row, among
from thawline.store.schema import events

_DTYPES = {
    "position": np.int64,
    "user_id": np.int32,
    "item": np.int32,
    "time": np.int64,
    "type": np.int32,
    "value": np.float64,
    "context": np.int32,
    "request_id": np.int32,
    "order_id": np.int32,
}
_CODED = "user_id", "type", "request_id", "order_id"
_COLUMNS = select(*(events.c[name] for name in _DTYPES))
_EVENTS = _COLUMNS.where(events.c.position <= bindparam("through"))
_CHOSEN = _COLUMNS.where(among(events.c.position)).order_by(events.c.position)


@dataclass(frozen=True, slots=True)
class EventColumns:
    """Aligned columns, sorted by time and then position. Impressions are included."""

    position: int
    """The log's position that these run up to."""
    positions: NDArray[np.int64]
    users: NDArray[np.int32]
    """Indices into `user_ids`."""
    items: NDArray[np.int32]
    times: NDArray[np.int64]
    types: NDArray[np.int32]
    """Indices into `type_names`."""
    values: NDArray[np.float64]
    """NaN where there is none."""
    contexts: NDArray[np.int32]
    """Indices into `context_values`, whose first entry is the empty context."""
    requests: NDArray[np.int32]
    """Indices into `request_ids`, whose first entry is the empty id."""
    orders: NDArray[np.int32]
    """A number for each `order_id`, and 0 where there is none."""
    user_ids: list[str]
    type_names: list[str]
    context_values: Sequence[Mapping[str, str]]
    request_ids: list[str]
    user_share: float | None = None
    """Set if these are a sample: the share of users who are in it, weighed by their events."""

    def __len__(self) -> int:
        return len(self.positions)


def read_columns(database: Database, through: int, most: int | None) -> EventColumns:
    sample = sampling.choose(database, through, most) if most else None
    codes: dict[str, dict[str, int]] = {name: defaultdict(count().__next__) for name in _CODED}
    codes["request_id"][""], codes["order_id"][""]
    codes["context"] = contexts = ContextCodes()
    columns = {name: array(np.dtype(dtype).char) for name, dtype in _DTYPES.items()}
    for page in _pages(database, through, sample):
        for index, (name, column) in enumerate(columns.items()):
            values = map(itemgetter(index), page)
            if name in codes:
                values = map(codes[name].__getitem__, values)
            column.frombytes(np.fromiter(values, _DTYPES[name], len(page)).tobytes())
    order = np.argsort(columns["time"], kind="stable")
    ordered: list[Any] = [
        np.frombuffer(columns.pop(n), dtype)[order] for n, dtype in _DTYPES.items()
    ]
    return EventColumns(  # type: ignore[misc]
        through,
        *ordered,
        user_ids=list(codes["user_id"]),
        type_names=list(codes["type"]),
        context_values=contexts.contexts(),
        request_ids=list(codes["request_id"]),
        user_share=sample.share if sample else None,
    )


def _pages(database: Database, through: int, sample: sampling.Sample | None) -> Iterator[list[Row]]:
    if sample is None:
        yield from database.pages(_EVENTS, 0, through=through)
        return
    for positions in filter(None, sample.positions(database, through)):
        with database.reading() as session:
            page = session.rows(_CHOSEN, ids=positions)
        yield page
