import gzip
import io
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from thawline.domain.errors import InvalidInput, quoted

Row = tuple[int, list[str]]
OnBadRow = Callable[[int, InvalidInput], None]


class Json(str):
    """A cell that was a number, boolean, list or object in its file, as JSON text."""


class Table(ABC):
    """A file that can be read any number of times, in constant memory."""

    path: Path
    columns: list[str]
    typed: bool
    """The format tells text from numbers, so its text is exact and nothing has to be inferred."""
    separator: str = ""

    @abstractmethod
    def rows(self, on_bad_row: OnBadRow = lambda line, error: None) -> Iterator[Row]:
        """(line, a cell for each column). An absent value is an empty cell."""

    def cells(self, column: int) -> Iterator[str]:
        return (cell for _, row in self.rows() if (cell := row[column].strip()))


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    if path.exists() and not path.is_file():
        raise InvalidInput(f"{path} is not a regular file")
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield cast(IO[bytes], stream)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InvalidInput(f"cannot read {path}: {reason}") from error


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    with open_bytes(path) as stream:
        try:
            yield from io.TextIOWrapper(stream, encoding, newline="")
        except LookupError:
            raise InvalidInput(f"--encoding {quoted(encoding)} is not a known encoding") from None
        except UnicodeError:
            raise InvalidInput(
                f"{path} is not {encoding.removesuffix('-sig')} text: name its encoding with "
                "--encoding (Windows programs often save cp1252 or utf-16)"
            ) from None
