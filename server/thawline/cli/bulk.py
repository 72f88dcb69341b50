"""`thawline lists` and `thawline audience`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from cyclopts import Parameter

from thawline.cli.shared import ConfigPath, console, load_config
from thawline.files.exports import formats
from thawline.pipeline import Request
from thawline.service import bulk
from thawline.service.embedded import EmbeddedService

Switch = Annotated[bool, Parameter(negative=())]

_SQL_TYPES = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE"}
_CAUSES_SHOWN = 5


def lists(
    file: Path,
    /,
    *,
    count: int = 10,
    placement: str = "default",
    filter: str = "",
    record: Switch = False,
    overwrite: Switch = False,
    config: ConfigPath = None,
) -> None:
    """Write a list for every user who has an event or a profile, an item a row.

    Args:
        file: Its name ends in .csv, .jsonl or .parquet.
        count: The length of each list.
        placement: A placement in the config.
        filter: For example: category = "tech" AND price < 20
        record: Log the lists as served, so that events can quote their request_id.
        overwrite: Replace the file if it exists.
    """
    request = Request(count=count, placement=placement, filter=filter, dry_run=not record)
    request.check()
    formats.check_target(file, overwrite)
    degraded: Counter[str] = Counter()
    with EmbeddedService(load_config(config)) as embedded:
        _write(file, bulk.Recommendation, bulk.lists(embedded, request, degraded=degraded))
    for cause, lists in degraded.most_common(_CAUSES_SHOWN):
        console.print(f"degraded, in {lists:,} lists: {cause}")


def audience(
    item: Annotated[str, Parameter(allow_leading_hyphen=True)],
    file: Path | None = None,
    /,
    *,
    count: int = 100,
    placement: str = "default",
    overwrite: Switch = False,
    config: ConfigPath = None,
) -> None:
    """Find the users most likely to choose an item, best first.

    Args:
        item: The item's id.
        file: Its name ends in .csv, .jsonl or .parquet. Without one, the ids are printed.
        count: How many users.
        placement: Whose strategies judge, and whose rules say who may be shown the item.
        overwrite: Replace the file if it exists.
    """
    if file:
        formats.check_target(file, overwrite)
    with EmbeddedService(load_config(config)) as embedded:
        prospects = bulk.audience(embedded, item, count, placement)
    if file:
        _write(file, bulk.Prospect, prospects)
    else:
        console.print("\n".join(prospect.user_id for prospect in prospects))


def _write(file: Path, row_type: type, rows: Iterable[tuple[Any, ...]]) -> None:
    written = 0

    def counted() -> Iterator[tuple[Any, ...]]:
        nonlocal written
        for written, row in enumerate(rows, 1):
            if not written % 1000:
                status.update(f"{written:,} rows")
            yield row

    columns = {name: _SQL_TYPES[kind] for name, kind in get_type_hints(row_type).items()}
    with console.status("Starting") as status:
        formats.write_whole(file, columns, counted())
    console.print(f"{file}: {written:,} rows")
