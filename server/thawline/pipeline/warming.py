"""Numba compiles at the first call, which must not be a caller's."""

import asyncio
import math

import numpy as np

from thawline.domain.log import Entries, Item, LoggedEvent
from thawline.domain.records import CLICK
from thawline.pipeline.engine import Engine
from thawline.pipeline.fatigue import demote
from thawline.pipeline.request import Request
from thawline.plugin import History
from thawline.state import User

_VISITS = 12
"""Enough for the history to be searched for a shift of interest."""


def warm_up(engine: Engine, now: int) -> None:
    """Run the inline plugins once. Call it on a thread, before the engine serves."""
    asyncio.run(_ask(engine, now))
    if all(node.direct for node in engine.nodes.values() if node.learns):
        _learn(engine, now)


async def _ask(engine: Engine, now: int) -> None:
    items = range(min(len(engine.catalogue), 3))
    history = History.of()
    for item in [*items] * _VISITS:
        history = history.add((item, now, 1.0, math.nan, True))
    placement = engine.placement("default")
    for user in User.unknown(""), User("", "", history=history):
        run = engine.begin(Request(), placement, user, now)
        run.rules.allows(run.rules.any_besides(history.items, 1))
        ranking = run.query.top(items, np.ones(len(items)))
        for name in engine.nodes:
            if name in engine.config.rerankers:
                if engine.nodes[name].direct and len(ranking):
                    await run.rerank(name, ranking)
            elif all(node.direct for node in engine.beneath(name)):
                ranking = max(ranking, await run.rank(name), key=len)
        demote(ranking, bytes(4), 1.0)


def _learn(engine: Engine, now: int) -> None:
    """Updates are tried on a scratch engine, since the real one must learn only what is true."""
    scratch = Engine(engine.config, [Item(number, str(number)) for number in range(3)], {})
    events = [LoggedEvent(number + 1, "", number, CLICK, now) for number in range(3)]
    scratch.apply(Entries(3, 3, events=events), {"": User.unknown("")})
    scratch.close()
