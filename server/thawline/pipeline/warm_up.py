"""Numba compiles a kernel at its first call, which must not be a caller's."""

import asyncio
import math
from contextlib import closing

import numpy as np

from thawline.config import Route
from thawline.domain.log import Entries, Item, LoggedEvent, Served
from thawline.domain.records import CLICK, IMPRESSION, RATING
from thawline.pipeline import fatigue
from thawline.pipeline.context import RequestContext
from thawline.pipeline.engine import Engine
from thawline.pipeline.recommend import recommend
from thawline.pipeline.request import Request
from thawline.plugin import History, Ranking
from thawline.state import User

_ITEMS = 40
"""Enough for a history to be searched for a shift of interest, and for some to remain unseen."""


def warm_up(engine: Engine, now: int) -> None:
    """Run the inline plugins. Call it on a thread, before the engine serves.

    The real engine may be empty, and must learn only what is true. So a scratch one learns
    made-up events and answers too.
    """
    inline = [name for name in engine.config.strategies if _is_inline(engine, name)]
    rerankers = [name for name in engine.config.rerankers if _is_inline(engine, name)]
    default = engine.placement("default")
    plain = {"fallback": (), "rerank": tuple(rerankers), "filter": "", "max_age": None}
    placements = {
        name: default.model_copy(update={"routes": (Route(name="all", use=name),), **plain})
        for name in inline
    }
    config = engine.config.model_copy(update={"placements": placements, "experiments": {}})
    items = [
        Item(n, str(n), title=f"word {n}", categories=(str(n % 2),), added_time=now, position=1)
        for n in range(_ITEMS)
    ]
    with closing(Engine(config, [], {})) as scratch:
        kinds = (CLICK, None), (CLICK, None), (RATING, 1.0), (IMPRESSION, None)
        events = [
            LoggedEvent(2 + n, str(n // 20), n % 23, kinds[n % 4][0], now, kinds[n % 4][1], "list")
            for n in range(200)
        ]
        users = {event.user_id: User.unknown(event.user_id) for event in events}
        end = events[-1].position + 1
        scratch.apply(Entries(end, end, items, events, [Served("", now, [0], [1.0], end)]), users)
        for each in scratch, engine:
            contexts = [
                RequestContext(each, request, user, now, placement=placement)
                for placement in placements.values()
                for request in _requests(each)
                for user in _users(each, now)
            ]
            asyncio.run(recommend(contexts))
    fatigue.demote(Ranking(np.arange(1), np.zeros(1)), bytes(4), 1.0)


def _is_inline(engine: Engine, name: str) -> bool:
    runner = engine.plugins.get(name)
    return bool(runner and runner.inline and all(_is_inline(engine, s) for s in runner.sources))


def _requests(engine: Engine) -> list[Request]:
    ids = engine.catalogue.ids[:_ITEMS]
    return [Request(), Request(interests=["word"], recent_item_ids=ids[-1:], candidate_ids=ids)]


def _users(engine: Engine, now: int) -> list[User]:
    items = list(range(min(len(engine.catalogue), _ITEMS // 2))) * 2
    steps = [(item, now, 1.0 if item % 4 else -1.0, math.nan, True) for item in items]
    return [User.unknown(""), User("", "", history=History.of(steps))]
