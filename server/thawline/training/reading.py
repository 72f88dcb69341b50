"""From the store to a log in memory."""

from collections.abc import Mapping, Sequence

import numpy as np

from thawline.config.events import WEIGHED_BY_VALUE, EventSettings
from thawline.domain.event_types import standard_type
from thawline.domain.log import Item, Served, StoredUser
from thawline.domain.records import RATING
from thawline.evaluation.log import Log
from thawline.plugin import Events, Floats
from thawline.store import EventColumns, Store


def read_log(store: Store, settings: EventSettings) -> Log:
    columns = store.event_columns()
    served = [count for count in store.served() if count.position <= columns.position]
    # Items are read last, so that every event's item is among them.
    return log_of(columns, settings, store.items(), store.profiles(), served)


def log_of(
    columns: EventColumns,
    settings: EventSettings,
    items: Sequence[Item],
    profiles: Mapping[str, StoredUser],
    served: Sequence[Served] = (),
) -> Log:
    is_rating = np.array([standard_type(name) == RATING for name in columns.type_names], np.bool_)
    events = Events(
        columns.users.astype(np.int64),
        columns.items.astype(np.int64),
        columns.times,
        _weights(columns, settings),
        np.where(is_rating[columns.types], columns.values, np.nan),
        columns.types.astype(np.int64),
        columns.contexts.astype(np.int64),
        columns.user_ids,
        columns.type_names,
        columns.context_values,
        columns.requests.astype(np.int64),
        columns.orders.astype(np.int64),
        columns.values,
        columns.request_ids,
    )
    return Log(events, columns.positions, items, profiles, served, columns.position)


def _weights(columns: EventColumns, settings: EventSettings) -> Floats:
    weights = np.array([settings.weigh(kind, None) for kind in columns.type_names])[columns.types]
    for code, kind in enumerate(columns.type_names):
        if standard_type(kind) in WEIGHED_BY_VALUE:
            rows = (columns.types == code) & ~np.isnan(columns.values)
            values, each = np.unique(columns.values[rows], return_inverse=True)
            weights[rows] = np.array([settings.weigh(kind, v) for v in values.tolist()])[each]
    return weights
