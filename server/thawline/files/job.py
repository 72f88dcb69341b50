"""What every import does: read rows, write batches, and account for each row."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from thawline.domain import limits
from thawline.domain.errors import InvalidInput
from thawline.domain.writes import Outcome, Write
from thawline.files import columns
from thawline.files.report import Ambiguous, BadCell, Rejection, Report, Watcher
from thawline.files.tables import Table, open_table
from thawline.files.tables.table import OnBadRow
from thawline.store import Store

R = TypeVar("R")
T = TypeVar("T")
Paths = Path | str | Sequence[Path | str]
Place = tuple[int, int]
"""A file's number in the import, and a line."""


class Job:
    def __init__(
        self, store: Store, paths: Paths, watcher: Watcher | None, report: Report | None = None
    ) -> None:
        self.paths = [Path(paths)] if isinstance(paths, Path | str) else list(map(Path, paths))
        self.watcher = watcher or Watcher()
        self.report = report or Report()
        self.store = store

    def tables(self, encoding: str, wanted: columns.Wanted) -> list[Table]:
        known = partial(columns.count_known, wanted)
        return [open_table(path, encoding, known) for path in self.paths]

    def read(
        self,
        file: int,
        rows: Callable[[OnBadRow], Iterator[tuple[int, R]]],
        parse: Callable[[int, R], T],
    ) -> Iterator[T]:
        report = self.report

        def on_bad_row(line: int, error: InvalidInput) -> None:
            report.read += 1
            self.reject((file, line), error)

        for line, row in rows(on_bad_row):
            report.read += 1
            if not report.read % limits.BATCH_SIZE:
                self.watcher.progressed("Reading", report.read)
            try:
                yield parse(line, row)
            except InvalidInput as error:
                self.reject((file, line), error)
            except Ambiguous as error:
                raise InvalidInput(f"{self.paths[file]} line {line}: {error}") from None

    def reject(self, place: Place, error: InvalidInput) -> None:
        value = error.value if isinstance(error, BadCell) else ""
        rejection = Rejection(self.paths[place[0]], place[1], str(error), value)
        self.report.count(rejection)
        self.watcher.rejected(rejection)

    def write(self, write: Write, places: Sequence[Place]) -> None:
        """One batch a transaction, so that a running server's writes get their turn."""
        self.count(self.store.write([write])[0], places)

    def count(self, outcome: Outcome, places: Sequence[Place]) -> None:
        report = self.report
        report.accepted += outcome.accepted
        report.duplicates += outcome.duplicates
        for index, reason in outcome.rejected:
            self.reject(places[index], InvalidInput(reason))
        done = report.accepted + report.duplicates + report.rejected
        self.watcher.progressed("Storing", done, report.read)
