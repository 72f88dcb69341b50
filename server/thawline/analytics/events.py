"""What events add to the totals, by the experiments' rules of attribution."""

import hashlib
from collections.abc import Iterator, Sequence

from thawline.config import Config
from thawline.config.experiments import DEFAULT_WINDOW
from thawline.domain.clock import DAY
from thawline.domain.event_types import REVERSALS, normalised, spellings
from thawline.domain.limits import CLOCK_SKEW
from thawline.experiments import attribution, returns
from thawline.store import Store, codec
from thawline.store.experiments.credits import EnrolledEvent
from thawline.store.traffic import credits, events
from thawline.store.traffic.credits import Credit

_OLDEST_EVENT = 30 * DAY  # so that importing years of history costs little


def credit_events(config: Config, store: Store, positions: range, limit: int, now: int) -> int:
    """Looks at up to `limit` events after the range's start. Returns the position reached.

    Safe to repeat: an event has at most one credit.
    """
    after, through = positions.start, positions.stop
    if after >= through or (oldest_list := store.exposures.oldest_time()) is None:
        return through
    batch = events.between(store.database, after, through, now - _OLDEST_EVENT, limit)
    conversions = set(spellings(*config.events.conversions))
    types = conversions.union(spellings(*REVERSALS))
    traded = [event for event in batch if normalised(event.type) in types]
    related = events.like(store.database, traded, types) if traded else []
    values, sold = returns.net_values(related), {event.position for event in related}

    unlisted = {
        event.position: Credit(event.position, event.time, "", "", "", event.item, None)
        for event in traded
        if normalised(event.type) in conversions
    }
    recent = [event for event in batch if event.time >= oldest_list - CLOCK_SKEW]
    listed = {credit.position: credit for credit in _from_lists(config, store, recent)}
    listed = {at: each for at, each in listed.items() if each.click is not None or at in unlisted}

    def revise(stored: dict[int, Credit]) -> Iterator[Credit]:
        for position, credit in (unlisted | stored | listed).items():
            value = values.get(position)
            yield credit._replace(conversions=int(value is not None), value=value or 0.0)

    if listed or sold:
        credits.update(store.exposures.database, listed.keys() | sold, revise)
    return batch[-1].position if len(batch) == limit else through


def _from_lists(config: Config, store: Store, batch: Sequence[EnrolledEvent]) -> Iterator[Credit]:
    for event, served in attribution.sources(store, batch, DEFAULT_WINDOW) if batch else ():
        if attribution.is_in_time(event, served, DEFAULT_WINDOW):
            indices, names = codec.split_sources(served.sources, len(served.items), served.strategy)
            source = codec.source_names(names)[indices[served.items.index(event.item)]]
            click = attribution.click(event, served, config.events)
            where = served.placement, served.route, source
            yield Credit(event.position, served.time, *where, event.item, _hash(click))


def _hash(click: str | None) -> int | None:
    if click is None:
        return None
    return int.from_bytes(hashlib.blake2b(click.encode(), digest_size=8).digest(), signed=True)
