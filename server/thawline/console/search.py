"""Finds items by id or by words of their title, in the catalogue that is in memory."""

import heapq
import re
import unicodedata

from thawline.domain.log import Item
from thawline.domain.time_slice import TimeSlice
from thawline.domain.validation import check_text
from thawline.state import Catalogue

_LONGEST_QUERY = 500
_ITEMS_A_STEP = 500
_WORD = re.compile(r"\w+")
_ACCENTS = re.compile("[\u0300-\u036f]")

_Rank = tuple[int, int, int]


def item_by_id(catalogue: Catalogue, text: str) -> Item | None:
    """An id may have spaces of its own, but more often they were copied along with it."""
    numbers = catalogue.numbers([text, text.strip()])
    return catalogue[numbers.item(0)] if len(numbers) else None


async def search(catalogue: Catalogue, text: str, limit: int) -> tuple[list[Item], int]:
    """The best of the items whose title holds every word, and how many there are."""
    check_text("the search", text, _LONGEST_QUERY)
    if not (words := _WORD.findall(_folded(text))):
        return [], 0
    best: list[_Rank] = []
    longest, count, time_slice = max(words, key=len), 0, TimeSlice()
    for first in range(0, len(catalogue), _ITEMS_A_STEP):
        titles = map(_folded, catalogue.items.titles(slice(first, first + _ITEMS_A_STEP)))
        ranks = [
            _rank(words, title, number)
            for number, title in enumerate(titles, first)
            if longest in title and all(map(title.__contains__, words))
        ]
        best, count = heapq.nsmallest(limit, best + ranks), count + len(ranks)
        if time_slice.is_over:
            await time_slice.pause()
    return [catalogue[rank[-1]] for rank in best], count


def _rank(words: list[str], title: str, number: int) -> _Rank:
    """Whole words come before parts of words, and then short titles first."""
    return len(set(words).difference(_WORD.findall(title))), len(title), number


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()
