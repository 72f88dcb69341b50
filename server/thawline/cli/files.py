"""`thawline import` and `thawline export`."""

import csv
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from thawline import files
from thawline.cli.shared import ConfigPath, console, load_config
from thawline.domain.errors import InvalidInput
from thawline.files import EventOptions, ItemOptions, Rejection, Report, UserOptions, Watcher
from thawline.files.exports.formats import to_cell
from thawline.store import Store

Files = Annotated[
    list[Path],
    Parameter(name="FILE", help="CSV, TSV, JSON or Parquet files or workbooks, compressed or not."),
]
Rejects = Annotated[
    Path | None, Parameter(help="A CSV file for the line and cause of every rejected row.")
]
_FLAGS = Parameter(name="*")
_REJECTS_HEADER = "file,line,cause,value\r\n"

import_app = App(name="import", default_parameter=Parameter(negative=()))


@import_app.command
def events(
    paths: Files,
    /,
    *,
    options: Annotated[EventOptions, _FLAGS] = EventOptions(),  # noqa: B008 (frozen)
    rejects: Rejects = None,
    config: ConfigPath = None,
) -> None:
    """Import clicks, ratings, purchases and other events. Rows already stored are skipped."""
    _import(
        lambda store, watcher: files.import_events(store, paths, options, watcher), rejects, config
    )


@import_app.command
def items(
    paths: Files,
    /,
    *,
    options: Annotated[ItemOptions, _FLAGS] = ItemOptions(),  # noqa: B008
    rejects: Rejects = None,
    config: ConfigPath = None,
) -> None:
    """Import or update the catalogue. Columns with no other use become attributes."""
    _import(
        lambda store, watcher: files.import_items(store, paths, options, watcher), rejects, config
    )


@import_app.command
def users(
    paths: Files,
    /,
    *,
    options: Annotated[UserOptions, _FLAGS] = UserOptions(),  # noqa: B008
    rejects: Rejects = None,
    config: ConfigPath = None,
) -> None:
    """Import or update users. Columns with no other use become the profile."""
    _import(
        lambda store, watcher: files.import_users(store, paths, options, watcher), rejects, config
    )


@import_app.command(name="all")
def everything(folder: Path, /, *, rejects: Rejects = None, config: ConfigPath = None) -> None:
    """Restore the items, users and events in a folder that `thawline export` wrote."""
    _import(lambda store, watcher: files.import_export(store, folder, watcher), rejects, config)


def export(
    folder: Path = Path("thawline-export"),
    *,
    format: Literal["jsonl", "parquet", "csv"] = "jsonl",
    overwrite: Annotated[bool, Parameter(negative=())] = False,
    config: ConfigPath = None,
) -> None:
    """Write all events, items and users to files that `thawline import` restores exactly.

    Args:
        folder: Where the three files go.
        format: In csv, text that a spreadsheet would run as a formula gets a leading apostrophe.
        overwrite: Replace an earlier export in that folder.
    """
    with Store.open(load_config(config).storage) as store, _watching(None) as watcher:
        counts = files.export(store, folder, format, overwrite, watcher)
    for path, count in counts.items():
        console.print(f"{path}: {count:,} rows")


def _import(
    run: Callable[[Store, Watcher], Report], rejects: Path | None, config: Path | None
) -> None:
    settings = load_config(config)
    with Store.open(settings.storage) as store, _watching(rejects) as watcher:
        report = run(store, watcher)
    console.print(
        f"{report.read:,} rows read: {report.accepted:,} accepted, "
        f"{report.duplicates:,} duplicate, {report.rejected:,} rejected"
    )
    for line in report.rejections():
        console.print(f"  {line}")
    if not rejects and report.rejected > sum(len(cause.examples) for _, cause in report.commonest):
        console.print("  --rejects FILE lists them all")
    if report.retired:
        console.print(f"{report.retired:,} items that the files lack are now hidden")
    for line in report.advice(settings.events):
        console.print(line)
    report.require_rows()


class _ProgressWatcher(Watcher):
    def __init__(
        self, progress: Progress, on_rejected: Callable[[Rejection], object] | None
    ) -> None:
        self._progress = progress
        self._task = progress.add_task("Starting", total=None)
        self._on_rejected = on_rejected
        self._mapping: dict[str, str] = {}

    def mapped(self, path: Path, mapping: dict[str, str]) -> None:
        console.print(f"{path}" + (": as above" if mapping == self._mapping else ""))
        if mapping != self._mapping:
            width = max(map(len, mapping))
            for column, use in mapping.items():
                console.print(f"  {column:{width}} -> {use}")
        self._mapping = mapping

    def rejected(self, rejection: Rejection) -> None:
        if self._on_rejected:
            self._on_rejected(rejection)

    def progressed(self, stage: str, rows: int, total: int | None = None) -> None:
        self._progress.update(self._task, description=stage, completed=rows, total=total)


@contextmanager
def _watching(rejects: Path | None) -> Iterator[Watcher]:
    columns = "{task.description}", BarColumn(), TextColumn("{task.completed:,} rows")
    progress = Progress(
        *columns,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    with progress, ExitStack() as stack:
        yield _ProgressWatcher(
            progress, stack.enter_context(_rejects_writer(rejects)) if rejects else None
        )


@contextmanager
def _rejects_writer(path: Path) -> Iterator[Callable[[Rejection], object]]:
    try:
        # An earlier list is replaced. Any other file, such as the one to import, is not.
        is_rejects_file = path.is_file() and path.read_bytes().startswith(_REJECTS_HEADER.encode())
        file = path.open(
            "w" if is_rejects_file else "x", encoding="utf-8", errors="replace", newline=""
        )
    except OSError as error:
        raise InvalidInput(f"--rejects: cannot create {path}: {error.strerror}") from error
    with file:
        file.write(_REJECTS_HEADER)
        writer = csv.writer(file)
        yield lambda row: writer.writerow(map(to_cell, (str(row.path), *row[1:])))
