"""Traffic, from the stored lists of every worker and host."""

import asyncio
from collections import Counter, defaultdict
from typing import Any

import numpy as np
from starlette.requests import Request

from thawline import analytics
from thawline.config import Config
from thawline.console.axis import Axis
from thawline.domain import clock
from thawline.domain.clock import DAY, HOUR, MINUTE
from thawline.domain.errors import InvalidInput
from thawline.service import Service, metrics
from thawline.store import Store
from thawline.store.traffic import totals

SPANS = {"hour": (MINUTE, 60), "day": (HOUR, 24), "week": (3 * HOUR, 56)}
"""The width of a bar, and the number of bars."""


async def page(service: Service, request: Request) -> dict[str, Any]:
    span = request.query_params.get("span", "hour")
    if span not in SPANS:
        raise InvalidInput(f"span must be one of {', '.join(SPANS)}")
    await service.flush()
    figures = await asyncio.to_thread(_figures, service.config, service.store, *SPANS[span])
    return figures | {"span": span, "spans": SPANS, "problems": service.problems}


def _figures(config: Config, store: Store, width: int, bars: int) -> dict[str, Any]:
    now = clock.now()
    numbers = range(now // width + 1 - bars, now // width + 1)
    analytics.catch_up(config, store, now)
    traffic, _ = totals.read(store.exposures.database, min(width, HOUR), numbers.start * width)
    latencies = 1000 * np.array(store.exposures.latencies(numbers.start * width))
    by_bar: dict[int, Counter[str]] = {number: Counter() for number in numbers}
    routes: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for time, placement, route, strategy, maturity, lists, degraded in traffic:
        by_bar[time // width][maturity] += int(lists)
        routes[placement, route, strategy].update(lists=int(lists), degraded=int(degraded))
    return {
        "bars": {number * width: counts for number, counts in by_bar.items()},
        "width": width // MINUTE,
        "axis": Axis.covering(0, max(4, *(counts.total() for counts in by_bar.values()))),
        "by_maturity": sum(by_bar.values(), Counter()),
        "totals": sum(routes.values(), Counter()),
        "routes": [(*key, _maturity(config, *key[:2]), routes[key]) for key in sorted(routes)],
        "latency": np.quantile(latencies, [0.5, 0.99]) if len(latencies) else (None, None),
        "spent_today": _spent(store, now),
        "spent_in_week": _spent(store, now - 6 * DAY),
        "counters": _plugin_counters(),
    }


def _maturity(config: Config, placement: str, route: str) -> str:
    """Where a placement routes by maturity, its last route is mature and the others are cold."""
    routes = config.placements[placement].routes if placement in config.placements else ()
    if len(routes) < 2:
        return "other"
    return "mature" if route == routes[-1].name else "cold"


def _spent(store: Store, since: int) -> Counter[str]:
    """By the kind of budget, such as tokens, over all plugins."""
    totals: Counter[str] = Counter()
    for name, spent in store.spent_since(f"{clock.to_datetime(since):%Y-%m-%d}"):
        totals[name.partition(".")[2]] += round(spent)
    return totals


def _plugin_counters() -> list[tuple[str, str, float]]:
    return sorted(
        (sample.labels["plugin"], sample.labels["metric"], sample.value)
        for sample in metrics.samples()
        if sample.name == "thawline_plugin_total"
    )
