"""Which items to read, in what order and in what company, and what that will cost."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from thawline.config.llm import LlmSettings
from thawline.domain import clock
from thawline.domain.log import Item
from thawline.enrichment import injection, prompt
from thawline.store import Store, unread

_BATCHES_A_ROUND = 32
_BYTES_A_TOKEN = 3


class Cost(NamedTuple):
    items: int
    calls: int
    prompt_tokens: int
    answer_tokens: int


class Backlog:
    def __init__(self, store: Store, settings: LlmSettings, again: bool = False) -> None:
        """With `again`, notes count only if this model wrote them and they have an appeal."""
        self._store, self._settings, self._again = store, settings, again
        self._numbers: list[int] = []
        self._position = 0

    def __len__(self) -> int:
        return len(self._numbers)

    def refresh(self, from_start: bool = False) -> None:
        """Put the items that have changed since the last look at the front."""
        after, head = 0 if from_start else self._position, self._store.head()
        changed = unread.readable(self._store, after, clock.now(), self._again and not after)
        times = {item.number: item.shown_from for item in changed if self._is_unread(item)}
        if times:
            self._numbers = list(dict.fromkeys(chain(self._by_priority(times), self._numbers)))
        self._position = head

    def take(self) -> list[list[Item]]:
        """The next few calls' items, as they stand now. A suspect gets a call to itself."""
        size = self._settings.items_per_call
        numbers = self._numbers[: size * _BATCHES_A_ROUND]
        items = list(filter(self._is_unread, unread.by_number(self._store, numbers)))
        del self._numbers[: len(numbers)]
        suspects = {item.number for item in items if injection.gives_instructions(item.excerpt)}
        plain = [item for item in items if item.number not in suspects]
        return [*_batches(plain, size), *([item] for item in items if item.number in suspects)]

    def cost(self) -> Cost:
        """An estimate for all of the backlog, which this empties."""
        items = calls = size = 0
        while self:
            for batch in self.take():
                text = prompt.render([item.excerpt for item in batch], self._settings.about)
                items, calls, size = items + len(batch), calls + 1, size + len(text.encode())
        return Cost(items, calls, size // _BYTES_A_TOKEN, items * prompt.TOKENS_AN_ANSWER)

    def _is_unread(self, item: Item) -> bool:
        if item.deleted or item.hidden:
            return False
        notes, model = item.notes, self._settings.model
        return not notes or (self._again and (notes.appeal is None or notes.model != model))

    def _by_priority(self, times: dict[int, int]) -> list[int]:
        """The newest and the most shown, in turns."""
        newest = sorted(times, key=lambda number: (times[number], number), reverse=True)
        if len(newest) <= self._settings.items_per_call:
            return newest
        shown = [n for n, _ in unread.times_shown(self._store).most_common() if n in times]
        return [*chain.from_iterable(zip(newest, shown, strict=False)), *newest]


def _batches(items: Sequence[Item], size: int) -> Iterator[list[Item]]:
    return (list(items[first : first + size]) for first in range(0, len(items), size))
