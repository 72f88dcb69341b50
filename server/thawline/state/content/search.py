"""Boolean search of the term index, for the phrases of stated interests."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeVar, cast

import numpy as np
from cachetools import LRUCache

from thawline.domain.log import Item
from thawline.plugin import Floats, Ints, Matches
from thawline.plugin.arrays import NO_ITEMS, read_only
from thawline.state.content.phrases import Phrase, parse
from thawline.state.content.terms import TermIndex
from thawline.state.content.words import (
    CATEGORY,
    FIELD_BITS,
    IN_CATEGORY,
    TITLE,
    Analyzer,
    Entries,
    is_unspaced,
)

_STRENGTHS = np.array([0, 0.6, 0.8, 1, 1])  # by the worst field that holds one of the words
_WEAK = 0.3
_CATEGORY_SIZE = 5  # items with a keyword, from which on it is like a category
_CHARACTERS = 4_000  # read of a request's interests
_POSTINGS = 800_000  # after which no further phrase is searched for
_CACHE_BYTES = 16 << 20
_Value = TypeVar("_Value")
_Fields = np.ndarray[Any, np.dtype[np.uint8]]


class PhraseSearch:
    def __init__(
        self, terms: TermIndex, keywords: TermIndex, analyzer: Analyzer, items: Sequence[Item]
    ) -> None:
        self._terms, self._keywords, self._analyzer, self._items = terms, keywords, analyzer, items
        self._cache: LRUCache[Any, tuple[Any, int]] = LRUCache(_CACHE_BYTES, lambda pair: pair[1])
        self._lock = threading.Lock()
        self.version = 0
        """Raised after each change of the index, which retires what was cached."""

    def wanted(self, texts: Sequence[str]) -> Iterator[Matches]:
        for phrase in self._phrases(texts, negated=False):
            items, strengths = self.cached((phrase, self.version), self._match, phrase)
            yield Matches(phrase.text, read_only(items), read_only(strengths))

    def refused(self, texts: Sequence[str]) -> Ints:
        phrases = tuple(self._phrases(texts, negated=True))
        return self.cached((phrases, self.version), self._union, phrases) if phrases else NO_ITEMS

    def has_negation(self, text: str) -> bool:
        return any(not phrase.category_only for phrase in self._phrases([text], negated=True))

    def cached(self, key: object, make: Callable[[Any], _Value], argument: object) -> _Value:
        with self._lock:
            value, size = self._cache.get(key, (None, 0))
        if value is None:
            value = make(argument)
            parts = value if isinstance(value, tuple | list) else [value]
            size = 500 + 16 * len(repr(key)) + sum(getattr(part, "nbytes", 500) for part in parts)
            with self._lock:
                if size <= _CACHE_BYTES:
                    self._cache[key] = value, size
        return cast(_Value, value)

    def _phrases(self, texts: Sequence[str], negated: bool) -> Iterator[Phrase]:
        characters, budget = _CHARACTERS, _POSTINGS
        for text in texts:
            if (characters := characters - len(text)) < 0 or budget <= 0:
                return
            phrases = self.cached((text, self.version), self._parse, text)
            for phrase, cost in phrases:
                if phrase.negated == negated and budget > 0:
                    yield phrase
                # A list or a negation has also been looked up as a name.
                budget -= cost * (phrase.negated or not negated or len(phrases) > 1)

    def _parse(self, text: str) -> list[tuple[Phrase, int]]:
        """Each phrase, with the postings that it takes; a pass over the items counts for some."""
        each = max(len(self._items) // 30, 1_500)
        return [
            (p, sum(each + self._frequency(term) for word in p.words for term in self._spell(word)))
            for p in parse(text, self._analyzer, self._is_name)
        ]

    def _frequency(self, term: str) -> int:
        return self._terms.find(term)[1] + self._keywords.find(term)[1]

    def _spell(self, word: str) -> list[str]:
        if is_unspaced(word):
            return [*map("".join, pairwise(word[: _width(word)]))] or [word]
        return [self._analyzer.stem(word)]

    def _is_name(self, text: str) -> bool:
        """Whether it is an item's title, less a subtitle or a year, or one of its categories."""
        fields = self._fields([word for word in self._analyzer.words(text) if word != "no"][:12])
        if len(fields) == 1 and (fields == CATEGORY).any():  # "no horror" is never a title
            return False
        items = [self._items[n] for n in np.flatnonzero((fields >= TITLE).all(axis=0))[-50:]]
        return _bare(text) in (_bare(name) for i in items for name in (i.title, *i.categories[:4]))

    def _union(self, phrases: Sequence[Phrase]) -> Ints:
        refused = np.zeros(size := len(self._items), np.bool_)
        for phrase in phrases:
            fields = self._fields(phrase.words)[:, :size]
            held = fields.min(axis=0) >= (CATEGORY if phrase.category_only else 1)
            # No item may say that it is "gory horror", but some say "horror".
            refused |= held if held.any() else fields.max(axis=0) == CATEGORY
        return np.flatnonzero(refused)

    def _match(self, phrase: Phrase) -> tuple[Ints, Floats]:
        fields = self._fields(phrase.words)
        items = np.flatnonzero(fields.max(axis=0) >= (CATEGORY if phrase.category_only else 1))
        fields = fields[:, items]
        worst, best, share = fields.min(axis=0), fields.max(axis=0), (fields > 0).mean(axis=0)
        # Where "war" is a category, Star Wars is a weak match. Where "star wars" is a title,
        # the category is none.
        good = worst >= (IN_CATEGORY if (worst == CATEGORY).any() else 1)
        is_title = ((worst == TITLE) & (best == TITLE)).any()
        kept = (share > 0.5) | ((best == CATEGORY) & ~is_title)
        return items[kept], np.where(good, _STRENGTHS[worst], _WEAK * share)[kept]

    def _fields(self, words: Sequence[str]) -> _Fields:
        """Words × items: the field that holds the word, or 0.

        In a script without spaces, each character has a row, and is held only as part of a pair.
        """
        terms, first = [], 0
        for word in words:
            for at, term in enumerate(self._spell(word)):
                rows = slice(first + at, first + min(at + 2, _width(word)))
                terms += [(rows, *found) for found in self._holders(term)]
            first += _width(word)
        fields = np.zeros((first, len(self._items)), np.uint8)
        for rows, items, held in terms:
            for by_item in fields[rows]:
                by_item[items] = np.maximum(by_item[items], held)
        return fields

    def _holders(self, term: str) -> list[tuple[Entries, _Fields]]:
        """The items that hold a term and the field that does: by their own words, and by keywords.

        A common keyword stands in for a category that the catalogue lacks. Others are like tags.
        """
        own, noted = (
            (postings[:, 0], (postings[:, 1] & FIELD_BITS).astype(np.uint8))
            for postings in (self._terms.postings(term), self._keywords.postings(term))
        )
        if (own[1] == CATEGORY).any() or (noted[1] == CATEGORY).sum() < _CATEGORY_SIZE:
            noted[1][:] = TITLE
        return [own, noted]


def _width(word: str) -> int:
    return min(len(word), 12) if is_unspaced(word) else 1


def _bare(name: str) -> list[str]:
    words = re.findall(r"\w+", re.split(r"[(:（：]", name[:100])[0].casefold())
    return [word for word in words if word not in ("the", "a", "and")]
