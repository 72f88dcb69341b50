"""Who was in which variant, and what they were shown, for analysis in a warehouse."""

from pathlib import Path

from thawline.domain import clock
from thawline.domain.errors import InvalidInput
from thawline.domain.log import participations_of
from thawline.files.exports.formats import check_target, write_whole
from thawline.files.exports.layout import Format
from thawline.files.exports.writing import Rows
from thawline.store import Store
from thawline.store.experiments import export

_TEXT, _TIME = "VARCHAR", "TIMESTAMPTZ"
_ASSIGNMENTS = {
    "experiment": _TEXT,
    "user_id": _TEXT,
    "variant": _TEXT,
    "time": _TIME,
    "interactions": "BIGINT",
}
_LISTS = {
    "request_id": _TEXT,
    "time": _TIME,
    "user_id": _TEXT,
    "placement": _TEXT,
    "route": _TEXT,
    "strategy": _TEXT,
    "model": _TEXT,
    "degraded": "BOOLEAN",
    "item_ids": "VARCHAR[]",
    "variants": "JSON",
    "teams": "INTEGER[]",
}


def export_experiments(
    store: Store,
    folder: Path | str,
    file_format: Format = "jsonl",
    overwrite: bool = False,
    since: int = 0,
) -> list[Path]:
    """Writes the files of assignments and of served lists."""
    paths = [Path(folder, f"{name}.{file_format}") for name in ("assignments", "lists")]
    for path in paths:
        check_target(path, overwrite)
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidInput(f"cannot write to {folder}: {error.strerror}") from error
    write_whole(paths[0], _ASSIGNMENTS, _assignments(store, since))
    write_whole(paths[1], _LISTS, _lists(store, since))
    return paths


def _assignments(store: Store, since: int) -> Rows:
    for experiment, user_id, variant, time, interactions in export.assignments(store, since):
        yield experiment, user_id, variant, clock.to_datetime(time).isoformat(), interactions


def _lists(store: Store, since: int) -> Rows:
    last = store.exposures.last_id()  # first, so that every item of these lists is known
    ids = [item.item_id for item in store.iter_items()]
    for each in export.lists(store, since, last):
        listed = participations_of(each.experiment, each.variant, each.participations)
        yield (
            each.request_id,
            clock.to_datetime(each.time).isoformat(),
            each.user_id,
            each.placement,
            each.route,
            each.strategy,
            each.model,
            each.degraded,
            [ids[item] for item in each.items.tolist()],
            {name: variant for name, variant, _ in listed if name},
            [int(team) if team.isdigit() else None for team in each.teams],
        )
