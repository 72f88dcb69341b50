"""What is wrong with the server, which every page says."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import suppress

from thawline.domain.errors import Unavailable
from thawline.pipeline import Engine
from thawline.service import Service
from thawline.service.doctor.findings import Finding, problem, warning
from thawline.service.doctor.model import model_faults

_OUTAGE = (
    "The database is unavailable. Lists are served from memory, and writes are refused until it "
    "is back."
)


async def notices(service: Service) -> list[Finding]:
    engine = service.engine
    found = [problem(_OUTAGE)] if service.reloader.tailer.cut_off else []
    found += [problem(re.sub("^the ", "The ", text)) for text in service.problems]
    if service.reloader.can_read_models:
        with suppress(Unavailable):  # by the next page, it is among the problems
            faults = model_faults(engine, service.store, service.models)
            found += await asyncio.to_thread(list, faults)
    # An empty installation has nothing to train on, and its pages say what to do first.
    return [*found, *_untrained_routes(engine)] if len(engine.catalogue) else found


def _untrained_routes(engine: Engine) -> Iterator[Finding]:
    routes = [
        f"{name}/{route.name} ({route.use})"
        for name, placement in engine.config.placements.items()
        for route in placement.routes
        if not engine.is_trained(route.use)
    ]
    if routes:
        remedy = "" if engine.model else " There is no model yet: run `thawline train`."
        yield warning(f"These routes are not fully trained: {', '.join(routes)}.{remedy}")
