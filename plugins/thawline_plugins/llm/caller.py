"""Makes the ranker's calls, in the background."""

import asyncio
import logging
import random
import time
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from cachetools import TTLCache

from thawline.plugin import Catalogue, Host, LlmClient, NoAnswer, Query, quote
from thawline_plugins.llm import prompts
from thawline_plugins.llm.cache import Call
from thawline_plugins.llm.options import RankerOptions

log = logging.getLogger(__name__)

_QUEUED_PER_SLOT = 8
_TIMED_CALLS = 20


class Caller:
    def __init__(self, options: RankerOptions, catalogue: Catalogue, host: Host) -> None:
        self._options, self._catalogue, self._host = options, catalogue, host
        self._template = prompts.load(options.template)
        self._client = LlmClient(options, host)
        self._phrases: TTLCache[bytes, list[str]] = TTLCache(
            options.cache_size, options.cache_seconds
        )
        self._running: set[asyncio.Future[None]] = set()
        self._durations: deque[float] = deque(maxlen=_TIMED_CALLS)

    @property
    def unavailable(self) -> str:
        """Why no call can start now; empty if one can."""
        busy = len(self._running) >= _QUEUED_PER_SLOT * self._options.concurrency
        return self._client.unavailable or ("is too busy" if busy else "")

    def start(self, query: Query, user: dict[str, Any], shortlist: list[int]) -> Call:
        call = Call(frozenset(shortlist), _reason(user), time.monotonic())
        call.task = asyncio.ensure_future(self._host.spawn(self._run(call, query, user, shortlist)))
        self._running.add(call.task)
        call.task.add_done_callback(self._running.discard)
        return call

    async def wait(self, call: Call, seconds: float) -> None:
        """Not if even the quickest of the latest calls would come too late."""
        earliest = call.started + min(self._durations, default=0)
        if call.task and seconds > max(earliest - time.monotonic(), 0):
            await asyncio.wait([call.task], timeout=seconds)

    def describe(self, items: Sequence[int]) -> list[str]:
        return [prompts.describe(self._catalogue[item]) for item in items]

    async def _run(
        self, call: Call, query: Query, user: dict[str, Any], shortlist: list[int]
    ) -> None:
        try:
            if self._options.search and user["interests"]:
                found = await self._search(query, user["interests"], shortlist)
                shortlist = list(dict.fromkeys(found + shortlist))[: self._options.shortlist]
            call.picks = await self._rank(user, shortlist)
            self._durations.append(time.monotonic() - call.started)
        except NoAnswer as error:
            call.failure = str(error)
        except Exception as error:
            log.exception("the LLM %s could not be asked", self._options.model)
            self._host.count("failures")
            call.failure = f"raised {type(error).__name__}"

    async def _rank(self, user: dict[str, Any], shortlist: list[int]) -> list[int]:
        # Models favour the top of a list. The seed makes equal requests equal prompts.
        size, about = len(shortlist), self._options.about
        items = random.Random(prompts.digest(user)).sample(sorted(shortlist), size)
        prompt = self._template.render(
            user,
            about=about and quote(about, len(about)),
            candidates=self.describe(items),
            count=min(prompts.PICKS, size),
        )
        read = partial(prompts.read_ranking, size=size)
        rows = await self._client.ask(prompt, prompts.ranking_schema(size), read)
        return [items[row] for row in rows]

    async def _search(self, query: Query, interests: list[str], examples: list[int]) -> list[int]:
        """Up to half a shortlist, shared among the phrases that the model thinks of."""
        if (phrases := self._phrases.get(key := prompts.digest(interests))) is None:
            prompt = prompts.search_prompt(interests, self.describe(examples[:5]))
            try:
                phrases = await self._client.ask(
                    prompt, prompts.phrases_schema(), prompts.read_phrases
                )
            except NoAnswer:
                return []
            self._phrases[key] = phrases
        half, found = self._options.shortlist // 2, list[int]()
        for phrase in phrases:
            likeness = self._catalogue.likeness(np.zeros(0, np.int64), np.ones(1), [phrase])
            matches = query.top(*likeness.nearest(query.limit)).items
            found += matches[: max(half // len(phrases), 1)].tolist()
        return found[:half]


def _reason(user: dict[str, Any]) -> str:
    if user["history"]:
        return "Picked from what you chose so far"
    return "Picked for your interests" if user["interests"] else "Picked for you"
