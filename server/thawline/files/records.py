"""Importing items and users. As with events, every file is read before anything is stored."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, TypeVar

from thawline.domain import clock, validation
from thawline.domain.errors import InvalidInput
from thawline.domain.records import ItemPatch, UserPatch
from thawline.domain.writes import Bulk, UpsertItems, UpsertUsers
from thawline.files import catalogue, columns, scratch
from thawline.files.exports import restoring
from thawline.files.job import Job, Paths, Place
from thawline.files.merging import merge
from thawline.files.options import ItemOptions, RecordOptions, UserOptions
from thawline.files.pacing import commit
from thawline.files.record_rows import Fields, RecordRows
from thawline.files.report import BadCell, Report, Watcher
from thawline.files.tables import TableFile
from thawline.store import Store

Patch = TypeVar("Patch", ItemPatch, UserPatch)
Staged = tuple[int, int, str, int]

_STAGED = {"file": "BIGINT", "line": "BIGINT", "key": "VARCHAR", "fields": "BIGINT"}
_GROUPED = "SELECT *, min(rowid) OVER (PARTITION BY key) AS first FROM staged"


@dataclass
class _Survey:
    """What the files hold as a whole."""

    keys: set[str] | None
    """Kept only where they are needed, since they take memory."""
    embedding_sizes: Counter[int] = field(default_factory=Counter)


def import_items(
    store: Store, paths: Paths, options: ItemOptions | None = None, watcher: Watcher | None = None
) -> Report:
    job, options = Job(store, paths, watcher), options or ItemOptions()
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
    tables = job.tables(options, wanted)
    if restoring.are_exports(tables, "items"):
        if options.retire_missing or options.replace_embeddings:
            raise InvalidInput(
                "an export is restored as it is: drop --retire-missing, --replace-embeddings"
            )
        restoring.restore(job, tables, "items")
        return job.report
    with _records(job, tables, wanted, options, _item) as (items, survey):
        for size, _ in survey.embedding_sizes.most_common(1):
            _update(job, catalogue.clear_embeddings(store, size, options.replace_embeddings))
        if survey.keys is not None:
            _replace_catalogue(job, items, survey.keys)
        else:
            _store(job, items, UpsertItems)
    return job.report


def import_users(
    store: Store, paths: Paths, options: UserOptions | None = None, watcher: Watcher | None = None
) -> Report:
    job, options = Job(store, paths, watcher), options or UserOptions()
    wanted = {columns.USER_KEY: options.user_col, columns.INTERESTS: options.interests_col}
    tables = job.tables(options, wanted)
    if restoring.are_exports(tables, "users"):
        restoring.restore(job, tables, "users")
        return job.report
    with _records(job, tables, wanted, options, _user) as (users, _):
        _store(job, users, UpsertUsers)
    return job.report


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


def _replace_catalogue(
    job: Job, items: Iterable[tuple[Place, ItemPatch]], listed: set[str]
) -> None:
    if row := job.first_malformed:
        raise InvalidInput(
            f"--retire-missing cannot tell which item stands on {row}: {row.cause}. Mend the row, "
            "or import without that flag"
        )
    retired = catalogue.retired_ids(job.store)
    items = (
        (place, catalogue.reinstated(item) if item.item_id in retired else item)
        for place, item in items
    )
    _store(job, items, UpsertItems)
    if job.report.accepted + job.report.duplicates:
        job.report.retired = _update(job, catalogue.retire_missing(job.store, listed))


def _store(
    job: Job, records: Iterable[tuple[Place, Patch]], upsert: Callable[[Sequence[Patch]], Bulk]
) -> None:
    for batch in scratch.batches(records, scratch.RECORD_BATCH):
        places, patches = zip(*batch, strict=True)
        job.write(upsert(patches), places)


def _update(job: Job, patches: Iterable[ItemPatch]) -> int:
    """Changes that stand for no row of a file. Returns their number."""
    writes = map(UpsertItems, scratch.batches(patches, scratch.RECORD_BATCH))
    return sum(outcome.accepted for write in writes for _, outcome in commit(job.store, write))


@contextmanager
def _records(
    job: Job,
    tables: Sequence[TableFile],
    wanted: columns.Wanted,
    options: RecordOptions,
    build: Callable[[str, Fields], Patch],
) -> Iterator[tuple[Iterator[tuple[Place, Patch]], _Survey]]:
    """Reads every file, and then gives one record for each id."""
    survey = _Survey(set() if isinstance(options, ItemOptions) and options.retire_missing else None)

    spill: scratch.SpillFile

    def parse(rows: RecordRows, file: int, line: int, row: list[str]) -> Staged:
        if survey.keys is not None:
            with suppress(BadCell):  # an item is in the feed even if its row is rejected
                survey.keys.add(rows.key(row))
        key, fields = rows.parse(row)
        build(key, fields)  # a bad row is rejected alone, before it can spoil a merged record
        if "embedding" in fields:
            survey.embedding_sizes[len(fields["embedding"])] += 1
        return file, line, key, spill.put(fields)

    def read() -> Iterator[Staged]:
        for file, table in enumerate(tables):
            rows = RecordRows(table, wanted, options)
            job.watcher.mapped(table.path, rows.mapping())
            yield from job.read(file, table.rows, partial(parse, rows, file))

    with scratch.spill_file() as spill, scratch.staged(_STAGED, read()) as db:
        ordered = chain.from_iterable(scratch.in_order(db, _GROUPED, "first, file, line"))
        yield _merged(job, ordered, build, spill), survey


def _merged(
    job: Job,
    rows: Iterator[tuple[Any, ...]],
    build: Callable[[str, Fields], Patch],
    spill: scratch.SpillFile,
) -> Iterator[tuple[Place, Patch]]:
    for key, group in groupby(rows, itemgetter(2)):
        same = list(group)
        try:
            patch = build(key, merge([spill.get(row[3]) for row in same]))
        except InvalidInput as error:
            for row in same:
                job.reject(row[:2], error)
        else:
            job.report.duplicates += len(same) - 1
            yield same[0][:2], patch
