import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from thawline.domain import clock, limits
from thawline.domain.errors import InvalidInput
from thawline.files import scratch
from thawline.files.exports import layout
from thawline.files.exports.layout import Format, Kind
from thawline.files.report import Watcher
from thawline.store import Store

Rows = Iterator[tuple[Any, ...]]


def export(
    store: Store,
    folder: Path | str,
    file_format: Format = "jsonl",
    overwrite: bool = False,
    watcher: Watcher | None = None,
) -> dict[Path, int]:
    """Writes items, users and events, and gives each file's number of rows."""
    paths = {kind: Path(folder, f"{kind}.{file_format}") for kind in _ROWS}
    if not overwrite and (existing := next(filter(Path.exists, paths.values()), None)):
        raise InvalidInput(f"{existing} exists: name another folder, or pass --overwrite")
    counts = dict.fromkeys(paths.values(), 0)

    def counted(kind: Kind) -> Rows:
        for count, row in enumerate(_ROWS[kind](store), 1):
            counts[paths[kind]] = count
            if watcher and not count % limits.BATCH_SIZE:
                watcher.progressed(f"Writing {kind}", count)
            yield row

    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        # An export that fails half way leaves neither a short file nor a damaged older export.
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as unfinished:
            for kind, path in paths.items():
                layout.write(Path(unfinished, path.name), kind, file_format, counted(kind))
            for path in paths.values():
                Path(unfinished, path.name).replace(path)
    except OSError as error:
        raise InvalidInput(f"cannot write to {folder}: {error.strerror}") from error
    return counts


def _items(store: Store) -> Rows:
    for item in store.iter_items():
        if item.deleted or not item.bare:  # a bare item comes back with its events
            yield (
                item.item_id,
                item.title,
                item.text,
                item.categories,
                dict(item.attributes),
                item.hidden,
                _time(item.publish_time),
                _time(item.expire_time),
                np.frombuffer(item.embedding, "<f4").tolist(),
                item.image_uri,
                item.deleted,
                item.notes and item.notes._asdict(),
            )


def _users(store: Store) -> Rows:
    for user in store.iter_users():
        if user.profile or user.interests:
            yield user.user_id, dict(user.profile), user.interests, "", ""
    for aliases in scratch.batches(store.iter_aliases(), scratch.RECORD_BATCH):
        owners = store.users({user_id for _, user_id in aliases}, position=0)
        for alias, user_id in aliases:
            yield user_id, None, None, alias, owners[user_id].unit


def _events(store: Store) -> Rows:
    for event_id, user, item, kind, time, value, request, context, order in store.iter_events():
        yield event_id, user, item, kind, value, _time(time), request, dict(context), order


def _time(micros: int | None) -> str | None:
    return None if micros is None else clock.to_datetime(micros).isoformat()


_ROWS: dict[Kind, Callable[[Store], Rows]] = {"events": _events, "items": _items, "users": _users}
