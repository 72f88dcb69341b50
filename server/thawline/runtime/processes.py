"""What the supervisor's children have in common."""

import multiprocessing
import os
import signal
import threading

from thawline.config import Config
from thawline.runtime import logs

# gRPC does not survive a fork.
SPAWN = multiprocessing.get_context("spawn")


def initialise(config: Config) -> None:
    """A child's first step. From here on it logs as the supervisor does, and ends with it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the supervisor decides when to stop
    threading.Thread(target=_die_with_parent, daemon=True).start()
    logs.configure(config)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
