"""Importing items and users. As with events, every file is read before anything is stored."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, TypeVar

from thawline.domain import clock, validation
from thawline.domain.errors import InvalidInput
from thawline.domain.records import ItemPatch, UserPatch
from thawline.domain.writes import UpsertItems, UpsertUsers, Write
from thawline.files import columns, scratch
from thawline.files.exports import restoring
from thawline.files.exports.layout import Kind
from thawline.files.job import Job, Paths, Place
from thawline.files.merging import merge
from thawline.files.options import ItemOptions, RecordOptions, UserOptions
from thawline.files.record_rows import Fields, RecordRows
from thawline.files.report import Report, Watcher
from thawline.files.tables import Table
from thawline.store import Store

Patch = TypeVar("Patch", ItemPatch, UserPatch)
Staged = tuple[int, int, str, int]

_STAGED = {"file": "BIGINT", "line": "BIGINT", "key": "VARCHAR", "fields": "BIGINT"}
_GROUPED = "SELECT *, min(rowid) OVER (PARTITION BY key) AS first FROM staged"


def import_items(
    store: Store, paths: Paths, options: ItemOptions | None = None, watcher: Watcher | None = None
) -> Report:
    options = options or ItemOptions()
    wanted = {
        columns.ITEM_KEY: options.item_col,
        columns.TITLE: options.title_col,
        columns.TEXT: options.text_col,
        columns.CATEGORIES: options.category_col,
        columns.TAGS: options.tag_col,
        columns.PUBLISH_TIME: options.publish_time_col,
        columns.EXPIRE_TIME: options.expire_time_col,
        columns.HIDDEN: None,
        columns.EMBEDDING: None,
        columns.IMAGE: None,
    }
    return _import(Job(store, paths, watcher), "items", wanted, options, _item, UpsertItems)


def import_users(
    store: Store, paths: Paths, options: UserOptions | None = None, watcher: Watcher | None = None
) -> Report:
    options = options or UserOptions()
    wanted = {columns.USER_KEY: options.user_col, columns.INTERESTS: options.interests_col}
    return _import(Job(store, paths, watcher), "users", wanted, options, _user, UpsertUsers)


def _item(item_id: str, fields: Fields) -> ItemPatch:
    tags = {"tags": fields["tags"]} if "tags" in fields else {}
    item = ItemPatch(
        item_id,
        title=fields.get("title"),
        text=fields.get("text"),
        categories=fields.get("categories"),
        attributes=fields["attributes"] | tags,
        hidden=fields.get("hidden"),
        publish_time=fields.get("publish time"),
        expire_time=fields.get("expire time"),
        embedding=fields.get("embedding"),
        image_uri=fields.get("image"),
    )
    validation.check_item(item, clock.now())
    return item


def _user(user_id: str, fields: Fields) -> UserPatch:
    user = UserPatch(user_id, fields["attributes"], fields.get("interests"))
    validation.check_user(user)
    return user


def _import(
    job: Job,
    kind: Kind,
    wanted: columns.Wanted,
    options: RecordOptions,
    build: Callable[[str, Fields], Patch],
    upsert: Callable[[Sequence[Patch]], Write],
) -> Report:
    tables = job.tables(options.encoding, wanted)
    if restoring.are_exports(tables, kind):
        restoring.restore(job, tables, kind)
        return job.report
    readers = ((table, RecordRows(table, wanted, options)) for table in tables)
    with (
        scratch.shelf() as shelf,
        scratch.staged(_STAGED, _read(job, readers, build, shelf)) as db,
    ):
        rows = chain.from_iterable(scratch.in_order(db, _GROUPED, "first, file, line"))
        for batch in scratch.batches(_merged(job, rows, build, shelf), scratch.RECORD_BATCH):
            places, patches = zip(*batch, strict=True)
            job.write(upsert(patches), places)
    return job.report


def _read(
    job: Job,
    readers: Iterator[tuple[Table, RecordRows]],
    build: Callable[[str, Fields], Patch],
    shelf: scratch.Shelf,
) -> Iterator[Staged]:
    def parse(rows: RecordRows, file: int, line: int, row: list[str]) -> Staged:
        key, fields = rows.parse(row)
        build(key, fields)  # a bad row is rejected alone, before it can spoil a merged record
        return file, line, key, shelf.put(fields)

    for file, (table, rows) in enumerate(readers):
        job.watcher.mapped(table.path, rows.mapping())
        yield from job.read(file, table.rows, partial(parse, rows, file))


def _merged(
    job: Job,
    rows: Iterator[tuple[Any, ...]],
    build: Callable[[str, Fields], Patch],
    shelf: scratch.Shelf,
) -> Iterator[tuple[Place, Patch]]:
    for key, group in groupby(rows, itemgetter(2)):
        same = list(group)
        try:
            patch = build(key, merge([shelf.get(row[3]) for row in same]))
        except InvalidInput as error:
            for row in same:
                job.reject(row[:2], error)
        else:
            job.report.duplicates += len(same) - 1
            yield same[0][:2], patch
