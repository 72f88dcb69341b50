"""Events' contexts for training. Many different ones, as with a URL in each, wait on disk."""

import os
import tempfile
from array import array
from collections.abc import Mapping, Sequence
from functools import lru_cache
from multiprocessing.reduction import DupFd
from typing import Any, overload
from weakref import finalize

from pydantic_core import from_json

from thawline.domain.errors import ThawlineError
from thawline.store import rows

Context = Mapping[str, str]

_MEMORY_BYTES, _ENTRY_BYTES = 4 << 20, 150
_BLOCK = 16
"""Contexts that are read and parsed together."""
_CACHED_BLOCKS = 512


class ContextCodes(dict[str, int]):
    """Numbers stored contexts as they are looked up. A repeat gets its number while in memory."""

    def __init__(self) -> None:
        super().__init__({"": 0})
        self._file: ContextFile | None = None
        self._texts, self._bytes, self._count = ["{}"], 0, 1

    def __missing__(self, text: str) -> int:
        if self._bytes > _MEMORY_BYTES and self._count % _BLOCK == 0:
            self._spill()
        self[text] = code = self._count
        self._texts.append(text)
        self._bytes += len(text) + _ENTRY_BYTES
        self._count += 1
        return code

    def contexts(self) -> Sequence[Context]:
        """By number, once all have been looked up."""
        return list(map(rows.to_mapping, self._texts)) if self._file is None else self._spill()

    def _spill(self) -> "ContextFile":
        try:
            if self._file is None:
                # It has no name, so even a killed trainer leaves no personal data behind.
                with tempfile.TemporaryFile() as file:
                    self._file = ContextFile(os.dup(file.fileno()), array("q", [0]), 0)
            self._file.extend(self._texts)
        except OSError as error:
            raise ThawlineError(f"cannot use scratch space (TMPDIR moves it): {error}") from None
        self.clear()
        self[""], self._texts, self._bytes = 0, [], 0
        return self._file


class ContextFile(Sequence[Context]):
    """Blocks of contexts as JSON arrays. Reading them in order is fastest."""

    def __init__(self, descriptor: int, offsets: "array[int]", size: int) -> None:
        self._descriptor, self._offsets, self._size = descriptor, offsets, size
        finalize(self, os.close, descriptor)

        @lru_cache(_CACHED_BLOCKS)
        def read_block(block: int) -> list[Context]:
            start, end = offsets[block : block + 2]
            contexts: list[Context] = from_json(os.pread(descriptor, end - start, start))
            return contexts

        self._read_block = read_block

    def extend(self, texts: Sequence[str]) -> None:
        """Only the last call may end in part of a block."""
        with open(self._descriptor, "ab", closefd=False) as file:
            for first in range(0, len(texts), _BLOCK):
                block = f"[{','.join(texts[first : first + _BLOCK])}]".encode()
                self._offsets.append(self._offsets[-1] + file.write(block))
        self._size += len(texts)

    def __len__(self) -> int:
        return self._size

    @overload
    def __getitem__(self, index: int) -> Context: ...

    @overload
    def __getitem__(self, index: slice) -> list[Context]: ...

    def __getitem__(self, index: int | slice) -> Context | list[Context]:
        found = range(self._size)[index]
        if isinstance(found, range):
            return [self[each] for each in found]
        return self._read_block(found // _BLOCK)[found % _BLOCK]

    def __reduce__(self) -> tuple[Any, ...]:
        """The process that fits plugins reads the same file."""
        return _attach, (DupFd(self._descriptor), self._offsets, self._size)


def _attach(shared: Any, offsets: "array[int]", size: int) -> ContextFile:
    return ContextFile(shared.detach(), offsets, size)
