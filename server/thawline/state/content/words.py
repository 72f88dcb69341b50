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

MAX_TERMS = 192
_TEXT_LENGTH = 1_500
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
"""Terms and their weights."""
_Terms = tuple[tuple[int, float], ...]


class Bags(NamedTuple):
    """Bags of unit length, laid end to end."""

    starts: Ints
    terms: NDArray[np.uint32]
    weights: Vectors

    @classmethod
    def of(cls, bags: Iterable[Bag]) -> "Bags":
        starts, terms, weights = [0], array("I"), array("f")
        for bag in bags:
            terms.extend(bag)
            weights.extend(bag.values())
            starts.append(len(terms))
        packed = cls(np.array(starts), np.array(terms, np.uint32), np.array(weights, np.float32))
        _normalise(packed.starts, packed.weights)
        return packed

    def vectors(self, dimensions: int) -> Vectors:
        """A random projection, which keeps cosines up to noise and is the same everywhere."""
        return _project(*self, dimensions)


def of_item(item: Item) -> Bag:
    """Each field has a fixed share of the bag, so that a long text cannot drown a category."""
    if item.deleted:
        return {}
    values = [
        label
        for value in item.attributes.values()
        for label in (value if isinstance(value, list) else [value])
        if isinstance(label, str) and "://" not in label
    ]
    bag: Bag = {}
    _add(bag, (term for label in item.categories for term in _label_terms(label[:100])), 1.0)
    _add(bag, _text_terms(item.title), 1.0)
    _add(bag, (term for label in values[:30] for term in _label_terms(label[:100])), 0.7)
    _add(bag, _text_terms(item.text[:_TEXT_LENGTH]), 0.8)
    return bag if len(bag) <= MAX_TERMS else dict(islice(bag.items(), MAX_TERMS))


def of_text(text: str) -> Bag:
    """A stated interest or a search phrase."""
    bag: Bag = {}
    _add(bag, _label_terms(text[:200]), 1.0)
    return bag


def _add(bag: Bag, terms: Iterable[tuple[int, float]], share: float) -> None:
    """Terms come with squared weights, so that one which repeats grows by its square root."""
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
def _label_terms(label: str) -> _Terms:
    """A label also meets its clipped forms: "tech" and "technology", "sci-fi" and its long name."""
    words = _words(label)
    spaced = [word for word in words if not _IS_UNSPACED(word)]
    terms = [term for word in words for term in _word_terms(word)]
    terms += [(_hash(word[:4]), 0.25) for word in spaced if len(word) > 4]
    if len(spaced) == 2:
        terms.append((_hash(f"{spaced[0][:3]} {spaced[1][:2]}"), 1.0))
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
    return zlib.crc32(term.encode())


@compiled
def _normalise(starts: Ints, masses: Vectors) -> None:
    for row in range(len(starts) - 1):
        bag = masses[starts[row] : starts[row + 1]]
        total = bag.sum()
        for at in range(len(bag)):
            bag[at] = np.sqrt(bag[at] / total)


@compiled
def _project(starts: Ints, terms: NDArray[np.uint32], weights: Vectors, width: int) -> Vectors:
    vectors = np.zeros((len(starts) - 1, width), np.float32)
    for row in range(len(vectors)):
        vector = vectors[row]
        for entry in range(starts[row], starts[row + 1]):
            seed = np.int64(terms[entry])
            for _ in range(_SPREAD):
                seed = (seed * 1_664_525 + 1_013_904_223) & 0xFFFFFFFF
                seed ^= seed >> 15
                vector[(seed * width) >> 32] += weights[entry] if seed & 256 else -weights[entry]
        length = np.sqrt((vector * vector).sum())
        if length:
            vector /= length
    return vectors
