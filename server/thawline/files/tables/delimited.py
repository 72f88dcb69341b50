"""CSV and its relatives. The csv module is used since it knows on which line a row stands."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from thawline.domain.errors import InvalidInput
from thawline.files.report import BadCell
from thawline.files.tables.table import OnBadRow, Row, Table, read_lines

_SEPARATORS = ",;\t|"
_HEAD_LINES = 50

csv.field_size_limit(4_000_000)  # past every limit on records, which give the better message


class Delimited(Table):
    typed = False

    def __init__(self, path: Path, encoding: str, known: Callable[[Sequence[str]], int]) -> None:
        self.path = path
        self._encoding = encoding
        head = list(islice(read_lines(path, encoding), _HEAD_LINES))
        if head[0].count("\0") > 1:
            raise InvalidInput(f"{path} is not {encoding} text: name its encoding with --encoding")
        self._skip, self.separator = _find_header(head, known)
        self._header = _split(head[self._skip], self.separator)
        self.columns = [name.strip() for name in self._header]
        while self.columns and not self.columns[-1]:
            self.columns.pop()
        widths = Counter(len(_split(line, self.separator)) for line in head[self._skip + 1 :])
        self._widths = {len(self._header), *(width for width, _ in widths.most_common(1))}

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
        above, text = self._skip + 1, ""
        below = islice(read_lines(self.path, self._encoding), above, None)
        lines = (text := each for each in below)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        line = above + 1
        while True:
            try:
                for row in reader:
                    yield line, row
                    line = above + reader.line_num + 1
                return
            except csv.Error as error:
                if above + reader.line_num > line:  # it has swallowed other rows
                    raise InvalidInput(
                        f"{self.path} line {line}: a quotation mark is not closed properly"
                    ) from error
                if self.separator == "\t" and not text.count('"') % 2:  # much TSV has no quoting
                    yield line, text.rstrip("\r\n").split("\t")
                else:
                    on_bad_row(line, BadCell("a quotation mark is misplaced or a cell is too long"))
                line += 1

    def _fault(self, row: list[str]) -> str | None:
        width = len(self.columns)
        if [cell.strip('\ufeff" ') for cell in row[:width]] == self.columns:
            return "the row repeats the header"
        if len(row) < width:
            return "the row has fewer cells than the header"
        if len(row) > width and (len(row) not in self._widths or "".join(row[width:]).strip()):
            return "the row has more cells than the header (an unquoted separator?)"
        return None


def _find_header(head: list[str], known: Callable[[Sequence[str]], int]) -> tuple[int, str]:
    """The first line that names the most known columns, or failing that the widest."""

    def merit(choice: tuple[int, str]) -> tuple[int, int]:
        number, separator = choice
        cells = _split(head[number], separator)
        recognised = known(cells)
        return recognised, -number if recognised else sum(map(bool, cells))

    return max(((n, mark) for n in range(len(head)) for mark in _SEPARATORS), key=merit)


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:1_000_000]], delimiter=separator, skipinitialspace=True))
