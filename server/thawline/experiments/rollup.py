"""Keeps what reports need of exposures, which expire."""

from thawline.config import Config
from thawline.experiments import registry
from thawline.experiments.attribution import credit_events
from thawline.experiments.totals import ListCounts
from thawline.store import Store
from thawline.store.experiments.totals import add_new_lists


def roll_up(config: Config, store: Store, now: int) -> None:
    """Catches up from the last call. Any number of processes may do so at once."""
    records = registry.known(config, store)
    credit_events(store, records, config.events, now)
    if records:  # second, so that every credited list is counted
        add_new_lists(store, lambda: ListCounts(store, records))
