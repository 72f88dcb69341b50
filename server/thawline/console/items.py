"""The catalogue: a search, and a page for each item."""

import asyncio
import time
from typing import Any

from starlette.requests import Request as HttpRequest

from thawline.console import periods
from thawline.console.search import item_by_id, search
from thawline.domain import clock
from thawline.domain.errors import NotFound, quoted
from thawline.domain.log import Item
from thawline.pipeline import Answer, Request
from thawline.service import Service
from thawline.store.traffic import totals
from thawline.store.traffic.totals import Funnel

_LISTED = 25
_TIMEOUT = 10.0
_SIMILAR = "similar"
_MONTH = periods.SPANS["month"]


async def index(service: Service, http: HttpRequest) -> dict[str, Any]:
    text, catalogue = http.query_params.get("q", ""), service.engine.catalogue
    database, days = service.store.exposures.database, _MONTH.starts(clock.now())[-7:]
    await service.roll_up_traffic(periods.PATIENCE)
    if text.strip():
        items, count = await search(catalogue, text, _LISTED)
        if (named := item_by_id(catalogue, text)) and named not in items:
            items, count = [named, *items], count + 1
        heading = f"{count:,} found"
    else:
        clicked = await asyncio.to_thread(totals.most_clicked, database, days.start, _LISTED)
        # Another worker may have served an item that this one has yet to hear of.
        items = [catalogue[number] for number in clicked if number < len(catalogue)]
        heading = "Most clicked" if items else "Latest added"
        items = items or [each for each in catalogue.items[: -_LISTED - 1 : -1] if not each.deleted]
    by_day = await asyncio.to_thread(totals.of_items, database, [i.number for i in items], days)
    rows = [(item, Funnel.sum(by_day[item.number].values())) for item in items]
    return {"text": text, "heading": heading, "rows": rows}


async def page(service: Service, http: HttpRequest) -> dict[str, Any]:
    item_id = http.query_params.get("id", "")
    if not (item := item_by_id(service.engine.catalogue, item_id)):
        raise NotFound(f"there is no item {quoted(item_id)}")
    await service.roll_up_traffic(periods.PATIENCE)
    database, days = service.store.exposures.database, _MONTH.starts(clock.now())
    by_day = (await asyncio.to_thread(totals.of_items, database, [item.number], days))[item.number]
    return {
        "item": item,
        "audience": service.engine.interests.audience_sizes[item.number :][:1].sum(),
        "span": _MONTH,
        "by_day": by_day,
        "funnel": Funnel.sum(by_day.values()),
        "fates": await _fates(service, item),
        "similar": [] if item.deleted else await _similar(service, item),
    }


async def _fates(service: Service, item: Item) -> dict[str, str]:
    """For each placement, why it does or does not show the item to a new visitor."""
    fates = {}
    for name in service.config.placements:
        if name != _SIMILAR:
            answer = await _ask(service, placement=name, why_not=[item.item_id])
            assert answer.trace
            fates[name] = answer.trace.why_not[item.item_id]
    return fates


async def _similar(service: Service, item: Item) -> list[tuple[Item, str]]:
    answer = await _ask(service, placement=_SIMILAR, similar_to=item.item_id)
    items = map(service.engine.catalogue.__getitem__, answer.items.tolist())
    return list(zip(items, answer.sources, strict=True))


async def _ask(service: Service, **fields: Any) -> Answer:
    request = Request(dry_run=True, seed=0, **fields)
    return await service.recommender.recommend(request, time.monotonic() + _TIMEOUT)
