import time
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from thawline.plugin import Changes, Floats, Item, Label, Query, Ranking, Strategy, quote, text_of
from thawline_plugins.llm import prompts
from thawline_plugins.llm.cache import Call, CallCache
from thawline_plugins.llm.caller import Caller
from thawline_plugins.llm.options import RankerOptions
from thawline_plugins.llm.weight import LearntWeight

_RRF_K = 10  # the constant of reciprocal rank fusion
_DEADLINE_MARGIN = 0.05  # seconds of a deadline that are left for the rest of the request
_MAX_INTERESTS = 10
_NEWEST = 1_000
_MAX_UNSEEN = 10  # events that may have come since a call, for it to be found at all


class _Found(NamedTuple):
    key: Hashable
    call: Call
    is_current: bool
    """Too little has changed since to be worth a new call."""


class Llm(Strategy):
    """Has a model rank its sources' best items, in the background, and fuses the two orders."""

    options: RankerOptions
    needs_sources = True
    prefetches = True
    reads_events = False  # only clicks on the lists of this very process are votes

    def setup(self) -> None:
        options = self.options
        size, seconds = options.cache_size, options.cache_seconds
        self.timeout = options.wait + 1
        # The model can pick only what the sources found, and they need the reading to find it.
        self.reading_wait = dict.fromkeys(options.wait_placements, options.wait / 2)
        self._caller = Caller(options, self.catalogue, self.host)
        self._cache = CallCache(size, seconds)
        model = prompts.digest((options.model, options.template, options.parameters)).hex()
        self._weight = LearntWeight(self.host, model, size, seconds)

    def update(self, changes: Changes) -> None:
        for event in changes.events:
            self._weight.observe(event)
        for user_id in changes.erased_users:
            self._cache.forget(user_id)
            self._weight.forget(user_id)

    async def recommend(self, query: Query) -> Ranking:
        prior = (1 / (_RRF_K + query.table.ranks)).mean(axis=1)
        order = query.table.items[np.argsort(-prior, kind="stable")].tolist()
        proposed = self._shortlist(order)
        shortlist = proposed if len(order) >= query.count else self._topped_up(query, proposed)
        weight, interleaves = self.options.weight, False
        if weight is None:
            self._weight.sync_if_due()
            weight, interleaves = self._weight.value, self._weight.interleaves(query.user_id)
        call = await self._answer(query, shortlist) if weight or interleaves else None
        if query.prefetch:
            return Ranking.empty()
        self.host.count("lists")
        if not (call and (picks := _eligible(query, call.picks or ()))):
            return query.table.credit(query.top(query.table.items, prior))
        self.host.count("ranked_lists")
        by_model = _model_order(proposed, call, picks)
        if interleaves and len(order) >= query.count:
            ranking = _fuse(query, prior, self._weight.draft(query, by_model, order), 1.0)
        else:
            ranking = _fuse(query, prior, by_model, weight)
        ranking.source = _override_label(picks, self.name, ranking.source)
        ranking.reason = _override_label(picks, call.reason, ranking.reason)
        return ranking

    def _shortlist(self, items: list[int]) -> list[int]:
        return [item for item in items if _has_text(self.catalogue[item])][: self.options.shortlist]

    def _topped_up(self, query: Query, proposed: list[int]) -> list[int]:
        """Before any event the sources may have nothing, and the newest items are then offered."""
        size, pool = len(self.catalogue), query.candidates
        pool = np.arange(max(size - _NEWEST, 0), size) if pool is None else pool
        newest = query.top(pool, self.catalogue.publish_times[pool]).items.tolist()
        return self._shortlist(list(dict.fromkeys(proposed + newest)))

    async def _answer(self, query: Query, shortlist: list[int]) -> Call | None:
        """The answer for the user as they are now, or else one from a few clicks ago."""
        stated = self._stated(query)
        found = list(self._earlier_calls(query, stated, shortlist))
        call, failure = self._current_call(query, stated, shortlist, found)
        if query.prefetch or (call and call.picks is not None):
            return call
        earlier = next((each.call for each in found if _has_picks(query, each.call)), None)
        named = self.options.wait_placements
        if call and self.options.wait and (query.placement in named if named else not earlier):
            left = query.deadline - time.monotonic() - _DEADLINE_MARGIN
            await self._caller.wait(call, min(self.options.wait, left))
            if call.picks is not None:
                return call
            failure = call.failure or "has not answered yet"
        # An answer that nobody meant to wait for is no failure, or no first list would count.
        if failure and not earlier:
            query.degrade(f"{self.name} {failure}")
        return earlier

    def _current_call(
        self, query: Query, stated: dict[str, Any], shortlist: list[int], found: list[_Found]
    ) -> tuple[Call | None, str]:
        """Join or start it, and say why there is none, or why the last attempt failed."""
        if not shortlist:
            return None, "has no titles to rank"
        for key, call, is_current in found:
            if is_current and not call.failure:
                self._cache.track("" if query.dry_run else query.user_id, key)
                return call, ""
        if query.dry_run:
            return None, "is not asked in a dry run"
        if failure := self._caller.unavailable:
            self.host.count("skipped_calls")
            return None, failure
        latest = self._latest(query, len(query.history.items))
        history = [text for text in self._caller.describe(latest) if text]
        call = self._caller.start(query, stated | {"history": history}, shortlist)
        self._cache.put(key := (_digest(stated), latest), call)
        self._cache.track(query.user_id, key)
        return call, next((each.call.failure for each in found if each.is_current), "")

    def _earlier_calls(
        self, query: Query, stated: dict[str, Any], shortlist: list[int]
    ) -> Iterator[_Found]:
        """Those about the same statements and the start of the same history, latest first."""
        size = len(query.history.items) if self.options.history else 0
        # A call that an upsert started knew no context, which matters little beside the rest.
        digests = dict.fromkeys((_digest(stated), _digest(stated | {"context": {}})))
        for known in range(size, max(size - _MAX_UNSEEN, 0) - 1, -1):
            is_personal = bool(known or stated["interests"] or stated["profile"])
            for digest in islice(digests, None if is_personal else 1):
                key = digest, self._latest(query, known)
                for call in self._cache.get(key):
                    if known == size:
                        is_current = 2 * len(call.offered.intersection(shortlist)) >= len(shortlist)
                    else:
                        is_current = is_personal and self._outlasts(call, query, known)
                    is_used_up = bool(call.picks) and not _has_picks(query, call)
                    yield _Found(key, call, is_current and not is_used_up)

    def _outlasts(self, call: Call, query: Query, known: int) -> bool:
        """Whether a call holds after the later events. A click on its own pick only confirms it."""
        history = query.history
        is_news = ~np.isin(history.items[known:], call.picks or ())
        if history.weights[known:][is_news].sum() >= self.options.change:
            return False
        return bool(2 * query.allows(list(call.offered)).sum() >= len(call.offered))

    def _stated(self, query: Query) -> dict[str, Any]:
        """With the latest titles, all that the model ever learns about a user."""
        interests = {text.lower(): quote(text) for text in query.interests[:_MAX_INTERESTS]}
        return {
            "profile": prompts.allowed(query.profile, self.options.profile_fields),
            "context": prompts.allowed(query.context, self.options.context_fields),
            "interests": sorted(interests.values(), key=str.lower),
        }

    def _latest(self, query: Query, end: int) -> tuple[int, ...]:
        return tuple(query.history.items[max(end - self.options.history, 0) : end].tolist())


