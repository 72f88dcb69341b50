"""Files of any format as rows of text, each with its line number."""

from collections.abc import Callable, Sequence
from pathlib import Path

from thawline.domain.errors import InvalidInput
from thawline.files.tables.delimited import Delimited
from thawline.files.tables.structured import JsonLines, Parquet, Structured
from thawline.files.tables.table import Json, Table, open_bytes, read_lines

__all__ = ["Json", "Structured", "Table", "open_table"]


def open_table(path: Path, encoding: str, known: Callable[[Sequence[str]], int]) -> Table:
    """`known` counts the column names that the caller recognises, which finds the header."""
    with open_bytes(path) as stream:
        start = stream.read(4)
    if start == b"PAR1":
        return Parquet(path)
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InvalidInput(f"{path} is a workbook or a zip archive: save or unpack it as CSV")
    first = next((line.strip() for line in read_lines(path, encoding) if line.strip()), "")
    if not first:
        raise InvalidInput(f"{path} is empty")
    if first in ("[", "{") or first.replace(" ", "").startswith("[{"):
        raise InvalidInput(
            f"{path} is one JSON document, not JSON Lines: write one object a line (jq -c '.[]')"
        )
    if first.startswith("{") or {".jsonl", ".ndjson"} & set(map(str.lower, path.suffixes)):
        return JsonLines(path, encoding)
    return Delimited(path, encoding, known)
