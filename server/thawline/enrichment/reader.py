"""Gets notes on one batch out of a model that may fail, skip items or take orders from them."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial

from thawline.config.llm import LlmSettings
from thawline.domain.log import Item
from thawline.domain.notes import Notes
from thawline.enrichment import injection, prompt
from thawline.plugin import Host, LlmClient, NoAnswer
from thawline.plugin.llm.endpoint import NotBilled

_MAX_WAITS = 5
_FIRST_SPARE_CALLS, _SPARE_CALLS_A_BATCH = 16.0, 0.2

ByItem = dict[int, Notes]


class Reader:
    def __init__(self, settings: LlmSettings, host: Host) -> None:
        self.client = LlmClient(settings, host)
        self.failure = ""
        """Why the latest call that reached the model's server failed."""
        self._settings = settings
        self._has_answered = False
        self._wait_until = 0.0
        self._spare_calls = _FIRST_SPARE_CALLS
        """What skewed and empty answers may still cost, which keeps the bill near its estimate."""

    async def read(self, items: Sequence[Item]) -> ByItem:
        """An item that is missing from the result should be tried again later."""
        self._spare_calls += _SPARE_CALLS_A_BATCH
        notes = await self._checked(items, await self._complete(items))
        if len(items) == 1 and injection.gives_instructions(items[0].excerpt):
            return _capped(notes)
        return notes

    async def _checked(self, items: Sequence[Item], notes: ByItem) -> ByItem:
        """Read a skewed batch again in two parts, to free the others from the item behind it."""
        if not (injection.is_skewed(notes.values()) and self._may_spend(2)):
            return notes
        winners = {number: each for number, each in notes.items() if each.appeal}
        if 0 < len(winners) < len(notes):
            others = await self._complete([item for item in items if item.number not in winners])
            is_cause = any(each.appeal for each in others.values())
            return others | (_capped(winners) if is_cause else winners) if others else {}
        halves = _halves(items)
        first, second = await asyncio.gather(*map(self._complete, halves))
        if len({each.appeal for each in (*notes.values(), *(first | second).values())}) == 1:
            return first | second  # the model means it
        return await self._checked(halves[0], first) | await self._checked(halves[1], second)

    async def _complete(self, items: Sequence[Item]) -> ByItem:
        """Ask again for what was left out, and in halves for what failed."""
        try:
            notes = await self._ask(items)
        except NoAnswer as error:
            if self.client.unavailable:
                return {}
            if len(items) > 1:  # it may be too long for the model, or one item may be refused
                return await self._in_halves(items)
            is_outage = isinstance(error, NotBilled) or isinstance(error.__context__, TimeoutError)
            return {} if is_outage else self._declined(items)
        if not notes:
            can_split = len(items) > 1 and self._may_spend(2)
            return await self._in_halves(items) if can_split else self._declined(items)
        self._has_answered = True
        missing = [item for item in items if item.number not in notes]
        return notes | await self._complete(missing) if missing else notes

    async def _in_halves(self, items: Sequence[Item]) -> ByItem:
        first, second = await asyncio.gather(*map(self._complete, _halves(items)))
        return first | second

    def _may_spend(self, calls: int) -> bool:
        allowed = self._spare_calls >= calls
        self._spare_calls -= calls * allowed
        return allowed

    def _declined(self, items: Sequence[Item]) -> ByItem:
        """Empty notes, so that nobody pays to ask again; unless the model says nothing at all."""
        self.failure = self.failure or "gave no usable answer"
        empty = Notes(model=self._settings.model)
        return {item.number: empty for item in items if self._has_answered}

    async def _ask(self, items: Sequence[Item], waits: int = _MAX_WAITS) -> ByItem:
        count, settings = len(items), self._settings
        text = prompt.render([item.excerpt for item in items], settings.about)
        parse = partial(prompt.parse, count=count, model=settings.model)
        try:
            rows = await self.client.ask(
                text, prompt.schema(count), parse, count * prompt.TOKENS_AN_ANSWER
            )
        except NoAnswer as error:
            if error.detail or str(error) != self.client.unavailable or not self.failure:
                self.failure = f"{error}: {error.detail}" if error.detail else str(error)
            now = time.monotonic()
            self._wait_until = max(self._wait_until, now + error.retry_after)
            if not waits or now >= self._wait_until:
                raise
            await asyncio.sleep(self.client.pause)
            return await self._ask(items, waits - 1)
        return {items[row].number: notes for row, notes in rows.items()}


def _halves(items: Sequence[Item]) -> tuple[Sequence[Item], Sequence[Item]]:
    return items[: len(items) // 2], items[len(items) // 2 :]


def _capped(notes: ByItem) -> ByItem:
    return {number: injection.capped(each) for number, each in notes.items()}
