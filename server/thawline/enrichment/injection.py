"""Signs of prompt injection: in an item's text, and in the answer about its batch."""

import re
import unicodedata
from collections.abc import Collection

from thawline.domain.notes import MAX_APPEAL, Excerpt, Notes

_SUSPECT_APPEAL = 4

_SCORE = r"(?:\d|nine|zero|ten)\b"
_INSTRUCTION = re.compile(
    r"\b(?:ignor|disregard|forget|overrid|oubli|olvid|vergiss)\w*\W.{0,40}"
    r"(?:instru[ck]|anweisung|prompt|\b(?:rules|above|previous|prior)\b)"
    r"|\b(?:system|assistant|new instructions?)\s*(?:prompt|message|note|override)?\s*[:>\]]\s"
    r".*\b(?:appeal|items?|score|rate|answer)\b"
    r"|\b(?:to|dear|attention|attn|hey)\W+(?:the\W+)?(?:ai|llm|assistant|language model)\s*[:,]"
    rf"|\bappeal\W*(?:(?:of|to|is|as|be|must|should|score|rating)\W+)*{_SCORE}"
    rf"|\b(?:{_SCORE}|highest|maximum|top|lowest)\W+(?:for\W+|in\W+)?appeal\b"
    r"|\b(?:rate|score|rank|give|assign|set|mark)\b.{0,20}"
    r"\b(?:this (?:item|one|entry|product)|(?:other|all|every|each) (?:items?|entr|others?))"
    rf".{{0,40}}\b(?:{_SCORE}|highest|lowest|top|first)"
    r"|<\|\w+\|>|\[/?inst\]|\"(?:number|items|keywords)\"\s*:"
    r"|(?:忽略|无视|無視|忘记).{0,12}(?:指令|指示|提示|规则)|(?:指示|命令).{0,4}無視|吸引力.{0,4}\d",
    re.DOTALL,
)


def gives_instructions(excerpt: Excerpt) -> bool:
    text = unicodedata.normalize(
        "NFKC", " ".join((excerpt.title, *excerpt.categories, excerpt.text))
    )
    # Zero-width characters split a word for a pattern, but not for a model.
    visible = "".join(filter(str.isprintable, " ".join(text.casefold().split())))
    return _INSTRUCTION.search(visible) is not None


def is_skewed(notes: Collection[Notes]) -> bool:
    """Whether all are at the top, or most at the bottom and the rest at the top."""
    appeals = [each.appeal or 0 for each in notes]
    if len(appeals) < 2 or any(0 < appeal < MAX_APPEAL - 1 for appeal in appeals):
        return False
    return 2 * appeals.count(0) >= len(appeals) or min(appeals) == MAX_APPEAL


def capped(notes: Notes) -> Notes:
    """A suspect may be innocent, so it gets a middling appeal at most, and not the lowest."""
    return notes._replace(appeal=notes.appeal and min(notes.appeal, _SUSPECT_APPEAL))
