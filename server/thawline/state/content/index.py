"""The catalogue's content.

Every item has its words indexed. Its vector is the caller's embedding, else the neural
encoder's if there is one, else a projection of its words.
"""

import hashlib
import math
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from typing import ClassVar

import numpy as np

from thawline.config.content import ContentSettings
from thawline.domain.log import Item
from thawline.plugin import (
    GOOD_MATCH,
    Flags,
    Floats,
    Ints,
    Likeness,
    Matches,
    State,
    Vectors,
    writable,
)
from thawline.plugin.arrays import NO_ITEMS
from thawline.state.content import neural
from thawline.state.content.backlog import Backlog
from thawline.state.content.keywords import KeywordIndex
from thawline.state.content.likeness import EmbeddingLikeness, TextLikeness
from thawline.state.content.matching import WordLikeness
from thawline.state.content.readings import ReadingSearch
from thawline.state.content.search import PhraseSearch
from thawline.state.content.table import VectorTable
from thawline.state.content.terms import TermIndex
from thawline.state.content.words import Analyzer, Bags, labels
from thawline.state.growing import assign, with_room
from thawline.state.item_table import ItemTable

_DIMENSIONS = 256
_MAX_PHRASES, _PHRASE_TOKENS, _NEAREST = 10, 32, 200
_COSINES, _STRENGTHS = (0.1, 0.35, 1), (0, GOOD_MATCH, 1)  # of a phrase with an item
_MAX_STALE, _MAX_STALE_SHARE = 5_000, 0.005
"""A fit leaves so many changed items for each worker to index, and keeps the index as it is."""
_EMBEDDED, _UNENCODED = 1, 2  # flags in the low bits of an item's stamp


