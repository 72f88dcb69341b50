"""What a language model has said about an item."""

from collections.abc import Sequence
from typing import NamedTuple

MAX_APPEAL = 9
MAX_KEYWORDS = 10
KEYWORD_LENGTH = 40

NOTES_POSITION = "notes.position"
"""The stored setting that says where the log stood when much of the catalogue had been read."""

_TITLE_LENGTH, _CATEGORIES, _TEXT_LENGTH = 200, 5, 300


class Notes(NamedTuple):
    appeal: int | None = None
    """How widely the item appeals, from 0 to 9. None if the model would not say."""
    keywords: tuple[str, ...] = ()
    model: str = ""


class Excerpt(NamedTuple):
    """All that the model sees of an item. Its notes hold for as long as this stays the same."""

    title: str
    categories: tuple[str, ...]
    text: str

    @classmethod
    def of(cls, title: str, categories: Sequence[str], text: str) -> "Excerpt":
        return cls(title[:_TITLE_LENGTH], tuple(categories[:_CATEGORIES]), text[:_TEXT_LENGTH])


class ItemNotes(NamedTuple):
    item_id: str
    excerpt: Excerpt
    """What was read. If the item has changed since, the notes are not stored."""
    notes: Notes
