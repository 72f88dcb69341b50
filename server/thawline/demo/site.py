"""Invented articles and readers. Nothing here is real news."""

import csv
import itertools
import random
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from thawline.domain import clock

# By section: what its stories are about, and what may happen to each in turn.
_SECTIONS = {
    "sport": (
        "The harbour rowing club|A teenage sprinter|The city football side|A veteran goalkeeper|"
        "The women's cycling team|An amateur boxer|The national swim squad|A village cricket club",
        "names a new coach|starts the season strongly|is hit by injury|stages a late comeback|"
        "reaches the final|takes the title|signs a record sponsor",
    ),
    "tech": (
        "A battery start-up|An open-source database|The new chip plant|A home robot maker|"
        "A satellite network|The quantum lab|A translation app|An e-bike firm",
        "shows its first prototype|raises new funding|opens a public beta|patches a security flaw|"
        "doubles its speed|reaches a million users|publishes its designs",
    ),
    "finance": (
        "The regional bank|A pension fund|The grain exchange|A mortgage lender|"
        "The port authority|A family insurer|The credit union|An index provider",
        "warns on profits|cuts its rates|faces an audit|sells green bonds|"
        "beats forecasts|plans a merger|lifts its dividend",
    ),
    "science": (
        "A deep-sea survey|The mountain telescope|A vaccine trial|The seed vault|"
        "A glacier study|The fusion reactor|A bee census|An asteroid probe",
        "gets under way|returns its first data|finds a surprise|is checked by a rival team|"
        "overturns an old theory|wins more funding|reports its final results",
    ),
    "culture": (
        "A debut novel|The jazz festival|A silent film|The puppet theatre|"
        "A street mural|The youth orchestra|A graphic memoir|An island museum",
        "draws early praise|divides the critics|finds a young audience|goes on tour|"
        "makes the prize shortlist|wins the top award|inspires a documentary",
    ),
    "food": (
        "A sourdough bakery|The night market|A noodle bar|The cheese co-operative|"
        "A rooftop farm|The school kitchen|A spice merchant|An old cider press",
        "opens its doors|shares a signature recipe|goes zero-waste|has queues round the block|"
        "starts cooking classes|earns a first star|writes a cookbook",
    ),
}
SECTIONS = tuple(_SECTIONS)
_DAYS = 14


class Article(NamedTuple):
    item_id: str
    title: str
    category: str
    story: str


ARTICLES = [
    Article(f"{section}-{story}{part}", f"{subject} {turn}", section, subject)
    for section, (subjects, turns) in _SECTIONS.items()
    for (story, subject), (part, turn) in itertools.product(
        zip("abcdefgh", subjects.split("|"), strict=True), enumerate(turns.split("|"), 1)
    )
]
BY_ID = {article.item_id: article for article in ARTICLES}
_APPEAL = {each.item_id: random.Random(each.item_id).paretovariate(2.5) for each in ARTICLES}


def interest(article: Article, sections: Collection[str], last: Article | None) -> float:
    """Readers keep to their sections, and follow a story that they have started."""
    follows = last is not None and last.story == article.story and article.item_id > last.item_id
    return (
        _APPEAL[article.item_id] * (25 if article.category in sections else 1) * (1 + 20 * follows)
    )


def write(folder: Path, readers: int = 600) -> tuple[Path, Path]:
    """The site's articles and two weeks of clicks, as a team would export them."""
    articles, clicks = folder / "articles.csv", folder / "clicks.csv"
    _write(articles, Article._fields, ARTICLES)
    rng, rows = random.Random(0), []
    start = clock.now() - _DAYS * clock.DAY
    for reader in range(readers):
        sections, last, unread = rng.sample(SECTIONS, rng.choice((1, 1, 2))), None, list(ARTICLES)
        visits = min(3 + int(rng.expovariate(1 / 14)), 50)
        first = rng.randrange((_DAYS - 1) * clock.DAY)
        for time in sorted(rng.randrange(first, _DAYS * clock.DAY) for _ in range(visits)):
            (last,) = rng.choices(unread, [interest(each, sections, last) for each in unread])
            unread.remove(last)
            rows.append((f"reader-{reader}", last.item_id, (start + time) // clock.SECOND))
    _write(clicks, ("user_id", "item_id", "timestamp"), sorted(rows, key=lambda row: row[2]))
    return articles, clicks


def _write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
