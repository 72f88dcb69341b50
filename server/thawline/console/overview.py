"""Is it working, and is it earning? From the totals of every worker and host."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from starlette.requests import Request

from thawline.config.experiments import DEFAULT_WINDOW
from thawline.console import periods
from thawline.console.axis import Axis
from thawline.console.periods import SPANS, Span
from thawline.domain import clock, keys
from thawline.domain.clock import DAY
from thawline.domain.errors import InvalidInput
from thawline.service import Service, metrics
from thawline.store import Store
from thawline.store.traffic import totals
from thawline.store.traffic.totals import Funnel

Rows = Iterable[tuple[Any, ...]]

_GROUPINGS: dict[str, Callable[[str, str, str], str]] = {
    "placement": lambda placement, route, source: placement,
    "route": lambda placement, route, source: f"{placement}/{route}",
    "source": lambda placement, route, source: source,
}
_GROUPS_LISTED, _GROUPS_PLOTTED = 30, 7


@dataclass
class Series:
    points: dict[int, Funnel]
    total: Funnel = Funnel()  # noqa: RUF009


async def page(service: Service, request: Request) -> dict[str, Any]:
    view = {
        "span": _choice(request, "span", SPANS),
        "by": _choice(request, "by", _GROUPINGS),
        "placement": request.query_params.get("placement", ""),
    }
    current = await service.roll_up_traffic(periods.PATIENCE)
    figures = await asyncio.to_thread(
        _figures, service.store, SPANS[view["span"]], view["by"], view["placement"]
    )
    return figures | {
        "view": view,
        "spans": SPANS,
        "groupings": _GROUPINGS,
        "current": current,
        "address": request.base_url,
        "needs_key": bool(keys.configured()),
    }


def _choice(request: Request, name: str, choices: Mapping[str, object]) -> str:
    if (chosen := request.query_params.get(name, next(iter(choices)))) not in choices:
        raise InvalidInput(f"{name} must be one of {', '.join(choices)}")
    return chosen


def _figures(store: Store, span: Span, by: str, placement: str) -> dict[str, Any]:
    now = clock.now()
    starts, database = span.starts(now), store.exposures.database
    routes, sources = totals.read(database, span.stored_width, starts.start, starts.stop)
    chosen = [row for row in sources if row[1] and placement in ("", row[1])]
    groups = _series(chosen, starts, _GROUPINGS[by])
    latencies = 1000 * np.array(store.exposures.latencies(starts.start))
    oldest = store.exposures.oldest_time() or now
    return {
        **_traffic([row for row in routes if placement in ("", row[1])], starts),
        "placements": sorted({row[1] for row in routes} | {placement} - {""}),
        "groups": dict(list(groups.items())[:_GROUPS_LISTED]),
        "plotted": {name: groups[name].points for name in list(groups)[:_GROUPS_PLOTTED]},
        "funnel": Funnel.sum(each.total for each in groups.values()),
        "site": Funnel.sum(Funnel(*row[4:]) for row in sources),
        "latency": np.quantile(latencies, [0.5, 0.99]) if len(latencies) else (None, None),
        "spent_today": _spent(store, now),
        "spent_in_week": _spent(store, now - 6 * DAY),
        "counters": _plugin_counters(),
        "has_events": bool(store.newest_event_time()),
        "has_served": totals.has_any(database),
        "kept_since": oldest if store.exposures.is_full() and now - oldest < DEFAULT_WINDOW else 0,
    }


def _series(rows: Rows, starts: range, group: Callable[[str, str, str], str]) -> dict[str, Series]:
    """The most shown first."""
    found: dict[str, Series] = defaultdict(lambda: Series(dict.fromkeys(starts, Funnel())))
    for time, placement, route, source, *sums in rows:
        series, start = found[group(placement, route, source)], time - time % starts.step
        series.points[start] = series.points[start].plus(sums)
        series.total = series.total.plus(sums)
    return dict(sorted(found.items(), key=lambda each: -each[1].total.shown))


def _traffic(rows: Rows, starts: range) -> dict[str, Any]:
    bars: dict[int, Counter[str]] = {start: Counter() for start in starts}
    routes: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for time, placement, route, strategy, maturity, lists, degraded in rows:
        bars[time - time % starts.step][maturity] += round(lists)
        counts = {"lists": round(lists), "degraded": round(degraded), maturity: round(lists)}
        routes[placement, route, strategy].update(counts)
    return {
        "bars": bars,
        "axis": Axis.covering(0, max(4, *(counts.total() for counts in bars.values()))),
        "routes": dict(sorted(routes.items())),
        "totals": sum(routes.values(), Counter()),
    }


def _spent(store: Store, since: int) -> Counter[str]:
    """By the kind of budget, such as tokens, over all plugins."""
    spending: Counter[str] = Counter()
    for name, spent in store.spent_since(f"{clock.to_datetime(since):%Y-%m-%d}"):
        spending[name.partition(".")[2]] += round(spent)
    return spending


def _plugin_counters() -> list[tuple[str, str, float]]:
    return sorted(
        (sample.labels["plugin"], sample.labels["metric"], sample.value)
        for sample in metrics.samples()
        if sample.name == "thawline_plugin_total"
    )
