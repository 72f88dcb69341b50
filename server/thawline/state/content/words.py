"""The built-in encoder: text in any language becomes hashed terms, with no vocabulary to fit."""

import re
import unicodedata
import zlib
from array import array
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thawline.domain.log import Item
from thawline.plugin import Ints, Vectors, compiled

UNIT = 1 << 16
MAX_TERMS = 192
_TEXT_LENGTH = 1_500
_LABELS = 40
_STEM = 5
_SPREAD = 8  # coordinates that a term touches, so that no single collision matters

# Thai, Lao, Burmese, Khmer, kana, Han and Hangul do not put spaces around every word.
_UNSPACED = (
    "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0002ffff"
)
_VOWEL_SIGNS = "\u0900-\u0963\u0966-\u0dff"  # `\w` would cut Indic words at these
_WORD = re.compile(rf"[{_UNSPACED}]+|(?:[^\W_{_UNSPACED}]|[{_VOWEL_SIGNS}])+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u0652]")

Bag = dict[int, float]
"""Terms and their squared weights."""
Entries = NDArray[np.int32]
"""Rows of a term and its weight, in parts of `UNIT`."""
_Terms = tuple[tuple[int, float], ...]


class Bags(NamedTuple):
    """Bags of unit length, laid end to end."""

    starts: Ints
    entries: Entries

    @classmethod
    def of(cls, bags: Iterable[Bag]) -> "Bags":
        starts, terms, masses = [0], array("i"), array("f")
        for bag in bags:
            terms.extend(bag)
            masses.extend(bag.values())
            starts.append(len(terms))
        offsets = np.array(starts)
        return cls(offsets, _normalised(offsets, np.asarray(terms), np.asarray(masses)))

    def vectors(self, dimensions: int) -> Vectors:
        """A random projection, which keeps cosines up to noise and is the same everywhere."""
        return _project(*self, dimensions)


def labels(item: Item) -> list[str]:
    """The attributes that are words, such as tags, a brand or an author."""
    found = [
        label
        for _, value in sorted(item.attributes.items())
        for label in (value if isinstance(value, list) else [value])
        if isinstance(label, str) and "://" not in label
    ]
    return found[:_LABELS]


def of_item(item: Item) -> Bag:
    """Each field has a fixed share of the bag, so that a long text cannot drown a category."""
    if item.deleted:
        return {}
    bag: Bag = {}
    _add(bag, (term for label in item.categories for term in _label_terms(label[:100])), 1.0)
    _add(bag, _text_terms(item.title), 1.0)
    _add(bag, (term for label in labels(item) for term in _label_terms(label[:100])), 0.7)
    _add(bag, _text_terms(item.text[:_TEXT_LENGTH]), 0.8)
    return bag if len(bag) <= MAX_TERMS else dict(islice(bag.items(), MAX_TERMS))


def of_text(text: str) -> Bag:
    """A stated interest or a search phrase."""
    bag: Bag = {}
    # A text that names a label outweighs the rare titles that happen to share a word with it.
    _add(bag, _label_terms(text[:200], clipped=16.0), 1.0)
    return bag


def _add(bag: Bag, terms: Iterable[tuple[int, float]], share: float) -> None:
    field: Bag = {}
    for term, mass in terms:
        field[term] = field.get(term, 0.0) + mass
    scale = share * share / (sum(field.values()) or 1.0)
    for term, mass in field.items():
        bag[term] = bag.get(term, 0.0) + mass * scale


def _words(text: str) -> list[str]:
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    return _WORD.findall(text.casefold())


def _text_terms(text: str) -> Iterator[tuple[int, float]]:
    for word in _words(text):
        yield from _word_terms(word)


@lru_cache(1 << 14)
def _label_terms(label: str, clipped: float = 2.0) -> _Terms:
    """A label also meets its clipped forms: "tech" and "technology", "sci-fi" and its long name."""
    words = _words(label)
    spaced = [word for word in words if not _IS_UNSPACED(word)]
    terms = [term for word in words for term in _word_terms(word)]
    terms += [(_hash(word[:4]), 0.25) for word in spaced if len(word) > 4]
    if len(spaced) == 2:
        terms.append((_hash(f"{spaced[0][:3]} {spaced[1][:2]}"), clipped))
    total = sum(mass for _, mass in terms)
    return tuple((term, mass / total) for term, mass in terms)


@lru_cache(1 << 16)
def _word_terms(word: str) -> _Terms:
    if _IS_UNSPACED(word):
        pairs = [(_hash(first + second), 1.0) for first, second in pairwise(word)]
        return (*pairs, *((_hash(letter), 0.25) for letter in word))
    if len(word) > 3:
        word = word.removesuffix("s")
    if len(word) > _STEM:
        return (_hash(word[:_STEM]), 0.6), (_hash(word), 0.4)
    # In any language the commonest words are the shortest.
    return ((_hash(word), min(len(word) / 4, 1.0) ** 3),)


def _hash(term: str) -> int:
    return zlib.crc32(term.encode()) >> 1


@compiled
def _normalised(starts: Ints, terms: NDArray[np.int32], masses: Vectors) -> Entries:
    entries = np.empty((len(terms), 2), np.int32)
    for row in range(len(starts) - 1):
        total = 0.0
        for at in range(starts[row], starts[row + 1]):
            total += masses[at]
        for at in range(starts[row], starts[row + 1]):
            entries[at, 0], entries[at, 1] = terms[at], UNIT * np.sqrt(masses[at] / total)
    return entries


@compiled
def _project(starts: Ints, entries: Entries, width: int) -> Vectors:
    vectors = np.zeros((len(starts) - 1, width), np.float32)
    for row in range(len(vectors)):
        for at in range(starts[row], starts[row + 1]):
            seed, weight = np.int64(entries[at, 0]), entries[at, 1]
            for _ in range(_SPREAD):
                seed = (seed * 1_664_525 + 1_013_904_223) & 0xFFFFFFFF
                seed ^= seed >> 15
                vectors[row, (seed * width) >> 32] += weight if seed & 256 else -weight
        square = 0.0
        for value in vectors[row]:
            square += value * value
        for column in range(width):
            vectors[row, column] /= np.sqrt(max(square, 1.0))
    return vectors
