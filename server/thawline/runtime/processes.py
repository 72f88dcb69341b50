"""What the supervisor's children have in common."""

import multiprocessing
import os
import signal
import threading
from pathlib import Path

from thawline import config as configs
from thawline.runtime import logs

# gRPC does not survive a fork.
SPAWN = multiprocessing.get_context("spawn")


def begin(config_path: Path) -> None:
    """A child's first step. From here on it logs as the supervisor does, and ends with it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the supervisor decides when to stop
    threading.Thread(target=_die_with_parent, daemon=True).start()
    logs.configure(configs.load(config_path))


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
