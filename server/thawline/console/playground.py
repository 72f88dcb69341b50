"""Dry runs. The simulated clicks are in the URL, so nothing is stored."""

import asyncio
import time
from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request as HttpRequest

from thawline.config import Config, Placement
from thawline.domain import clock
from thawline.domain.errors import InvalidInput, NotFound
from thawline.pipeline import Answer, Request
from thawline.pipeline.context import recent_items, with_recent
from thawline.plugin.history import NO_HISTORY
from thawline.service import Service

_FIELDS = "user", "interests", "filter", "placement", "variant", "why_not"
_HISTORY_SHOWN = 7
_INTERESTS_SHOWN = 5
_USERS_SUGGESTED = 6
_TIMEOUT = 10.0


async def page(service: Service, http: HttpRequest) -> dict[str, Any]:
    form = {field: http.query_params.get(field, "") for field in _FIELDS}
    form["placement"] = form["placement"] or "default"
    clicks = http.query_params.getlist("click")

    def link(clicks: list[str]) -> str:
        fields = {field: value for field, value in form.items() if value}
        return "?" + urlencode({**fields, "click": clicks}, doseq=True)

    context = {
        "form": form,
        "clicks": clicks,
        "link": link,
        "placements": list(service.config.placements),
        "variants": _variants(service.config, form["placement"]),
        "users": (await asyncio.to_thread(service.store.latest_user_ids))[:_USERS_SUGGESTED],
    }
    request = Request(
        form["user"],
        placement=form["placement"],
        filter=form["filter"],
        recent_item_ids=clicks,
        interests=[each.strip() for each in form["interests"].split(",") if each.strip()],
        explain=True,
        why_not=[form["why_not"]] if form["why_not"] else [],
        variant=form["variant"],
    )
    try:
        return context | await _dry_run(service, request)
    except (InvalidInput, NotFound) as error:
        return context | {"error": error}


async def _dry_run(service: Service, request: Request) -> dict[str, Any]:
    deadline = time.monotonic() + _TIMEOUT
    request.check()
    user = await service.recommender.user(request.user_id, deadline) if request.user_id else None
    engine = service.engine
    answer = await service.recommender.recommend(request, deadline, record=False)
    session = recent_items(request, engine.catalogue)
    history = with_recent(user.history if user else NO_HISTORY, session, clock.now())
    latest = zip(history.items[::-1].tolist(), history.times[::-1].tolist(), strict=True)
    catalogue, taste = service.engine.catalogue, engine.interests.taste(history)
    interests = [
        (name, share, taste.long_term.get(name, 0)) for name, share in taste.recent.items()
    ]
    return {
        "answer": answer,
        "items": [catalogue[item] for item in answer.items.tolist()],
        "routes": _placement(engine.config, request, answer).routes,
        "history": [(catalogue[item], time) for item, time in latest][:_HISTORY_SHOWN],
        "interests": interests[:_INTERESTS_SHOWN],
        "shift": taste.shift,
        "stated": [*request.interests, *(user.interests if user else ())],
    }


def _placement(config: Config, request: Request, answer: Answer) -> Placement:
    if answer.experiment:
        variants = config.variants(answer.experiment)
        return variants.get(answer.variant) or next(iter(variants.values()))  # if interleaved
    return config.placements[request.placement]


def _variants(config: Config, placement: str) -> list[str]:
    running = [
        experiment
        for experiment in config.unshipped_experiments.values()
        if experiment.placement == placement and clock.now() < experiment.period[1]
    ]
    return list(dict.fromkeys(variant.name for each in running for variant in each.variants))
