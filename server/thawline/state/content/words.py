"""The built-in encoder: text in any script becomes a bag of hashed terms, with nothing to fit."""

import math
import re
import unicodedata
import zlib
from array import array
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import stopwords
from numpy.typing import NDArray
from Stemmer import Stemmer

from thawline.domain.log import Item
from thawline.plugin import Ints, Vectors, compiled

TEXT, TITLE, IN_CATEGORY, CATEGORY = range(1, 5)
"""The best field that holds a term. A tag counts as a title; `CATEGORY` is a whole category."""
FIELD_BITS, UNIT = 0b111, 1 << 19
TEXT_LENGTH = 1_500
MAX_TERMS, _MAX_LABELS, _LABEL_LENGTH = 192, 40, 100
_SPREAD = 8  # coordinates that a term touches, so that no single collision matters

# Thai, Lao, Burmese, Khmer, kana, Han and Hangul do not put spaces around every word.
_UNSPACED = (
    "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0002ffff"
)
_LETTERS = rf"(?:[^\W_{_UNSPACED}]+|[\u0900-\u0963\u0966-\u0dff])++"  # `\w` lacks Indic vowels
_WORD = re.compile(rf"[{_UNSPACED}]+|{_LETTERS}(?:'{_LETTERS})?")
is_unspaced = re.compile(f"[{_UNSPACED}]").match
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u0652]")
ABSENT = re.compile(r"\b(?:non[- ]|no-)(\w+)|\b(\w+)[- ]free\b", re.IGNORECASE)
_SCRIPTS = {"CYRILLIC": "russian", "GREEK": "greek", "ARABIC": "arabic", "DEVANAGARI": "hindi"}
# Everyday words for common categories.
_SCI_FI = re.compile(r"science[- ]fiction|sci[- ]fi\b")
_SYNONYMS = {
    **dict.fromkeys(("kid", "kids", "kid's", "child", "childrens"), "children"),
    **dict.fromkeys(("cartoon", "cartoons", "animated"), "animation"),
    "cozy": "cosy",
    "funny": "comedy",
    "scary": "horror",
    "romantic": "romance",
    "tech": "technology",
}
# Their stems would be those of "animation" and "music".
_UNSTEMMED = {
    **dict.fromkeys(("animal", "animals"), "animal"),
    **dict.fromkeys(("musical", "musicals"), "musical"),
    "anime": "anime",
}

Bag = dict[str, tuple[float, int]]
"""By term, its squared weight and its field."""
Entries = NDArray[np.int32]
"""Rows of a term and its weight in parts of `UNIT`, whose lowest bits hold the field."""


