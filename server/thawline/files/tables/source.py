"""A file's bytes and lines, whether it is plain, gzipped or inside a zip archive."""

import gzip
import io
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from thawline.domain.errors import InvalidInput, quoted

# zipfile raises RuntimeError for a password or an unknown compression.
_UNREADABLE = (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile)


@dataclass(frozen=True)
class Source:
    path: Path
    encoding: str
    member: str | None = None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.path.exists() and not self.path.is_file():
            raise InvalidInput(f"{self.path} is not a regular file")
        try:
            with ExitStack() as stack:
                stream: IO[bytes] = stack.enter_context(self.path.open("rb"))
                if self.member:
                    archive = stack.enter_context(zipfile.ZipFile(stream))
                    stream = stack.enter_context(archive.open(self.member))
                if self._is_gzipped:
                    stream = cast(IO[bytes], stack.enter_context(gzip.open(stream)))
                yield stream
        except _UNREADABLE as error:
            reason = getattr(error, "strerror", None) or error
            raise InvalidInput(f"cannot read {self.path}: {reason}") from error

    def lines(self) -> Iterator[str]:
        with self.open() as stream:
            try:
                yield from io.TextIOWrapper(stream, self.encoding, newline="")
            except LookupError:
                raise InvalidInput(
                    f"--encoding {quoted(self.encoding)} is not a known encoding"
                ) from None
            except UnicodeError:
                raise InvalidInput(
                    f"{self.path} is not {self.encoding.removesuffix('-sig')} text: name its "
                    "encoding with --encoding (Windows programs often save cp1252 or utf-16)"
                ) from None

    def start(self) -> bytes:
        with self.open() as stream:
            return stream.read(4)

    def members(self) -> list[str]:
        """A zip archive's files, less the hidden ones that macOS adds."""
        with self.open() as stream, zipfile.ZipFile(stream) as archive:
            names = archive.namelist()
        return [name for name in names if name.rpartition("/")[2][:1] not in ("", ".")]

    def unpacked(self, folder: Path) -> Path:
        """For a library that reads only plain files."""
        if not (self.member or self._is_gzipped):
            return self.path
        with self.open() as stream, (folder / "unpacked").open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        return folder / "unpacked"

    @property
    def suffixes(self) -> list[str]:
        return Path((self.member or self.path.name).lower()).suffixes

    @property
    def _is_gzipped(self) -> bool:
        return self.suffixes[-1:] == [".gz"]


def choose(path: Path, names: Sequence[str], named: str | None, flag: str) -> str:
    """One of an archive's files or a workbook's sheets."""
    if not names:
        raise InvalidInput(f"{path} is empty")
    found = [name for name in names if named in (None, name, name.rpartition("/")[2])]
    if len(found) != 1:
        raise InvalidInput(f"{path} holds {', '.join(map(repr, names[:20]))}: name one with {flag}")
    return found[0]
