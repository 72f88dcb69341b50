"""Says in plain words what keeps results from being good."""

import asyncio

from thawline.service.doctor import advice, data, model, serving
from thawline.service.doctor.findings import Finding, Level
from thawline.service.service import Service

__all__ = ["Finding", "Level", "examine"]


async def examine(service: Service) -> dict[str, list[Finding]]:
    """Findings by subject. It reads the whole log, and changes nothing."""
    config, store, engine = service.config, service.store, service.engine
    log = await asyncio.to_thread(store.event_columns)
    stats = data.DataStats.of(log, engine.catalogue.items, config.events)
    subjects = {
        "Data": [*data.check(stats, log, config.events)],
        "Model": [*model.check_model(service, stats)],
        "Requests": [*await serving.try_requests(service, stats), *serving.check_served(store)],
        "Experiments": [*serving.check_experiments(engine)],
        "Strategies that suit this data": [*advice.suggest(stats, service.models.current())],
    }
    return {subject: findings for subject, findings in subjects.items() if findings}
