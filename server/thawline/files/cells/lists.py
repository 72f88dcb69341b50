import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice

from thawline.domain.errors import quoted
from thawline.files.cells.text import read_text
from thawline.files.report import Ambiguous, BadCell
from thawline.files.tables import Json, TableFile

_PRINTED_LIST = re.compile(r"""\[(?:[][\s,]|'[^']*'|"[^"]*")*\]""")  # as Python prints one
_SAMPLE = 10_000


class Lists:
    """Reads one column of lists. Its other cells settle what separates the entries."""

    def __init__(self, table: TableFile, column: int, separator: str | None) -> None:
        self._table = table
        self._column = column
        self._name = table.columns[column]
        self._given = separator

    def read(self, cell: str) -> list[str]:
        entries = (read_text(self._table, entry).strip() for entry in self._split(cell))
        return list(dict.fromkeys(filter(None, entries)))

    def _split(self, cell: str) -> list[str]:
        text = cell.strip()
        if text.startswith("["):
            with suppress(ValueError, RecursionError):
                return list(self._leaves(json.loads(text)))
            if _PRINTED_LIST.fullmatch(text):
                return [entry[1:-1] for entry in re.findall(r"""'[^']*'|"[^"]*\"""", text)]
        if isinstance(cell, Json) or self._given == "":
            return [text]
        if separator := self._given or self._separator:
            escaped = "\\" + separator  # as WooCommerce writes one inside an entry
            entries = re.split(rf"(?<!\\){re.escape(separator)}", text)
            return [entry.replace(escaped, separator) for entry in entries]
        if "," not in text or self._commas_are_rare:
            return [text]
        raise Ambiguous(
            f"{self._name} {quoted(text)} may be one entry or several: pass --list-separator ',' "
            "to split it, or --list-separator '' to keep it whole"
        )

    def _leaves(self, value: object) -> Iterator[str]:
        """A list of lists, such as several paths in a taxonomy, gives all of their entries."""
        if isinstance(value, dict):
            raise BadCell(f"{self._name} holds objects (--sql can pick a field)", json.dumps(value))
        if isinstance(value, list):
            for entry in value:
                yield from self._leaves(entry)
        elif value is not None:
            yield str(value)

    @cached_property
    def _separator(self) -> str | None:
        marks = {mark for cell in self._table.cells(self._column) for mark in "|;" if mark in cell}
        if marks:
            return "|" if "|" in marks else ";"
        # Entries of a list turn up in other combinations; the halves of "Health, Beauty" do not.
        cells = [{part.strip() for part in cell.split(",")} for cell in set(self._sample)]
        uses = Counter(part for parts in cells for part in parts)
        shared = [any(uses[part] > 1 for part in parts) for parts in cells if len(parts) > 1]
        return "," if 2 * sum(shared) > len(shared) else None

    @cached_property
    def _commas_are_rare(self) -> bool:
        cells = set(self._sample)
        return 10 * sum("," in cell for cell in cells) < len(cells)

    @cached_property
    def _sample(self) -> list[str]:
        return list(islice(self._table.cells(self._column), _SAMPLE))
