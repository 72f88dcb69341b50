"""Dry runs. The pretend clicks and the seed are in the URL, so nothing is stored."""

import asyncio
import time
import zlib
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from starlette.datastructures import QueryParams
from starlette.requests import Request as HttpRequest

from thawline.config import Config
from thawline.console.search import item_by_id, search
from thawline.domain import clock
from thawline.domain.errors import InvalidInput, NotFound, Unavailable
from thawline.domain.log import Item
from thawline.domain.records import Event
from thawline.pipeline import Request
from thawline.pipeline.session import with_clicks
from thawline.service import Service
from thawline.state import Catalogue, User

_FIELDS = "user", "interests", "filter", "placement", "variant", "why_not", "draw", "llm", "more"
_EVENTS_SHOWN = 8
_MORE_EVENTS_SHOWN = 200
_INTERESTS_SHOWN = 5
_USERS_SUGGESTED = 6
_MATCHES_EXPLAINED = 5
_TIMEOUT = 10.0


async def page(service: Service, http: HttpRequest) -> dict[str, Any]:
    form = {field: http.query_params.get(field, "") for field in _FIELDS}
    form["placement"] = form["placement"] or "default"
    clicks = _clicks(http.query_params)

    def link(**changes: object) -> str:
        fields = {**form, "click": clicks, **changes}
        return "?" + urlencode({name: each for name, each in fields.items() if each}, doseq=True)

    context = {
        "form": form,
        "clicks": clicks,
        "link": link,
        "placements": list(service.config.placements),
        "variants": _variants(service.config, form["placement"]),
        "users": await _latest_users(service),
    }
    try:
        asked_about = await _asked_about(service.engine.catalogue, form["why_not"])
        request = _request(form, clicks, asked_about)
        request.check()
        context |= await _dry_run(service, request)
    except (InvalidInput, NotFound) as error:
        return context | {"error": error}
    most = _MORE_EVENTS_SHOWN if form["more"] else _EVENTS_SHOWN
    return context | await _history(service, request, most) | {"asked_about": asked_about}


def _clicks(query: QueryParams) -> list[str]:
    """The form sends them along, but they belong to the user whom it was drawn for."""
    user = query.get("user", "")
    return query.getlist("click") if query.get("clicks_of", user) == user else []


async def _asked_about(catalogue: Catalogue, text: str) -> list[Item]:
    if item := item_by_id(catalogue, text):
        return [item]
    return (await search(catalogue, text, _MATCHES_EXPLAINED))[0]


def _request(form: dict[str, str], clicks: list[str], asked_about: list[Item]) -> Request:
    return Request(
        form["user"],
        placement=form["placement"],
        filter=form["filter"],
        recent_item_ids=clicks,
        recent_are_new=True,
        interests=[each.strip() for each in form["interests"].split(",") if each.strip()],
        explain=True,
        why_not=[item.item_id for item in asked_about],
        variant=form["variant"],
        dry_run=not form["llm"],
        seed=zlib.crc32(repr((form["user"], clicks, form["draw"])).encode()),
    )


async def _dry_run(service: Service, request: Request) -> dict[str, Any]:
    deadline, user = time.monotonic() + _TIMEOUT, User.unknown(request.user_id)
    with suppress(Unavailable):  # the answer says so too
        user = await service.recommender.user(user.user_id, deadline) if user.user_id else user
    answer = await service.recommender.recommend(request, deadline, record=False)
    engine, now = service.engine, clock.now()
    history = with_clicks(user.history, engine.catalogue.numbers(request.recent_item_ids), now)
    assignment = engine.assigner.assign(request, user._replace(history=history), now)
    placement = assignment.placement if assignment else engine.placement(request.placement)
    taste = engine.interests.taste(history)
    interests = [
        (name, share, taste.long_term.get(name, 0)) for name, share in taste.recent.items()
    ]
    return {
        "answer": answer,
        "items": [engine.catalogue[item] for item in answer.items.tolist()],
        "routes": placement.routes,
        "interests": interests[:_INTERESTS_SHOWN],
        "shift": taste.shift,
        "stated": [*request.interests, *user.interests],
    }


async def _history(service: Service, request: Request, most: int) -> dict[str, Any]:
    """Newest first. `events` is None while the database is unavailable."""
    events, next_page = None if request.user_id else list[Event](), ""
    if request.user_id and not service.reloader.tailer.cut_off:
        with suppress(Unavailable):
            events, next_page = await service.user_events(request.user_id, (), most, "")
    catalogue = service.engine.catalogue
    return {
        "pretend": [catalogue[item] for item in catalogue.numbers(request.recent_item_ids)[::-1]],
        "events": events and [(e, item_by_id(catalogue, e.item_id)) for e in events],
        "has_earlier": bool(next_page),
    }


async def _latest_users(service: Service) -> list[str]:
    if not service.reloader.tailer.cut_off:
        with suppress(Unavailable):
            return (await asyncio.to_thread(service.store.latest_user_ids))[:_USERS_SUGGESTED]
    return []


def _variants(config: Config, placement: str) -> list[str]:
    running = [
        experiment
        for experiment in config.unshipped_experiments.values()
        if experiment.placement == placement and clock.now() < experiment.period[1]
    ]
    return list(dict.fromkeys(variant.name for each in running for variant in each.variants))