def _model_order(shortlist: list[int], call: Call, picks: list[int]) -> list[int]:
    """An item that came into the shortlist after the call was not passed over, so it stays put."""
    left = iter(picks)
    placed = [next(left, None) if item in call.offered else item for item in shortlist]
    return list(dict.fromkeys(item for item in (*placed, *left) if item is not None))


def _fuse(query: Query, prior: Floats, order: Sequence[int], weight: float) -> Ranking:
    # Even at a weight of 1, the sources order what the model left out.
    scores = dict(zip(query.table.items.tolist(), max(1 - weight, 1e-6) * prior, strict=True))
    for rank, item in enumerate(order):
        scores[item] = scores.get(item, 0.0) + weight / (_RRF_K + rank)
    return query.table.credit(query.top(list(scores), list(scores.values())))


def _override_label(items: Sequence[int], text: str, rest: Label) -> Label:
    return lambda item: text if item in items else text_of(rest, item)


def _digest(stated: dict[str, Any]) -> bytes:
    return prompts.digest(repr(stated).lower())


def _has_text(item: Item) -> bool:
    return bool(item.title or item.text or item.categories)


def _has_picks(query: Query, call: Call) -> bool:
    return bool(call.picks and _eligible(query, call.picks))


def _eligible(query: Query, items: Sequence[int]) -> list[int]:
    return [item for item, allowed in zip(items, query.allows(items), strict=True) if allowed]
