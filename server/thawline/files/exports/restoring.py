"""An export's rows as the writes that restore them, in their order and without interpretation."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pydantic import TypeAdapter

from thawline.domain import clock, validation
from thawline.domain import writes as ops
from thawline.domain.errors import InvalidInput
from thawline.domain.notes import Excerpt, ItemNotes, Notes
from thawline.domain.records import Event, ItemPatch, UserPatch
from thawline.files import scratch
from thawline.files.cells.times import to_micros
from thawline.files.columns import Role
from thawline.files.exports import layout
from thawline.files.exports.layout import Format, Kind, Record
from thawline.files.job import Job
from thawline.files.options import FileOptions
from thawline.files.pacing import commit
from thawline.files.report import BadCell, Report, Watcher
from thawline.files.tables import TableFile
from thawline.store import Store

_EVENT, _ITEM, _USER = TypeAdapter(Event), TypeAdapter(ItemPatch), TypeAdapter(UserPatch)
_NOTES = TypeAdapter(Notes)


class _LiveItem(NamedTuple):
    patch: ItemPatch
    notes: Notes | None


class _DeletedItem(ItemPatch):
    """Upserted and then deleted, which keeps its categories for the histories that hold it."""


class _Alias(NamedTuple):
    alias: str
    user_id: str
    unit: str
    """What experiments hash. A merge alone could change it, and so the user's variants."""


Restored = Event | _LiveItem | _DeletedItem | UserPatch | _Alias


def are_exports(tables: Sequence[TableFile], kind: Kind) -> bool:
    kinds: dict[str | None, Path] = {layout.kind_of(table): table.path for table in tables}
    for found, path in kinds.items():
        if found and found != kind:
            raise InvalidInput(f"{path} is an export of {found}, not of {kind}")
    if len(kinds) > 1:
        raise InvalidInput(f"{kinds[kind]} is an export: import it apart from other files")
    return kind in kinds


def import_export(store: Store, folder: Path | str, watcher: Watcher | None = None) -> Report:
    """Restores a whole export. Any of its files may be without rows."""
    found = (
        [Path(folder, f"{kind}.{suffix}") for kind in layout.COLUMNS] for suffix in get_args(Format)
    )
    complete = [paths for paths in found if all(map(Path.exists, paths))]
    if not complete:
        raise InvalidInput(f"{folder} does not hold the items, users and events of an export")
    report = Report()
    newest = max(complete, key=lambda paths: paths[0].stat().st_mtime)
    for kind, path in zip(layout.COLUMNS, newest, strict=True):
        if path.stat().st_size:
            job = Job(store, path, watcher, report)
            restore(job, job.tables(FileOptions(), {Role("mark", None, ()): layout.MARK}), kind)
    return report


def restore(job: Job, tables: Sequence[TableFile], kind: Kind, until: int | None = None) -> None:
    parsers: dict[Kind, Callable[[Record], Restored]] = {"items": _item, "users": _user}
    parse = parsers.get(kind, partial(_event, until=until))
    size = scratch.ROW_BATCH if kind == "events" else scratch.RECORD_BATCH
    for file, table in enumerate(tables):
        job.watcher.mapped(table.path, {"(every column)": "restored as exported"})
        rows = partial(layout.read, table, kind)
        records = job.read(file, rows, lambda line, row: (line, _checked(parse, row)))
        for batch in scratch.batches(records, size):
            for _, alike in groupby(batch, lambda pair: type(pair[1])):
                lines, restored = zip(*alike, strict=True)
                _write(job, restored, [(file, line) for line in lines])


def _write(job: Job, records: Sequence[Any], places: list[tuple[int, int]]) -> None:
    match records[0]:
        case Event():
            job.write(ops.RecordEvents(records), places)
        case _DeletedItem():
            # In one commit, so that no reader sees them alive.
            revived = [item for item in records if not _is_deleted(job, item.item_id)]
            deletion = ops.DeleteItems([item.item_id for item in records])
            job.count(job.store.write([ops.UpsertItems(revived), deletion])[1], places)
        case _LiveItem():
            job.write(ops.UpsertItems([patch for patch, _ in records]), places)
            read = [
                ItemNotes(item.item_id, _excerpt(item), notes) for item, notes in records if notes
            ]
            list(commit(job.store, ops.SetNotes(read)))
        case UserPatch():
            job.write(ops.UpsertUsers(records), places)
        case _Alias():
            outcomes = job.store.write([ops.MergeUsers(*alias[:2]) for alias in records])
            units = {}
            for alias, outcome, place in zip(records, outcomes, places, strict=True):
                job.count(outcome, [place])
                if not outcome.rejected:
                    units[alias.user_id] = alias.unit
            job.store.set_units(units)


def _excerpt(item: ItemPatch) -> Excerpt:
    return Excerpt.of(item.title or "", item.categories or (), item.text or "")


def _is_deleted(job: Job, item_id: str) -> bool:
    item = job.store.item(item_id)
    return item is not None and item.deleted


def _checked(parse: Callable[[Record], Restored], row: Record) -> Restored:
    try:
        return parse(row)
    except KeyError as error:
        raise BadCell(f"{error.args[0]} is missing") from None
    except (ValueError, TypeError):
        raise BadCell("a field is not of the type that the export wrote") from None


def _event(row: Record, until: int | None) -> Event:
    ids = row["event_id"], row["user_id"], row["item_id"], row["type"]
    fields = _time(row["event_time"]), row["value"], row["request_id"], row["context"]
    event = _EVENT.validate_python((*ids, *fields, row.get("order_id", "")))
    if until is not None and event.time >= until:
        raise BadCell("the row is at or after --until", row["event_time"])
    validation.check_event(event, clock.now())
    return event


def _item(row: Record) -> _LiveItem | _DeletedItem:
    fields = {name: row[name] for name in ItemPatch._fields[:-1]}
    fields |= {name: _time(row[name]) for name in ("publish_time", "expire_time")}
    item = _ITEM.validate_python(fields | {"clear": ItemPatch._fields[1:-1]})
    validation.check_item(item, clock.now())
    if notes := _NOTES.validate_python(row["notes"]) if row.get("notes") else None:
        validation.check_notes(notes)
    return _DeletedItem(*item) if row["deleted"] else _LiveItem(item, notes)


def _user(row: Record) -> UserPatch | _Alias:
    fields = row["profile"] or {}, row["interests"], UserPatch._fields[1:-1]
    user = _USER.validate_python((row["user_id"], *fields))
    validation.check_user(user)
    if not row["alias"]:
        return user
    for name in "alias", "unit":
        validation.check_id(name, str(row[name] or ""))
    return _Alias(str(row["alias"]), user.user_id, str(row["unit"]))


def _time(text: str | None) -> int | None:
    return to_micros(datetime.fromisoformat(text), UTC) if text else None
