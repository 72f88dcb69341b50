"""What a worker process is started with. The supervisor imports this, so it stays light."""

import faulthandler
import logging
import multiprocessing
import os
import signal
import socket
import threading
import traceback
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from types import FrameType

from thawline import config as configs
from thawline.config.server import ServerSettings
from thawline.domain.board import Board
from thawline.domain.errors import ThawlineError
from thawline.runtime import logs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Launch:
    settings: ServerSettings
    config_path: Path
    accepted_config: Path
    board: Board
    http: socket.socket

    def run(self, worker: int, report: Connection) -> None:
        """A worker's life. It reports "" once it serves, or why it cannot."""
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the supervisor decides when to stop
        signal.signal(signal.SIGUSR1, _name_the_culprit)
        faulthandler.register(signal.SIGUSR1, all_threads=False, chain=True)
        threading.Thread(target=_die_with_parent, daemon=True).start()
        # Workers scale by process, and a pool of threads in each would only compete.
        for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
            os.environ[variable] = "1"
        logs.configure(configs.load(self.accepted_config))

        from thawline.runtime.worker import work

        try:
            work(self, worker, ready=lambda: report.send(""))
        except ThawlineError as error:
            report.send(str(error))


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _name_the_culprit(_: int, frame: FrameType | None) -> None:
    from thawline.plugin import Plugin

    for each, _line in traceback.walk_stack(frame):
        if isinstance(owner := each.f_locals.get("self"), Plugin):
            log.error("the plugin %s has frozen this worker", owner.name)
            return