class ContentIndex:
    state_version: ClassVar[int] = 2
    """As `Plugin.state_version`."""

    def __init__(self, settings: ContentSettings, items: ItemTable, state: State | None) -> None:
        """`items` is the catalogue's own table, which `update` reads again."""
        self._items = items
        self.pending: OrderedDict[int, None] = OrderedDict()
        """Changed items that `index` has yet to see, oldest first."""
        self._deferring = False
        self._encoder, self._width = _encoder(settings)
        state = state or self.fit(settings, [])
        self._terms, self._table = TermIndex(state), VectorTable(state)
        self._analyzer = Analyzer(settings.language)
        self._keywords = KeywordIndex(state, self._analyzer)
        self._search = PhraseSearch(self._terms, self._keywords.terms, self._analyzer, items)
        self.readings = ReadingSearch(self._search)
        self.refused = self.readings.refused
        self._stamps: Ints = writable(state["stamps"])
        self._any_embedded = bool((self._stamps & _EMBEDDED).any())
        self.backlog = Backlog(self._embed)
        unencoded = np.flatnonzero(self._stamps & _UNENCODED)
        self.backlog.add(unencoded[unencoded < len(items)].tolist())
        self._stamps[unencoded] &= ~_UNENCODED
        if self._encoder or self._any_embedded:
            self._table.open_index()
        added = np.arange(len(self._stamps), len(items))
        changed = np.append(items.changed_after(state["position"]), state.get("stale", NO_ITEMS))
        self.update(np.union1d(changed[changed < len(items)], added).tolist())

    @staticmethod
    def fit(
        settings: ContentSettings,
        items: Sequence[Item],
        previous: State | None = None,
        seconds: float = math.inf,
    ) -> State:
        """It keeps what it can of `previous`, a state under the same settings.

        What a neural encoder cannot finish in `seconds` is left to the workers and the next fit.
        """
        deadline, (encoder, width) = time.monotonic() + seconds, _encoder(settings)
        marks = np.fromiter(((_stamp(item), item.position) for item in items), (np.int64, 2))
        stamps, analyzer = marks[:, 0].copy(), Analyzer(settings.language)
        parts = {"position": int(marks[:, 1].max(initial=0)), **KeywordIndex.build(items, analyzer)}
        if previous and encoder is None and len(previous["stamps"]) <= len(stamps):
            stale = np.flatnonzero(~_unchanged(previous, stamps))
            none_deleted = stamps[stale].all()  # a deleted item's words must not stay in a model
            if none_deleted and len(stale) <= min(_MAX_STALE, _MAX_STALE_SHARE * len(items)):
                return {**previous, **parts, "stale": stale}
        bags = Bags.of(map(analyzer.of_item, items))
        if encoder is None:
            vectors = _without_encoder(items, bags, width)
        else:
            vectors, known = _reused(previous, stamps, width)
            for number in np.flatnonzero(~known)[::-1]:
                if items[number].embedding or time.monotonic() < deadline:
                    vectors[number] = _with_encoder(items[number], encoder, width)
                else:
                    stamps[number] |= _UNENCODED
        return {**parts, "stamps": stamps, **TermIndex.build(bags), **VectorTable.build(vectors)}

    @contextmanager
    def deferring(self) -> Iterator[None]:
        """Meanwhile, `update` only adds to `pending`."""
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = False

    def update(self, numbers: Sequence[int]) -> None:
        self._stamps = with_room(self._stamps, len(self._items))
        if self._deferring:
            self.pending.update(dict.fromkeys(numbers))
        else:
            self.index(numbers)

    def index(self, numbers: Sequence[int]) -> list[int]:
        """Returns the items whose content had changed."""
        for number in numbers:
            self.pending.pop(number, None)
        changed = []
        for chunk in self._items.chunks(sorted(set(numbers))):
            stamps = {item.number: _stamp(item) for item in chunk}
            # Most upserts change a price or a flag, and leave the content alone.
            items = [item for item in chunk if stamps[item.number] != self._stamps[item.number]]
            if items:
                self._put(items)
            assign(self._stamps, np.array(list(stamps)), np.array(list(stamps.values())))
            self._search.version += self._keywords.put(chunk)
            changed += [item.number for item in items]
        return changed

    def vectors(self, items: Ints) -> Vectors:
        return self._table.get(np.asarray(items, np.int64))

    def encode(self, texts: Sequence[str]) -> Vectors:
        if self._encoder is None:
            return Bags.of(map(self._analyzer.of_text, texts)).vectors(self._width)
        vectors = [self._search.cached(text[:200], self._text_vector, text) for text in texts]
        return np.array(vectors, np.float32).reshape(len(texts), self._width)

    def nearest(self, vector: Vectors, count: int) -> tuple[Ints, Floats]:
        return self._table.nearest(vector, count)

    def likeness(self, items: Ints, weights: Floats, texts: Sequence[str] = ()) -> Likeness:
        items, weights = np.array(items, np.int64), np.array(weights, np.float64)
        if len(weights) != len(items) + len(texts) or not math.isfinite(sum(weights.tolist())):
            raise ValueError("`weights` needs a finite number for each item and then each text")
        if texts:
            by_items = self.likeness(items, weights[: len(items)])
            return TextLikeness(by_items, [self.search([text]) for text in texts], weights)
        by_words = WordLikeness(self._terms.arrays, items, weights, len(self._items))
        if not (self._encoder or self._any_embedded):
            return by_words
        examples = self.vectors(items) * self._embedded(items)[:, None]
        if not examples.any():
            return by_words
        return EmbeddingLikeness(by_words, self._table, examples, weights, self._embedded)

    def search(self, texts: Sequence[str], candidates: Ints | None = None) -> list[Matches]:
        found = list(islice(self.readings.wanted(texts), _MAX_PHRASES))
        return [self._by_meaning(each, candidates) for each in found] if self._encoder else found

    def _by_meaning(self, by_words: Matches, candidates: Ints | None) -> Matches:
        (vector,) = self.encode([by_words.text])
        near = self.nearest(vector, _NEAREST)[0] if candidates is None else candidates
        items = np.union1d(by_words.items, near)
        strengths = by_words.of(items)
        rows, cosines = items.searchsorted(near), self._table.cosines(near, vector)
        strengths[rows] = np.fmax(strengths[rows], np.interp(cosines, _COSINES, _STRENGTHS))
        return Matches(by_words.text, items[strengths > 0], strengths[strengths > 0])

    def _text_vector(self, text: str) -> Vectors:
        assert self._encoder
        vector = self._encoder.text(text[:200], _PHRASE_TOKENS) * np.float32(bool(text.strip()))
        return _folded(vector, self._width)

    def _put(self, items: Sequence[Item]) -> None:
        numbers = np.array([item.number for item in items], np.int64)
        bags = Bags.of(map(self._analyzer.of_item, items))
        self._any_embedded |= any(item.embedding for item in items)
        self._terms.put(numbers, bags)
        self._search.version += 1
        if self._encoder:
            self.backlog.add(numbers.tolist())
        else:
            self._table.put(numbers, _without_encoder(items, bags, self._width))

    def _embedded(self, items: Ints) -> Flags:
        if self._encoder:
            return np.ones(len(items), np.bool_)
        return (self._stamps[items] & _EMBEDDED).astype(np.bool_)

    def _embed(self, number: int) -> None:
        assert self._encoder
        vector = _with_encoder(self._items[number], self._encoder, self._width)
        self._table.put(np.array([number]), vector[None])


