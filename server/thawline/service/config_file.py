"""Notices edits to the config file of a running server."""

from pathlib import Path

from thawline import config as configs
from thawline.config import Config
from thawline.domain.errors import InvalidInput


class ConfigFile:
    def __init__(self, path: Path, accepted: Path) -> None:
        """`accepted` is a copy of the last good version, for new workers and the trainer."""
        self._path = path
        self._accepted = accepted
        self._seen = accepted.read_bytes()
        self._judged: bytes | None = self._seen

    def accepted(self) -> Config:
        return configs.load(self._accepted)

    def edit(self, running: Config) -> Config | None:
        """The file's config if it has changed, and then stood still since the last look."""
        try:
            before, self._seen = self._seen, self._path.read_bytes()
        except OSError:  # an editor may be replacing it
            return None
        if self._seen != before or self._seen == self._judged:
            return None
        self._judged = self._seen
        edited = configs.decode(self._seen)
        for table in ("storage", "server"):
            for key, value in getattr(edited, table):
                if value != getattr(getattr(running, table), key):
                    raise InvalidInput(f"{table}.{key}: changing it needs a restart")
        return edited

    def accept(self, worker: int) -> None:
        draft = self._accepted.with_suffix(f".{worker}")
        draft.write_bytes(self._seen)
        draft.replace(self._accepted)

    def look_again(self) -> None:
        """The edit could not be judged, through no fault of its own."""
        self._judged = None
