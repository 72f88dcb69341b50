"""Results are worked out from events, so they are stored before those events are dropped."""

import json

from thawline.config import Config
from thawline.experiments import registry
from thawline.experiments.attribution import LATE_EVENTS
from thawline.experiments.reporting import report
from thawline.store import Store
from thawline.store.experiments.outcomes import first_event_time


def close_expiring(config: Config, store: Store, cutoff: int, now: int) -> list[str]:
    """Closes the ended experiments that go back before `cutoff`. Returns those still open."""
    for name, record in registry.known(config, store).items():
        is_over = record.has_users and record.stop + LATE_EVENTS <= now
        if is_over and not record.history.final_report and first_event_time(store, name) < cutoff:
            final = report(config, store, name, now).model_dump()
            # Pydantic's own JSON would turn an infinite bound into null.
            registry.close(store, name, json.dumps(final, default=str), now)
    records = registry.known(config, store)
    return [name for name, record in records.items() if not record.history.final_report]