class Bags(NamedTuple):
    """Bags of unit length, as the rows of a CSR matrix with a column for each hash."""

    starts: Ints
    entries: Entries

    @classmethod
    def of(cls, bags: Iterable[Bag]) -> "Bags":
        starts, entries = [0], array("i")
        for bag in bags:
            scale = UNIT * UNIT / (sum(mass for mass, _ in bag.values()) or 1)
            for term, (mass, field) in bag.items():
                entries.extend((hashed(term), int(math.sqrt(mass * scale)) & ~FIELD_BITS | field))
            starts.append(len(entries) // 2)
        return cls(np.array(starts), np.asarray(entries).reshape(-1, 2))

    def vectors(self, dimensions: int) -> Vectors:
        """A random projection, which keeps cosines up to noise and is the same everywhere."""
        return _project(*self, dimensions)


class Analyzer:
    """Splits text into words, drops stop words and stems the rest."""

    def __init__(self, language: str) -> None:
        self.stop_words = frozenset(map(_fold, stopwords.safe_get_stopwords(language))) - {"no"}
        self._stem = Stemmer(language, 0).stemWord
        self._by_script = {script: Stemmer(name, 0).stemWord for script, name in _SCRIPTS.items()}

    def words(self, text: str) -> list[str]:
        """Without stop words, unless there are no others: "IT" may be a category."""
        text = _SCI_FI.sub("scifi", _fold(text))
        if "non" in text or "no-" in text or "free" in text:
            text = ABSENT.sub(self._absent, text)
        words = _WORD.findall(text)
        return [word for word in words if word not in self.stop_words] or words

    def stem(self, word: str) -> str:
        script = "" if word.isascii() else unicodedata.name(word[0], "").partition(" ")[0]
        stem: str = self._by_script.get(script, self._stem)(_SYNONYMS.get(word, word))
        return _UNSTEMMED.get(word) or stem.replace("'", "")

    def of_item(self, item: Item) -> Bag:
        """Each field has a fixed share of the bag, so that a long text cannot drown a category."""
        if item.deleted:
            return {}
        bag: Bag = {}
        self._add(bag, [label[:_LABEL_LENGTH] for label in item.categories], CATEGORY, 1.0)
        self._add(bag, [item.title], TITLE, 1.0)
        self._add(bag, [label[:_LABEL_LENGTH] for label in labels(item)], TITLE, 0.7)
        self._add(bag, [item.text[:TEXT_LENGTH]], TEXT, 0.8)
        return dict(islice(bag.items(), MAX_TERMS))

    def of_keywords(self, keywords: Sequence[str]) -> Bag:
        bag: Bag = {}
        self._add(bag, keywords, CATEGORY, 1.0)
        return bag

    def of_text(self, text: str) -> Bag:
        bag: Bag = {}
        self._add(bag, [text[:TEXT_LENGTH]], TEXT, 1.0)
        return bag

    def _add(self, bag: Bag, texts: Sequence[str], field: int, share: float) -> None:
        """The texts divide the share equally."""
        room = 2 * MAX_TERMS - len(bag)  # with repeats, which bounds the work
        for text in filter(None, texts):
            if room <= 0 or len(bag) >= MAX_TERMS:
                break
            words = self.words(text)
            terms = list(islice(self._terms(words), room))
            room -= max(len(terms), len(text) // 4, 4)
            scale = share * share / len(texts) / (sum(mass for _, mass in terms) or 1)
            held_in = IN_CATEGORY if field == CATEGORY and len(words) > 1 else field
            for term, mass in terms:
                earlier, best = bag.get(term, (0.0, 0))
                bag[term] = earlier + mass * scale, max(best, held_in)

    def _terms(self, words: list[str]) -> Iterable[tuple[str, float]]:
        for word in words:
            if is_unspaced(word):
                yield from ((first + second, 1.0) for first, second in pairwise(word))
                yield from ((character, 0.25) for character in word)
            else:  # in any language the commonest words are the shortest
                yield self.stem(word), min(len(word) / 4, 1.0) ** 3

    def _absent(self, match: re.Match[str]) -> str:
        """Neither "non-fiction" nor "sugar-free" holds the word that it negates."""
        if match[2] in self.stop_words:
            return match[0]
        return f"non{match[1]}" if match[1] else f"non{match[2]} free"


def labels(item: Item) -> list[str]:
    """The attributes that are words, such as tags, a brand or an author."""
    found = (
        label
        for _, value in sorted(item.attributes.items())
        for label in (value if isinstance(value, list) else [value])
        if isinstance(label, str) and "://" not in label
    )
    return list(islice(found, _MAX_LABELS))


def hashed(term: str) -> int:
    return zlib.crc32(term.encode()) >> 1


def _fold(text: str) -> str:
    if not text.isascii():
        most = len(text) * 5 // 4 + 8  # one ligature can decompose into 18 letters
        text = unicodedata.normalize("NFKD", text.replace("’", "'"))[: 3 * most]
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", text))[:most]
    return text.casefold()


@compiled
def _project(starts: Ints, entries: Entries, width: int) -> Vectors:
    vectors = np.zeros((len(starts) - 1, width), np.float32)
    for row, vector in enumerate(vectors):
        for term, weight in entries[starts[row] : starts[row + 1]]:
            seed = np.int64(term)
            for _ in range(_SPREAD):
                seed = (seed * 1_664_525 + 1_013_904_223) & 0xFFFFFFFF
                seed ^= seed >> 15
                vector[(seed * width) >> 32] += weight if seed & 256 else -weight
        vector /= np.sqrt(max((vector * vector).sum(), np.float32(1)))
    return vectors