def _encoder(settings: ContentSettings) -> tuple[neural.Encoder | None, int]:
    if not settings.encoder:
        return None, settings.dimensions or _DIMENSIONS
    encoder = neural.load(settings.encoder, settings.image_folder)
    return encoder, settings.dimensions or encoder.dimensions


def _stamp(item: Item) -> int:
    """Stands for an item's content, and is 0 for none."""
    text = item.text[: neural.CHARACTERS]  # no more is read
    content = item.title, text, item.image_uri, *item.categories, "", *labels(item)
    if item.deleted or not (item.embedding or any(content)):
        return 0
    digest = hashlib.blake2b("\0".join(content).encode() + item.embedding, digest_size=7).digest()
    return int.from_bytes(digest) << 2 | (_EMBEDDED if item.embedding else 0)


def _unchanged(previous: State, stamps: Ints) -> Flags:
    same: Flags = with_room(previous["stamps"], len(stamps))[: len(stamps)] == stamps
    return same


def _reused(previous: State | None, stamps: Ints, width: int) -> tuple[Vectors, Flags]:
    if previous is None:
        return np.zeros((len(stamps), width), np.float32), stamps == 0
    known = _unchanged(previous, stamps)
    return VectorTable(previous).get(np.where(known, np.arange(len(stamps)), -1)), known


def _without_encoder(items: Sequence[Item], bags: Bags, width: int) -> Vectors:
    vectors = bags.vectors(width)
    for row, item in enumerate(items):
        if item.embedding:
            vectors[row] = _folded(np.frombuffer(item.embedding, "<f4"), width)
    return vectors


def _with_encoder(item: Item, encoder: neural.Encoder, width: int) -> Vectors:
    if item.deleted:
        return np.zeros(width, np.float32)
    given = np.frombuffer(item.embedding, "<f4")
    return _folded(given if len(given) else encoder.item(item), width)


def _folded(vector: Vectors, width: int) -> Vectors:
    """At unit length and `width`: padded, or with the excess added on under random signs."""
    columns, signs = _folding(len(vector), width)
    folded = np.bincount(columns, signs * vector, width)
    unit: Vectors = (folded / (np.linalg.norm(folded) or 1)).astype(np.float32)
    return unit


@lru_cache(16)  # an entry has at most 64 KB
def _folding(size: int, width: int) -> tuple[Ints, Floats]:
    signs = np.unpackbits(np.frombuffer(hashlib.shake_128().digest(size), np.uint8))[:size]
    return np.arange(size) % width, np.where((np.arange(size) < width) | (signs > 0), 1.0, -1.0)
