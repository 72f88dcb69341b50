"""From the store to a log in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thawline.config import Config
from thawline.config.events import WEIGHED_BY_VALUE, EventSettings
from thawline.domain.event_types import standard_type
from thawline.domain.log import Item, Served, StoredUser
from thawline.domain.records import RATING
from thawline.evaluation.log import Log
from thawline.plugin import Events, Floats, Ints
from thawline.store import EventColumns, Store
from thawline.training import resources
from thawline.training.sharing import shared

_EVENTS_PER_SECOND, _ALWAYS_IN_TIME = 35_000, 2_000_000
_BASE_BYTES, _ITEM_BYTES, _EVENT_BYTES, _ALWAYS_IN_MEMORY = 700 << 20, 1_500, 150, 200_000


def read_affordable(store: Store, config: Config, budget: float) -> Log:
    """The newest events, as many as the settings, the budget and the free memory allow."""
    in_time = _EVENTS_PER_SECOND * budget * min(resources.cpu_quota(), 1)
    room = resources.free_memory() - _BASE_BYTES - _ITEM_BYTES * store.count_items()
    limits = max(round(in_time), _ALWAYS_IN_TIME), max(room // _EVENT_BYTES, _ALWAYS_IN_MEMORY)
    return read_log(store, config.events, min(config.training.max_events, *limits))


def read_log(store: Store, settings: EventSettings, newest: int | None = None) -> Log:
    """All events, or about so many of the `newest`."""
    columns = store.event_columns(newest=newest)
    served = [count for count in store.served() if count.position <= columns.position]
    # Items are read last, so that every event's item is among them.
    log = log_of(columns, settings, store.items(), store.profiles(), served)
    return replace(log, erased_users=store.erased_users())


def log_of(
    columns: EventColumns,
    settings: EventSettings,
    items: Sequence[Item],
    profiles: Mapping[str, StoredUser],
    served: Sequence[Served] = (),
) -> Log:
    is_rating = np.array([standard_type(name) == RATING for name in columns.type_names], np.bool_)
    events = Events(
        _wide(columns.users),
        _wide(columns.items),
        _wide(columns.times),
        shared(_weights(columns, settings)),
        shared(np.where(is_rating[columns.types], columns.values, np.nan)),
        _wide(columns.types),
        _wide(columns.contexts),
        columns.user_ids,
        columns.type_names,
        columns.context_values,
        _wide(columns.requests),
        _wide(columns.orders),
        shared(columns.values),
        columns.request_ids,
    )
    positions = _wide(columns.positions)
    return Log(events, positions, items, profiles, served, columns.position, columns.since)


def _wide(column: NDArray[np.integer[Any]]) -> Ints:
    return shared(column.astype(np.int64, copy=False))


def _weights(columns: EventColumns, settings: EventSettings) -> Floats:
    weights = np.array([settings.weigh(kind, None) for kind in columns.type_names])[columns.types]
    for code, kind in enumerate(columns.type_names):
        if standard_type(kind) in WEIGHED_BY_VALUE:
            rows = (columns.types == code) & ~np.isnan(columns.values)
            values, each = np.unique(columns.values[rows], return_inverse=True)
            weights[rows] = np.array([settings.weigh(kind, v) for v in values.tolist()])[each]
    return weights
