"""CSV and its relatives. The csv module is used since it knows on which line a row stands."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from thawline.domain.errors import InvalidInput
from thawline.files.options import FileOptions
from thawline.files.report import BadCell
from thawline.files.tables.table import CountKnown, OnBadRow, Row, TableFile

_SEPARATORS = (",", ";", "\t", "|", "::")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_HEAD_LINES = 50
_BACKSLASHED = re.compile(r'\\(["\\])')
_DIGITS = re.compile(r"\d+")

csv.field_size_limit(4_000_000)  # past every limit on records, which give the better message


class Delimited(TableFile):
    typed = False

    def __init__(
        self,
        path: Path,
        lines: Callable[[], Iterator[str]],
        options: FileOptions,
        known: CountKnown,
        separator: str | None = None,
    ) -> None:
        self.path = path
        self._lines = lines
        self._quoting = options.quoting
        head = list(islice(lines(), _HEAD_LINES))
        separator = separator or options.separator
        if separator and set(separator) & set('"\r\n'):
            raise InvalidInput("--separator cannot be a quotation mark or a line break")
        separators = (_SEPARATOR_NAMES.get(separator, separator),) if separator else _SEPARATORS
        if options.columns:
            self._name_columns(head, separators, options.columns.split(","), known)
        else:
            self._find_header(head, separators, known)
        self.columns = [name.strip() for name in self._header]
        while self.columns and not self.columns[-1]:
            self.columns.pop()
        below = [_split(line, self.separator) for line in head[self._skip :] if line.strip()]
        widths = Counter(map(len, below))
        self._widths = {len(self._header), *(width for width, _ in widths.most_common(1))}
        self.header_looks_like_data = not options.columns and _is_like(self._header, below)
        # A program that quotes even the header has doubled the quotation marks in its cells.
        self._may_have_stray_quotes = options.quoting is None and not (
            self._skip and head[self._skip - 1].startswith('"')
        )

    def _find_header(self, head: list[str], separators: tuple[str, ...], known: CountKnown) -> None:
        """The first line that names the most known columns, or failing that the widest."""

        def merit(choice: tuple[int, str]) -> tuple[int, int]:
            number, separator = choice
            cells = _split(head[number], separator)
            is_markup = len(cells) == 1 and number and re.search(r"[^\w\s]", cells[0])
            recognised = 0 if is_markup else known(cells)[1]
            return recognised, -number if recognised else sum(map(bool, cells))

        choices = ((number, mark) for number in range(len(head)) for mark in separators)
        number, self.separator = max(choices, key=merit)
        self._skip, self._header = number + 1, _split(head[number], self.separator)

    def _name_columns(
        self, head: list[str], separators: tuple[str, ...], names: list[str], known: CountKnown
    ) -> None:
        def fitting(separator: str) -> int:
            return sum(len(_split(line, separator)) == len(names) for line in head)

        self.separator, self._header = max(separators, key=fitting), names
        if not fitting(self.separator):
            raise InvalidInput(
                f"no row of {self.path} has the {len(names)} cells of --columns: name every "
                "column, and if need be the --separator"
            )
        first, *below = (_split(line, self.separator) for line in head)
        self._skip = int(first == names or (known(first)[1] > 1 and not _is_like(first, below)))

    def rows(self, on_bad_row: OnBadRow = lambda line, error: None) -> Iterator[Row]:
        width = len(self.columns)
        last_name = self._header[width - 1]
        for line, row in self._records(on_bad_row):
            if len(row) == width and row[0].strip() and row[-1] != last_name:
                yield line, row
            elif "".join(row).strip():
                if fault := self._fault(row):
                    on_bad_row(line, BadCell(fault, self.separator.join(row)))
                else:
                    yield line, row[:width]

    def _records(self, on_bad_row: OnBadRow) -> Iterator[Row]:
        first, text = self._skip + 1, ""
        below = islice(self._lines(), self._skip, None)
        if self._quoting == "none" or len(self.separator) > 1:
            yield from enumerate(
                (each.rstrip("\r\n").split(self.separator) for each in below), first
            )
            return
        lines = (text := self._unescaped(each) if '\\"' in each else each for each in below)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        line = first
        while True:
            try:
                for row in reader:
                    following = first + reader.line_num
                    if following > line + 1 and self._holds_other_rows(row):
                        raise InvalidInput(
                            f"{self.path} line {line}: a quotation mark puts the rows up to line "
                            f"{following - 1} inside one cell. Pass --quoting none if quotation "
                            "marks are plain text in this file, or --quoting standard if that is "
                            "one cell"
                        )
                    yield line, row
                    line = following
                return
            except csv.Error as error:
                if first + reader.line_num > line + 1:  # it has swallowed other rows
                    raise InvalidInput(
                        f"{self.path} line {line}: a quotation mark is not closed properly. Mend "
                        "it, or pass --quoting none if quotation marks are plain text in this file"
                    ) from error
                if self.separator == "\t" and not text.count('"') % 2:  # much TSV has no quoting
                    yield line, text.rstrip("\r\n").split("\t")
                else:
                    on_bad_row(line, BadCell("a quotation mark is misplaced or a cell is too long"))
                line += 1

    def _unescaped(self, line: str) -> str:
        """MySQL and PHP write a quotation mark as \\". That reading is taken if only it fits."""
        doubled = _BACKSLASHED.sub(lambda found: '""' if found[1] == '"' else "\\", line)
        return doubled if self._is_row(doubled) and not self._is_row(line) else line

    def _is_row(self, line: str) -> bool:
        reader = csv.reader([line], delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            return len(next(reader)) == len(self._header)
        except csv.Error:
            return False

    def _holds_other_rows(self, row: list[str]) -> bool:
        """Whether the lines of a record, cut at every separator, are each a whole row."""
        if not self._may_have_stray_quotes or len(self._header) == 1:
            return False
        mark = self.separator
        text = mark.join(cell if "\n" in cell or "\r" in cell else "x" for cell in row)
        if mark != "\t" and f"{mark} " not in next(
            islice(self._lines(), max(self._skip - 1, 0), None)
        ):
            text = text.replace(f"{mark} ", " ")  # a comma in prose
        first, *others = [line.split(mark) for line in re.split(r"[\r\n]+", text)]
        whole = [cells for cells in others if len(cells) == len(self._header)]
        if len(self._header) == 2:  # too easily met, as by "about 10,000"
            whole = [cells for cells in whole if " " in row[0] or " " not in cells[0]]
        return len(first) == len(self._header) and 2 * len(whole) > len(others)

    def _fault(self, row: list[str]) -> str | None:
        width = len(self.columns)
        if [cell.strip('\ufeff" ') for cell in row[:width]] == self.columns:
            return "the row repeats the header"
        if len(row) < width:
            return "the row has fewer cells than the header"
        if len(row) > width and (len(row) not in self._widths or "".join(row[width:]).strip()):
            return "the row has more cells than the header (an unquoted separator?)"
        return None


def _is_like(header: list[str], below: list[list[str]]) -> bool:
    """Whether a cell of the header is, apart from its digits, the same as most cells under it."""
    if [name for name in header if name] == [str(n) for n in range(sum(map(bool, header)))]:
        return False  # pandas numbers the columns that have no name
    rows = [row for row in below if len(row) == len(header) and row != header]
    return any(
        2 * sum(_DIGITS.sub("0", cell) == _DIGITS.sub("0", name) for cell in cells)
        >= len(cells)
        > 0
        for name, *cells in zip(header, *rows, strict=True)
        if name.strip()
    )


def _split(line: str, separator: str) -> list[str]:
    if len(separator) > 1:
        return line.rstrip("\r\n").split(separator)
    return next(csv.reader([line[:1_000_000]], delimiter=separator, skipinitialspace=True))
