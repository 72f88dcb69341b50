import asyncio
import hashlib
import logging
import random
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from cachetools import TTLCache

from thawline.plugin import (
    Changes,
    Floats,
    Item,
    Label,
    LlmClient,
    NoAnswer,
    Query,
    Ranking,
    Strategy,
    quote,
    text_of,
)
from thawline_plugins.llm import prompts
from thawline_plugins.llm.cache import AnswerCache, Call, LlmAnswer, picks_of
from thawline_plugins.llm.options import RankerOptions

log = logging.getLogger(__name__)

_RRF_K = 10  # the constant of reciprocal rank fusion
_QUEUED_PER_SLOT = 8
_DEADLINE_MARGIN = 0.05  # seconds of a deadline that are left for the rest of the request
_MAX_INTERESTS = 10


class Llm(Strategy):
    """Has a model rank its sources' best items, in the background, and fuses the two orders."""

    options: RankerOptions
    needs_sources = True
    prefetches = True
    reads_events = False

    def setup(self) -> None:
        size, seconds = self.options.cache_size, self.options.cache_seconds
        self.timeout = self.options.wait + 1
        self._template = prompts.load(self.options.template)
        self._client = LlmClient(self.options, self.host)
        self._cache = AnswerCache(size, seconds)
        self._phrases: TTLCache[bytes, list[str]] = TTLCache(size, seconds)
        self._calls: set[Call] = set()

    def update(self, changes: Changes) -> None:
        for user_id in changes.erased_users:
            self._cache.forget(user_id)

    async def recommend(self, query: Query) -> Ranking:
        if not len(query.table.items):
            return Ranking.empty()
        prior = (1 / (_RRF_K + query.table.ranks)).mean(axis=1)
        answer = await self._answer(query, prior)
        if query.prefetch:
            return Ranking.empty()
        self.host.count("lists")
        if answer.picks:
            self.host.count("ranked_lists")
        else:
            query.degrade(f"{self.name} {answer.failure}")
        return self._fuse(query, prior, answer.picks)

    async def _answer(self, query: Query, prior: Floats) -> LlmAnswer:
        """Eligible picks: from this prompt's answer, else the user's last, else after a wait."""
        best = query.table.items[np.argsort(-prior, kind="stable")].tolist()
        shortlist = [item for item in best if _has_text(self.catalogue[item])]
        call, failure = self._find_or_start_call(query, shortlist[: self.options.shortlist])
        picks = _eligible(query, picks_of(call) if call else ())
        picks = picks or _eligible(query, self._cache.latest(query.user_id))
        if picks or call is None or query.prefetch:
            return LlmAnswer(picks, failure)
        wait = min(self.options.wait, query.deadline - time.monotonic() - _DEADLINE_MARGIN)
        if wait > 0:
            await asyncio.wait([call], timeout=wait)
        if not call.done() or call.cancelled():
            return LlmAnswer(failure="has not answered yet")
        answer = call.result()
        return LlmAnswer(_eligible(query, answer.picks), answer.failure or "has no eligible pick")

    def _find_or_start_call(self, query: Query, shortlist: list[int]) -> tuple[Call | None, str]:
        """Join or start the call for this request, or say why not."""
        if not shortlist:
            return None, "has no titles to rank"
        user = self._describe_user(query)
        user_key = _digest(user)
        if (call := self._cache.find(user_key, shortlist)) is None:
            if query.dry_run:
                return None, "is not asked in a dry run"
            busy = len(self._calls) >= _QUEUED_PER_SLOT * self.options.concurrency
            if failure := self._client.unavailable or ("is too busy" if busy else ""):
                self.host.count("skipped_calls")
                return None, failure
            call = asyncio.ensure_future(self.host.spawn(self._ask(query, user, shortlist)))
            self._calls.add(call)
            call.add_done_callback(self._calls.discard)
            self._cache.put(user_key, shortlist, call)
        if query.user_id and not query.dry_run:
            self._cache.track_user(query.user_id, user_key, call)
        return call, ""

    def _describe_user(self, query: Query) -> dict[str, Any]:
        """All that the model ever learns about a user."""
        latest = query.history.items[::-1][: self.options.history][::-1].tolist()
        return {
            "profile": prompts.allowed(query.profile, self.options.profile_fields),
            "context": prompts.allowed(query.context, self.options.context_fields),
            "interests": [quote(text) for text in query.interests[:_MAX_INTERESTS]],
            "history": [text for text in self._describe(latest) if text],
        }

    def _describe(self, items: Sequence[int]) -> list[str]:
        return [prompts.describe(self.catalogue[item]) for item in items]

    async def _ask(self, query: Query, user: dict[str, Any], shortlist: list[int]) -> LlmAnswer:
        try:
            if self.options.search and user["interests"]:
                found = await self._search(query, user["interests"], shortlist)
                shortlist = list(dict.fromkeys(found + shortlist))[: self.options.shortlist]
            # Models favour the top of a list. The seed makes equal requests equal prompts.
            items = random.Random(_digest(user)).sample(sorted(shortlist), size := len(shortlist))
            count = min(prompts.PICKS, size)
            prompt = self._template.render(user, candidates=self._describe(items), count=count)
            rows = await self._client.ask(
                prompt,
                prompts.ranking_schema(size),
                lambda text: prompts.read_ranking(text, size) or None,
            )
        except NoAnswer as error:
            return LlmAnswer(failure=str(error))
        except Exception as error:
            log.exception("%s could not ask its model", self.name)
            self.host.count("failures")
            return LlmAnswer(failure=f"raised {type(error).__name__}")
        return LlmAnswer([items[row] for row in rows])

    async def _search(self, query: Query, interests: list[str], examples: list[int]) -> list[int]:
        """Up to half a shortlist, shared among the phrases that the model thinks of."""
        if (phrases := self._phrases.get(key := _digest(interests))) is None:
            prompt = prompts.search_prompt(interests, self._describe(examples[:5]))
            try:
                phrases = await self._client.ask(
                    prompt,
                    prompts.phrases_schema(),
                    lambda text: prompts.read_phrases(text) or None,
                )
            except NoAnswer:
                return []
            self._phrases[key] = phrases
        half, found = self.options.shortlist // 2, list[int]()
        for phrase in phrases:
            likeness = self.catalogue.likeness(np.zeros(0, np.int64), np.ones(1), [phrase])
            matches = query.top(*likeness.nearest(query.limit)).items
            found += matches[: max(half // len(phrases), 1)].tolist()
        return found[:half]

    def _fuse(self, query: Query, prior: Floats, picks: Sequence[int]) -> Ranking:
        table, weight = query.table, self.options.weight if picks else 0.0
        # Even at a weight of 1, the sources order what the model left out.
        scores = dict(zip(table.items.tolist(), max(1 - weight, 1e-6) * prior, strict=True))
        for rank, item in enumerate(picks):
            scores[item] = scores.get(item, 0.0) + weight / (_RRF_K + rank)
        ranking = table.credit(query.top(list(scores), list(scores.values())))
        ranking.source = _override_label(picks, self.name, ranking.source)
        ranking.reason = _override_label(picks, _reason(query), ranking.reason)
        return ranking


def _override_label(items: Sequence[int], text: str, rest: Label) -> Label:
    return lambda item: text if item in items else text_of(rest, item)


def _reason(query: Query) -> str:
    if len(query.history.items):
        return "Picked from what you chose so far"
    return "Picked for your interests" if query.interests else "Picked for you"


def _has_text(item: Item) -> bool:
    return bool(item.title or item.text or item.categories)


def _digest(value: object) -> bytes:
    return hashlib.blake2b(repr(value).encode(), digest_size=16).digest()


def _eligible(query: Query, items: Sequence[int]) -> list[int]:
    return [item for item, allowed in zip(items, query.allows(items), strict=True) if allowed]
