"""The temporary folder in which Prometheus sums the workers' metrics. It may be removed."""

import logging
import os
import shutil
import tempfile
from pathlib import Path

from prometheus_client import multiprocess, values

from thawline.domain.shared_state import SharedBytes

log = logging.getLogger(__name__)

_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_PATH_BYTES = 4096


class MetricsFolder:
    """The supervisor's side. Workers follow `path`."""

    def __init__(self) -> None:
        self.path = SharedBytes(b"", _PATH_BYTES)
        self._create()

    def _create(self) -> None:
        # A new name each time, since another user may have taken the old one.
        self._folder = Path(tempfile.mkdtemp(prefix="thawline-"))
        self._known: set[Path] = set()
        self.path.write(bytes(self._folder))

    def check(self) -> None:
        """Keep its files too young for a cleaner, and start anew if one goes all the same."""
        try:
            self._known.update(self._folder.iterdir())
            for path in self._known:
                os.utime(path)
        except OSError:
            self.remove()
            try:
                self._create()
            except OSError:  # the disk is full, say; the next check tries again
                return
            log.warning("the metrics' temporary files were removed, so counters restart from 0")

    def forget(self, pid: int) -> None:
        """Drop a dead worker's gauges."""
        multiprocess.mark_process_dead(_file_id(pid, self._folder), self._folder)  # type: ignore[no-untyped-call]
        self._known.clear()

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


class MetricsWriter:
    """A worker's side. It must be made before any metric is."""

    def __init__(self, path: SharedBytes) -> None:
        self._path = path
        self._use(path.read())
        # Prometheus opens new files whenever this id changes.
        values.ValueClass = values.MultiProcessValue(lambda: self._id)  # type: ignore[no-untyped-call]

    def _use(self, folder: bytes) -> None:
        self._folder = folder
        os.environ[_VARIABLE] = os.fsdecode(folder)
        self._id = _file_id(os.getpid(), Path(os.environ[_VARIABLE]))

    def follow(self) -> None:
        if (folder := self._path.read()) != self._folder:
            from thawline.service.metrics import MODEL

            (gauge,) = MODEL.collect()  # set only at a swap, so it must be carried over
            self._use(folder)
            MODEL.set(gauge.samples[0].value)


def _file_id(pid: int, folder: Path) -> str:
    return f"{pid}-{folder.name.replace('_', '-')}"  # Prometheus splits file names at underscores
