"""Versions of the trained model, and snapshots of the online state beside them."""

import hashlib
import secrets
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from thawline.config.storage import StorageSettings
from thawline.domain import clock
from thawline.domain.errors import NotFound
from thawline.domain.model import Part
from thawline.store.model_backends import MANIFEST, LocalBackend, ModelBackend, RemoteBackend
from thawline.store.parts import UnusableModel, load_part, part_folder, save_part, scratch_folder
from thawline.store.sqlite import Sqlite
from thawline.store.store import Store
from thawline.store.versions import PartInfo, Version

_PINNED = "models.pinned"
_LAST_NUMBER = "models.last_number"
_RETIRED_BEFORE = "models.retired_before"


class ModelStore:
    """Wherever a version is asked for, its number will do."""

    save_part = staticmethod(save_part)

    def __init__(self, settings: StorageSettings, store: Store) -> None:
        self._store = store
        self.location, self._backend = _open_backend(settings, store)
        self.is_remote = isinstance(self._backend, RemoteBackend)
        self._known: dict[int, Version] = {}
        self._damaged: dict[str, str] = {}

    def staging(self) -> AbstractContextManager[Path]:
        """A folder to save parts in and then publish. What is left of it is removed."""
        return scratch_folder(self._backend.scratch)

    def publish(
        self, staging: Path, parts: Mapping[str, PartInfo], report: Any = None, live: bool = True
    ) -> Version:
        """One process at a time may publish: the holder of the training lease."""
        number = max([self._store.get_setting(_LAST_NUMBER, 0), *self._numbers()]) + 1
        self._store.put_setting(_LAST_NUMBER, number)
        version = self._stamp(staging, number, parts, report, live)
        self._backend.put(staging, _folder(number))
        if live:  # or it would keep users who are erased later
            self._backend.remove(self._snapshots(None))
        return version

    def versions(self) -> list[Version]:
        """Oldest first, with those that `problem` rules out."""
        known = {}
        for number in self._numbers():
            with suppress(FileNotFoundError, UnusableModel):
                known[number] = self._known.get(number) or self._read(_folder(number))
        if self._known.keys() - known.keys():
            self._backend.sweep()  # another host removed one, and our cached copy must go too
        self._known = known
        return list(known.values())

    def version(self, version: Version | int) -> Version:
        if isinstance(version, Version):
            return version
        try:
            return self._read(_folder(version))
        except FileNotFoundError:
            raise NotFound(f"there is no model version {version}") from None

    def problem(self, version: Version) -> str:
        """Why it cannot serve, or nothing."""
        if version.database_id != self._store.database_id:
            return "it was trained on another database"
        if version.fingerprint != self._store.known_fingerprint(version.position):
            return "it is newer than the backup that this database was restored from"
        return self._damaged.get(version.token, "")

    def current(self) -> Version | None:
        """The pinned version, else the newest live one. One that failed to load is passed over."""
        pinned, versions = self.pinned(), self.versions()
        wanted = [each for each in versions if each.number == pinned]
        wanted += [each for each in reversed(versions) if each.live]
        return next((each for each in wanted if not self.problem(each)), None)

    def has_lost(self, version: Version) -> bool:
        """Whether it is missing without having been retired, as when a disk is not mounted."""
        retired = version.oldest_position < self._store.get_setting(_RETIRED_BEFORE, 0)
        return not (retired or version.number in self._numbers() or self.problem(version))

    def load(self, version: Version | int) -> dict[str, Part]:
        version = self.version(version)
        try:
            return self._load(_folder(version), version)
        except UnusableModel as error:
            self._damaged.setdefault(version.token, str(error))
            raise UnusableModel(f"model version {version.number} is refused: {error}") from None

    def pinned(self) -> int | None:
        number: int | None = self._store.get_setting(_PINNED)
        return number

    def pin(self, version: Version | int) -> Version:
        version = self.version(version)
        self.load(version)
        self._store.put_setting(_PINNED, version.number)
        return version

    def unpin(self) -> None:
        self._store.put_setting(_PINNED, None)

    def rollback(self) -> Version:
        """Pins the live version before the current one."""
        current = self.current()
        for version in reversed(self.versions()):
            if current and version.number < current.number and version.live:
                with suppress(UnusableModel):
                    return self.pin(version)
        raise NotFound("there is no earlier model version to roll back to")

    def prune(self, keep: int) -> list[int]:
        """Keeps the newest `keep` versions, the newest `keep` live ones and the current one."""
        own, current = self._own(), self.current()
        usable = [version for version in reversed(own) if not self.problem(version)]
        kept = [current, *usable[:keep], *[version for version in usable if version.live][:keep]]
        return self._remove([version for version in own if version not in kept])

    def retire_before(self, position: int) -> list[int]:
        """Removes every version with a part from before `position`, even the current one."""
        if position > self._store.get_setting(_RETIRED_BEFORE, 0):
            self._backend.remove(self._snapshots(None))
            self._store.put_setting(_RETIRED_BEFORE, position)
        return self._remove(
            [version for version in self._own() if version.oldest_position < position]
        )

    def save_snapshot(self, version: Version | int | None, parts: Mapping[str, Part]) -> None:
        """Replaces the online state kept beside a version. None stands for no training yet."""
        under = self._snapshots(version)
        with self.staging() as staging:
            for name, part in parts.items():
                save_part(staging, name, part.state)
            infos = {name: PartInfo(part.position, part.digest) for name, part in parts.items()}
            stamp = self._stamp(staging, 0, infos, report=None, live=False)
            newest = f"{stamp.time:020}-{stamp.token}"
            self._backend.put(staging, f"{under}/{newest}")
        for name in self._backend.names(under):
            if name < newest:
                self._backend.remove(f"{under}/{name}")

    def load_snapshot(self, version: Version | int | None) -> dict[str, Part]:
        """Empty if there is none that fits, since the log can stand in for it."""
        under = self._snapshots(version)
        for name in sorted(self._backend.names(under), reverse=True):
            with suppress(FileNotFoundError, UnusableModel):
                return self._load(f"{under}/{name}", self._read(f"{under}/{name}"))
        return {}

    def copy_to(self, other: "ModelStore", version: Version) -> None:
        if version not in other.versions():
            with other.staging() as staging:
                shutil.copytree(self._fetch(_folder(version), version), staging, dirs_exist_ok=True)
                other._backend.put(staging, _folder(version))

    def _numbers(self) -> list[int]:
        return sorted(int(name) for name in self._backend.names("versions") if name.isdecimal())

    def _own(self) -> list[Version]:
        """Another database may share the folder, and its versions are not ours to remove."""
        return [each for each in self.versions() if each.database_id == self._store.database_id]

    def _snapshots(self, version: Version | int | None) -> str:
        token = "untrained" if version is None else self.version(version).token
        return f"snapshots/{self._store.database_id}/{token}"

    def _read(self, folder: str) -> Version:
        return Version.parse(self._backend.manifest(folder), f"{self.location}/{folder}/{MANIFEST}")

    def _stamp(
        self, staging: Path, number: int, parts: Mapping[str, PartInfo], report: Any, live: bool
    ) -> Version:
        folders = {part_folder(staging, name): name for name in parts}
        if missing := [name for folder, name in folders.items() if not folder.exists()]:
            raise UnusableModel(f"the part {missing[0]} was never saved")
        for extra in set(staging.iterdir()) - set(folders):  # left by fits that failed
            shutil.rmtree(extra) if extra.is_dir() else extra.unlink()
        parts = {name: PartInfo(int(info[0]), info[1]) for name, info in parts.items()}
        position = max((part.position for part in parts.values()), default=0)
        if not (fingerprint := self._store.fingerprint(position)):
            raise UnusableModel("the model is ahead of the log; was the database restored?")
        stamp = self._store.database_id, fingerprint, secrets.token_hex(8)
        Version(number, clock.now(), position, parts, report, live, *stamp).write(
            staging / MANIFEST
        )
        return Version.parse((staging / MANIFEST).read_bytes(), str(staging))

    def _fetch(self, folder: str, version: Version) -> Path:
        if problem := self.problem(version):
            raise UnusableModel(problem)
        try:
            return self._backend.fetch(folder, version.token)
        except FileNotFoundError:
            raise UnusableModel("it has been removed") from None

    def _load(self, folder: str, version: Version) -> dict[str, Part]:
        local = self._fetch(folder, version)
        return {name: Part(load_part(local, name), *info) for name, info in version.parts.items()}

    def _remove(self, versions: list[Version]) -> list[int]:
        numbers = [version.number for version in versions]
        readable = {version.number for version in self.versions()}
        # Uploads that were cut off, and folders whose manifest is damaged.
        broken = {n for n in self._numbers() if n < max(readable, default=0)} - readable
        for number in (*numbers, *broken):
            self._backend.remove(_folder(number))
        if self.pinned() in numbers:
            self.unpin()
        # This also catches snapshots that a worker saved after their version had gone.
        snapshots = f"snapshots/{self._store.database_id}"
        tokens = set(self._backend.names(snapshots))
        for token in tokens - {"untrained", *(version.token for version in self.versions())}:
            self._backend.remove(f"{snapshots}/{token}")
        self._backend.sweep()
        return numbers


def _folder(version: Version | int) -> str:
    return f"versions/{version.number if isinstance(version, Version) else version:06}"


def _open_backend(settings: StorageSettings, store: Store) -> tuple[str, ModelBackend]:
    location = settings.models
    home = store.database.path.parent if isinstance(store.database, Sqlite) else Path(".thawline")
    if location and "://" in location.removeprefix("file://"):
        cache = home / "model-cache" / hashlib.sha256(location.encode()).hexdigest()[:16]
        return location, RemoteBackend(location, cache.resolve(), settings.timeout)
    folder = Path(location.removeprefix("file://")) if location else home / "models"
    folder = folder.expanduser().resolve()
    return str(folder), LocalBackend(folder)
