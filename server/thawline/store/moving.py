"""Backups, and moves to another database, with the current model."""

from pathlib import Path

from thawline.config.storage import StorageSettings
from thawline.domain.errors import InvalidInput, ThawlineError
from thawline.store.models import ModelStore
from thawline.store.parts import scratch_folder, sync
from thawline.store.sqlite import sqlite_url
from thawline.store.store import Store


def back_up(settings: StorageSettings, folder: Path) -> int:
    """Returns the position reached. The folder appears only once it is complete."""
    folder = folder.resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InvalidInput(f"{folder} exists already; name a new or empty folder")
    with _open_filled(settings) as store, scratch_folder(folder.parent) as draft:
        models = ModelStore(settings, store)
        version = models.current()  # chosen first, so that the log that we copy covers it
        store.back_up(draft / "thawline.db")
        beside = StorageSettings().at(sqlite_url(draft / "thawline.db"))
        with Store.open(beside) as copied:
            position = copied.head()
            if version:
                models.copy_to(ModelStore(beside, copied), version)
        draft.rename(folder)
    sync(folder.parent)
    return position


def copy(settings: StorageSettings, url: str) -> tuple[str, int]:
    """Returns the new database's name and the position reached."""
    with _open_filled(settings) as store, Store.open(settings.at(url)) as copied:
        models = ModelStore(settings, store)
        version = models.current()
        store.copy_to(copied)
        if version:
            models.copy_to(ModelStore(settings, copied), version)
        if store.head() != copied.head():
            raise ThawlineError(
                f"{store.database.name} was written to during the copy, and the copy lacks those "
                "writes. Stop the server, then copy into an empty database again"
            )
        return copied.database.name, copied.head()


def _open_filled(settings: StorageSettings) -> Store:
    """Run in the wrong folder, a backup would otherwise succeed and hold nothing."""
    store = Store.open(settings)
    if not store.head():
        store.close()
        raise InvalidInput(f"{store.database.name} is empty, so there is nothing to copy")
    return store
