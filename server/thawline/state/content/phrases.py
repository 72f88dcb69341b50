"""Reading a stated interest: the phrases that it asks for, and those that it rules out."""

import re
from collections.abc import Callable
from typing import NamedTuple

from thawline.state.content.words import ABSENT, Analyzer, is_unspaced

_LIKING = "like|love|enjoy|prefer|want"
_NEGATIONS = (
    r"(?<!that )(?<!which )(?:is|are)(?: not|n't)\b[^,.;]*|(?:any|every)thing but|all but"
    r"|no(?!-|\.? ?\d)|not(?! only| just)|never|nothing(?! but)|none|neither|without|except"
    r"|do(?:es)?n'?t|isn't|aren't|can(?:'?t|not) stand|(?:tired|sick) of|other than|avoid|skip"
    r"|(?:hate|dislike)s?(?! speech| crime)|exclud(?:e|ing)|fewer|less"
    r"|kein\w*|nicht|ohne|sans|pas de|nada de|senza|без|не"
)
_UNSPACED_NEGATIONS = (
    "(?:不[太大很再]?|别|別)(?:喜欢|喜歡|感兴趣|感興趣|关心|需要|推荐|推薦|包括|给我|想|要|爱|愛|看)+"
    "|没有?兴趣|讨厌|討厭|除了|除外|排除|屏蔽|以外|嫌い|苦手|싫어\\w*|제외\\w*"
)
_CONNECTIVE = re.compile(
    rf"(?P<no>\b(?:{_NEGATIONS})\b|{_UNSPACED_NEGATIONS}|(?<!\S)-(?=[^\W\d]))"
    rf"|(?P<end>\b(?:(?:nothing )?but|only|(?:i|and|just) (?:{_LIKING}))\b|但是|只想?看|只要|喜欢"
    r"|喜歡|想看|[;!?\n，；。！？]|(?<=\w\w\w)\.(?!\S)|,(?![^.;]{0,80}\bn?or\b))"
    r"|(?P<and>[,、/&]|\b(?:n?or|and|to (?:see|watch|read|buy|hear)|(?:show|give) me|looking for)\b"
    r"|(?<=\w\w)(?:以及|或者|[和与或])(?=\w\w))",
    re.IGNORECASE,
)
# Words for a kind of item or for liking it, which say nothing of what it is about.
_FILLERS = frozenset(
    f"{_LIKING}|likes|loves|interested|fan|please|thanks|recommend|really|just|anything|something"
    "|everything|good|great|best|kind|type|genre|related|stuff|thing|things|content|film|films"
    "|movie|movies|shows|books|videos|stories|article|articles|news|products|items".split("|")
)
_UNSPACED_FILLERS = re.compile(
    r"^(?:我们?|请|给我|推荐|关于|有关|对(?=\w\w))+|(?<=\w\w)的(?=\w\w)|^(?:都|的|は|が)$"
    r"|(?<=\w)(?:相关|有关|方面|感兴趣|的|は|が|类?(?:新闻|新聞|文章|报道|资讯|内容|电影|電影))+$"
)
_MAX_WORDS = 12


class Phrase(NamedTuple):
    text: str
    """As the user wrote it."""
    words: tuple[str, ...]
    negated: bool = False
    category_only: bool = False


def parse(text: str, analyzer: Analyzer, is_name: Callable[[str], bool]) -> list[Phrase]:
    """`is_name` knows the titles that only look like a negation or a list."""
    text = text.replace("’", "'")
    name = re.sub(rf"(?i)^i (?:{_LIKING}) ", "", text)
    if len(name) <= 100 and _CONNECTIVE.search(name) and is_name(name):
        return _phrases(name, analyzer, False)
    phrases: list[Phrase] = []
    start = clause = 0
    negation: int | None = None  # how many phrases came before the one in force
    for match in [*_CONNECTIVE.finditer(text), None]:
        piece = text[start : match.start() if match else None]
        phrases += _phrases(piece, analyzer, negation is not None)
        start, kind = (match.end(), match.lastgroup) if match else (0, "end")
        if kind == "no" and negation is None:
            negation = len(phrases)
        elif kind == "end":
            if negation is not None and all(each.category_only for each in phrases[negation:]):
                # Nothing followed it, so it is about what came before: "horror? No thanks".
                first = max(min(clause, negation - 1), 0)
                phrases[first:] = [each._replace(negated=True) for each in phrases[first:]]
            clause, negation = len(phrases), None
    return phrases


def _phrases(text: str, analyzer: Analyzer, negated: bool) -> list[Phrase]:
    spelt = text[:100].strip(" :\"'").split()
    while len(spelt) > 1 and spelt[-1] in analyzer.stop_words:
        spelt.pop()
    text = " ".join(spelt)
    words = [
        part
        for word in analyzer.words(text)
        for part in (_UNSPACED_FILLERS.sub(" ", word).split() if is_unspaced(word) else [word])
    ]
    telling = [word for word in words if word not in _FILLERS and word not in analyzer.stop_words]
    if not telling:  # "books" and "IT" can still name a category
        may_name = len(words) == 1 and len(text) > 1 and (text.isupper() or words[0] in _FILLERS)
        return [Phrase(text, tuple(words), negated, True)] if may_name else []
    absent = [] if negated else [first or second for first, second in ABSENT.findall(text)]
    opposites = [Phrase(word, tuple(analyzer.words(word)), True, True) for word in absent]
    return [Phrase(text, tuple(telling[:_MAX_WORDS]), negated), *opposites]
