"""From the store to a log in memory."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thawline.config import Config
from thawline.config.events import WEIGHED_BY_VALUE, EventSettings
from thawline.domain.event_types import standard_type
from thawline.domain.log import Item, Served, StoredUser
from thawline.domain.records import RATING
from thawline.evaluation.items import PackedItems
from thawline.evaluation.log import Log
from thawline.plugin import Events, Floats, Ints
from thawline.store import EventColumns, Store
from thawline.training import resources
from thawline.training.sharing import shared

# What the default strategies take, as measured by benchmarks/training.py.
_EVENTS_PER_SECOND, _ITEM_SECONDS = 50_000, 0.00018
_BASE_BYTES, _ITEM_BYTES, _EVENT_BYTES = 700 << 20, 1_200, 150
_ALWAYS_IN_TIME, _ALWAYS_IN_MEMORY = 2_000_000, 200_000


def read_affordable(store: Store, config: Config, budget: float) -> Log:
    """As many events as the settings, the budget and the free memory allow."""
    items, seconds = store.count_items(), budget * min(resources.cpu_quota(), 1)
    in_time = _EVENTS_PER_SECOND * (seconds - _ITEM_SECONDS * items)
    room = resources.free_memory() - _BASE_BYTES - _ITEM_BYTES * items
    limits = max(round(in_time), _ALWAYS_IN_TIME), max(room // _EVENT_BYTES, _ALWAYS_IN_MEMORY)
    return read_log(store, config.events, min(config.training.max_events, *limits))


def read_log(store: Store, settings: EventSettings, most: int | None = None) -> Log:
    """All events, or a sample of about `most`."""
    columns = store.event_columns(most=most)
    served = [count for count in store.served() if count.position <= columns.position]
    # Items are read last, so that every event's item is among them.
    log = log_of(columns, settings, store.iter_items(), store.profiles(), served)
    return replace(log, erased_users=store.erased_users())


def log_of(
    columns: EventColumns,
    settings: EventSettings,
    items: Iterable[Item],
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
    positions, packed = _wide(columns.positions), shared(PackedItems.of(items))
    return Log(events, positions, packed, profiles, served, columns.position, columns.user_share)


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
