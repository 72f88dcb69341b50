"""Carries out `storage.event_retention`."""

import logging
import time

from thawline import experiments
from thawline.config import Config
from thawline.domain.clock import DAY
from thawline.store import Store, retention

log = logging.getLogger(__name__)


def drop_old_events(config: Config, store: Store, now: int, seconds: float) -> bool:
    """Works for about that long, and returns whether more is left to do."""
    if not (period := config.storage.event_retention):
        return False
    cutoff = now - now % DAY - period  # it moves, and so a sweep begins, once a day
    if not retention.is_due(store, cutoff):
        return False
    held = experiments.close_expiring(config, store, cutoff, now)
    deadline = time.monotonic() + seconds
    while not (sweep := retention.step(store, cutoff, held)).is_finished:
        if time.monotonic() >= deadline:
            return True
    if sweep.dropped:
        log.info("dropped %d events that had passed storage.event_retention", sweep.dropped)
    return False
