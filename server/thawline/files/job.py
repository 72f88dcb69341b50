"""What every import does: read rows, write batches, and account for each row."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from thawline.domain import limits
from thawline.domain.errors import InvalidInput
from thawline.domain.writes import Bulk, RecordEvents, WriteResult
from thawline.files import columns
from thawline.files.options import FileOptions
from thawline.files.pacing import commit
from thawline.files.report import Ambiguous, BadCell, Rejection, Report, Watcher
from thawline.files.tables import TableFile, open_table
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
        self.first_malformed: Rejection | None = None
        """A row that could not even be cut into its cells."""

    def tables(self, options: FileOptions, wanted: columns.Wanted) -> list[TableFile]:
        known = partial(columns.count_known, wanted)
        return [open_table(path, options, known) for path in self.paths]

    def read(
        self,
        file: int,
        rows: Callable[[OnBadRow], Iterator[tuple[int, R]]],
        parse: Callable[[int, R], T],
    ) -> Iterator[T]:
        report = self.report

        def on_bad_row(line: int, error: InvalidInput) -> None:
            report.read += 1
            rejection = self.reject((file, line), error)
            self.first_malformed = self.first_malformed or rejection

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

    def reject(self, place: Place, error: InvalidInput) -> Rejection:
        value = error.value if isinstance(error, BadCell) else ""
        rejection = Rejection(self.paths[place[0]], place[1], str(error), value)
        self.report.count(rejection)
        self.watcher.rejected(rejection)
        return rejection

    def write(self, write: Bulk, places: Sequence[Place]) -> None:
        if isinstance(write, RecordEvents):
            self.report.note_events(write.events)
        for first, outcome in commit(self.store, write):
            self.count(outcome, places, first)

    def count(self, outcome: WriteResult, places: Sequence[Place], first: int = 0) -> None:
        report = self.report
        report.accepted += outcome.accepted
        report.duplicates += outcome.duplicates
        for index, reason in outcome.rejected:
            self.reject(places[first + index], InvalidInput(reason))
        done = report.accepted + report.duplicates + report.rejected
        self.watcher.progressed("Storing", done, report.read)
