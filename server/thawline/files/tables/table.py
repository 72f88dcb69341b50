from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from thawline.domain.errors import InvalidInput

Row = tuple[int, list[str]]
OnBadRow = Callable[[int, InvalidInput], None]
CountKnown = Callable[[Sequence[str]], tuple[int, int]]
"""Of some column names, how many the caller needs, and how many it has a use for."""


class Json(str):
    """A cell that was a number, boolean, list or object in its file, as JSON text."""


class TableFile(ABC):
    """A file that can be read any number of times."""

    path: Path
    columns: list[str]
    typed: bool
    """The format tells text from numbers, so its text is exact and nothing has to be inferred."""
    separator: str = ""
    header_looks_like_data: bool = False

    @property
    def unnested(self) -> str | None:
        """The list, if any, each of whose entries makes a row."""
        return None

    @abstractmethod
    def rows(self, on_bad_row: OnBadRow = lambda line, error: None) -> Iterator[Row]:
        """(line, a cell for each column). An absent value is an empty cell."""

    def cells(self, column: int) -> Iterator[str]:
        return (cell for _, row in self.rows() if (cell := row[column].strip()))

    def mostly(self, column: int, test: Callable[[str], object]) -> bool:
        """Whether most of the cells at the top of a column pass a test."""
        cells = [cell for _, row in islice(self.rows(), 20) if (cell := row[column].strip())]
        return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)
