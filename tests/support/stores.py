"""Short ways to fill a store."""

import numpy as np

from thawline.config.storage import StorageSettings
from thawline.domain import clock
from thawline.domain.log import Exposure
from thawline.domain.records import Event
from thawline.domain.writes import RecordEvents
from thawline.store import Store


def open_store(url, **settings):
    return Store.open(StorageSettings(**settings).at(url))


def click(event_id, user="ann", item="a", time=1_000, **fields):
    return Event(event_id, user, item, fields.pop("type", "click"), time, **fields)


def write(store, operation):
    (outcome,) = store.write([operation])
    return outcome


def record(store, *events):
    return write(store, RecordEvents(events))


def exposure(user="ann", time=None, **fields):
    shown = Exposure(
        "r", time or clock.now(), user, np.array([1]), "p", "r", "s", "m", False, 0.1, 2
    )
    return shown._replace(**fields)
