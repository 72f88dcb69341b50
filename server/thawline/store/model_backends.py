"""Where finished model folders are kept: on a disk, or in an object store."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol
from urllib.parse import quote, unquote

from thawline.domain.errors import InvalidInput, MissingExtra, Unavailable
from thawline.store.parts import scratch_folder, sync

MANIFEST = "manifest.json"
_ABANDONED = 2 * 24 * 3600


class ModelBackend(Protocol):
    """Names are relative paths. A folder appears whole or not at all, and never changes."""

    scratch: Path
    """Where folders are built."""

    def names(self, under: str) -> list[str]: ...

    def manifest(self, name: str) -> bytes:
        """Raises FileNotFoundError for a folder that is not there, or not yet."""

    def put(self, folder: Path, name: str) -> None: ...

    def fetch(self, name: str, token: str) -> Path:
        """A local folder. `token` tells apart folders that had the same name at different times."""

    def remove(self, name: str) -> None: ...

    def sweep(self) -> None:
        """Clears away what is left on this host by killed processes and removed folders."""


class LocalBackend:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.scratch = root / "staging"

    def names(self, under: str) -> list[str]:
        return [path.name for path in (self._root / under).glob("*")]

    def manifest(self, name: str) -> bytes:
        return (self._root / name / MANIFEST).read_bytes()

    def put(self, folder: Path, name: str) -> None:
        for path in (*folder.rglob("*"), folder):
            sync(path)
        target = self._root / name
        target.parent.mkdir(parents=True, exist_ok=True)
        folder.rename(target)
        sync(target.parent)

    def fetch(self, name: str, token: str) -> Path:
        return self._root / name

    def remove(self, name: str) -> None:
        # Unlinking is safe under a process that has the files mapped.
        with scratch_folder(self.scratch) as trash, suppress(FileNotFoundError):
            (self._root / name).rename(trash / "removed")

    def sweep(self) -> None:
        for folder in self.scratch.glob("*"):
            with suppress(FileNotFoundError):
                if folder.stat().st_mtime < time.time() - _ABANDONED:
                    shutil.rmtree(folder)


class RemoteBackend:
    """An object store cannot rename, so the manifest goes up last and is removed first."""

    def __init__(self, url: str, cache: Path, timeout: float) -> None:
        import fsspec  # slow to import

        try:
            self._files, root = fsspec.url_to_fs(url, use_listings_cache=False)
        except ImportError as error:
            if url.startswith(("s3://", "s3a://")):
                raise MissingExtra("a model store on S3", "s3") from None
            raise InvalidInput(f"storage.models: {error}") from None  # it names the package
        except ValueError as error:
            raise InvalidInput(f"storage.models: {error}") from None
        self._root = root.rstrip("/")
        # Clients retry a silent server for minutes. Transfers, of any size, follow a listing.
        self._deadline = {"timeout": timeout} if self._files.async_impl else {}
        self._cache = LocalBackend(cache)
        self.scratch = self._cache.scratch

    def names(self, under: str) -> list[str]:
        with suppress(FileNotFoundError), self._explaining_errors():
            # By their files, since some servers go on listing a folder once it is empty.
            folder = f"{self._root}/{under}/"
            files = self._files.find(folder, **self._deadline)
            return sorted({file.removeprefix(folder).partition("/")[0] for file in files})
        return []

    def manifest(self, name: str) -> bytes:
        with self._explaining_errors():
            return bytes(self._files.cat_file(f"{self._root}/{name}/{MANIFEST}", **self._deadline))

    def put(self, folder: Path, name: str) -> None:
        files = [file for file in folder.rglob("*") if file.is_file()]
        try:
            with self._explaining_errors():
                for file in sorted(files, key=lambda file: file.name == MANIFEST):
                    self._files.put_file(
                        str(file), f"{self._root}/{name}/{file.relative_to(folder)}"
                    )
        except FileNotFoundError:
            raise InvalidInput(
                f"storage.models: the bucket of {self._root} does not exist"
            ) from None

    def fetch(self, name: str, token: str) -> Path:
        cached = f"copies/{quote(name, safe='')}@{token}"
        folder = self._cache.fetch(cached, token)
        if not folder.exists():
            self.sweep()
            with scratch_folder(self.scratch) as draft:
                with self._explaining_errors():
                    self._files.get(f"{self._root}/{name}/", f"{draft}/", recursive=True)
                try:
                    self._cache.put(draft, cached)
                except OSError:
                    if not folder.exists():  # otherwise another worker was quicker
                        raise
        return folder

    def remove(self, name: str) -> None:
        for path in (f"{self._root}/{name}/{MANIFEST}", f"{self._root}/{name}"):
            with suppress(FileNotFoundError), self._explaining_errors():
                self._files.rm(path, recursive=True)

    def sweep(self) -> None:
        self._cache.sweep()
        for copy in self._cache.names("copies"):
            try:
                self.manifest(unquote(copy.partition("@")[0]))
            except FileNotFoundError:
                self._cache.remove(f"copies/{copy}")

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise
        except Exception as error:  # each fsspec backend raises its own kinds
            cause = "it did not answer in time" if isinstance(error, TimeoutError) else error
            raise Unavailable(f"cannot use the model store {self._root}: {cause}") from None
