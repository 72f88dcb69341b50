"""Notices edits to the config file of a running server."""

from pathlib import Path

from thawline import config as configs
from thawline.config import Config
from thawline.domain.errors import InvalidInput
from thawline.domain.shared_state import SharedBytes


class ConfigFile:
    def __init__(self, path: Path, accepted: SharedBytes) -> None:
        """`accepted` holds the last good version, for new workers and the trainer."""
        self._path = path
        self._accepted = accepted
        self._seen = accepted.read()
        self._checked: bytes | None = self._seen

    def accepted(self) -> Config:
        return configs.decode(self._accepted.read())

    def edit(self, running: Config) -> Config | None:
        """The file's config if it has changed, and then stayed the same for one poll."""
        try:
            before, self._seen = self._seen, self._path.read_bytes()
        except OSError:  # an editor may be replacing it
            return None
        if self._seen != before or self._seen == self._checked:
            return None
        self._checked = self._seen
        if len(self._seen) > self._accepted.capacity:
            raise InvalidInput("a config that has grown this much needs a restart")
        edited = configs.decode(self._seen)
        for table in ("storage", "server"):
            for key, value in getattr(edited, table):
                if value != getattr(getattr(running, table), key):
                    raise InvalidInput(f"{table}.{key}: changing it needs a restart")
        return edited

    def accept(self, worker: int) -> None:
        if worker == 0:  # the only writer
            self._accepted.write(self._seen)

    def retry_edit(self) -> None:
        """An outage kept the edit from being checked, so offer it again."""
        self._checked = None
