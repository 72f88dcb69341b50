"""Numba compiles a kernel at its first call, which must not be a caller's."""

import asyncio
import math
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace

import numpy as np

from thawline.config import Config, Placement, Route
from thawline.domain.log import Entries, Item, LoggedEvent, Served
from thawline.domain.records import CLICK, IMPRESSION, PURCHASE, RATING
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
    with closing(Engine(_inline_config(engine), [], {})) as scratch:
        entries = _made_up_log(now)
        scratch.apply(
            entries, {each.user_id: User.unknown(each.user_id) for each in entries.events}
        )
        for each in scratch, engine:
            contexts = [
                RequestContext(each, request, user, now, placement=placement)
                for placement in _placements(each, _inline(each, each.config.strategies)).values()
                for request in _requests(each)
                for user in _users(each, now)
            ]
            asyncio.run(recommend(contexts))
    History.of().events()
    fatigue.demote(Ranking(np.arange(1), np.zeros(1)), bytes(4), 1.0)


def _inline_config(engine: Engine) -> Config:
    """The inline plugins in use. An inline strategy stands in for each source that is not."""
    specs = {
        name: spec for name, spec in engine.config.strategies.items() if name in engine.plugins
    }
    leaves = [specs[name] for name in _inline(engine, specs) if not specs[name].sources]
    specs = {
        name: spec if engine.plugins[name].inline else leaves[0]
        for name, spec in specs.items()
        if leaves
    }
    changes = {"strategies": specs, "placements": _placements(engine, specs), "experiments": {}}
    return engine.config.model_copy(update=changes)


def _inline(engine: Engine, names: Iterable[str]) -> list[str]:
    """Those that are in use, and wait for nothing."""
    runners = [engine.plugins[name] for name in names if name in engine.plugins]
    return [
        each.name
        for each in runners
        if each.inline and _inline(engine, each.sources) == list(each.sources)
    ]


def _placements(engine: Engine, strategies: Iterable[str]) -> dict[str, Placement]:
    rerank = tuple(_inline(engine, engine.config.rerankers))
    return {
        name: Placement(routes=(Route(name="all", use=name),), rerank=rerank) for name in strategies
    }


def _made_up_log(now: int) -> Entries:
    items = [
        Item(
            number,
            str(number),
            title=f"word {max(number, 1)}",
            categories=(str(number % 2),),
            embedding=np.ones(2, "<f4").tobytes() if number == _ITEMS - 1 else b"",
            added_time=now,
            position=1,
        )
        for number in range(_ITEMS)
    ]
    kinds = (CLICK, None), (PURCHASE, None), (RATING, 1.0), (IMPRESSION, None)
    events = [
        LoggedEvent(2 + n, str(n // 20), n % 23, kinds[n % 4][0], now, kinds[n % 4][1], "list")
        for n in range(200)
    ]
    end = events[-1].position + 1
    return Entries(end, end, items, events, [Served("", now, [0], [1.0], end)])


def _requests(engine: Engine) -> list[Request]:
    ids = engine.catalogue.ids[:_ITEMS]
    session = Request(interests=["word"], recent_item_ids=ids[-1:], diversity=0.5)
    return [Request(), session, replace(session, candidate_ids=ids)]


def _users(engine: Engine, now: int) -> list[User]:
    items = list(range(min(len(engine.catalogue), _ITEMS // 2))) * 2
    steps = [(item, now, 1.0 if item % 4 else -1.0, math.nan, True) for item in items]
    streak = [(item, now, 1.0, math.nan, True) for item in items if item % 2]
    return [User("", "", history=History.of(each)) for each in ([], steps, streak)]
