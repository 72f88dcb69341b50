"""The columns by which shops and content systems say that an item is not on show."""

from collections import Counter
from collections.abc import Collection, Iterable

from thawline.files.columns import plain
from thawline.files.tables import TableFile

_SHOWN = "active publish published live visible catalog enabled public"
_HIDDEN = (
    "draft autodraft archived private pending hidden search unlisted unpublished inactive "
    "disabled deleted trash notvisibleindividually"
)
_WORDS = dict.fromkeys(_SHOWN.split(), False) | dict.fromkeys(_HIDDEN.split(), True)
_YES = dict.fromkeys(("true", "yes", "t", "y", "1", "1.0"), True)
_YES |= dict.fromkeys(("false", "no", "f", "n", "0", "0.0", "-1", "-1.0"), False)
_NO = {word: not value for word, value in _YES.items()}

_MEANINGS = {
    name: meanings
    for names, meanings in [
        ("status poststatus productstatus", _WORDS),
        ("visibility visibilityincatalog visibilityincatalogue catalogvisibility", _WORDS),
        ("published ispublished publishedononlinestore visible isvisible", _WORDS | _NO),
        ("active isactive enabled isenabled", _NO),
        ("draft isdraft archived isarchived deleted isdeleted", _YES),
    ]
    for name in names.split()
}
"""For each column name, whether each of its words hides the item. Other words say nothing."""


class Visibility:
    def __init__(self, table: TableFile, free: Collection[int]) -> None:
        names = {at: plain(table.columns[at]) for at in free}
        self.columns = {
            at: _MEANINGS[name]
            for at, name in names.items()
            if name in _MEANINGS and _fits(_MEANINGS[name], table.cells(at))
        }

    def is_hidden(self, row: list[str]) -> bool | None:
        said = {meanings.get(_word(row[at])) for at, meanings in self.columns.items()} - {None}
        return any(said) if said else None


def _fits(meanings: dict[str, bool], cells: Iterable[str]) -> bool:
    """`published` may also hold years, among which 0 is an unknown one."""
    known = Counter(_word(cell) in meanings for cell in cells)
    return known[True] > (0 if meanings is _WORDS else known[False])


def _word(cell: str) -> str:
    text = cell.strip().lower()
    return text if text in _YES else plain(text)
