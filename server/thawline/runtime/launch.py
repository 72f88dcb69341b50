"""What a worker process is started with. The supervisor imports this, so it stays light."""

import faulthandler
import logging
import os
import signal
import sys
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from types import FrameType

from thawline import config as configs
from thawline.config.server import ServerSettings
from thawline.domain.errors import ThawlineError
from thawline.domain.shared_state import SharedBytes, SharedWorkerState
from thawline.runtime import logs, processes
from thawline.runtime.metrics_folder import MetricsWriter

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Launch:
    settings: ServerSettings
    config_path: Path
    accepted_config: SharedBytes
    metrics_folder: SharedBytes
    shared: SharedWorkerState

    def run(self, worker: int, report: Connection) -> None:
        """A worker's entry point. It reports "" once it serves, or why it cannot."""
        processes.initialise(configs.decode(self.accepted_config.read()))
        signal.signal(signal.SIGUSR1, _exit_frozen)
        # Native code keeps Python's handler from running, and then the stacks are all there is.
        faulthandler.register(signal.SIGUSR1, chain=True)
        # Workers scale by process, and a pool of threads in each would only compete.
        for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
            os.environ[variable] = "1"
        metrics = MetricsWriter(self.metrics_folder)

        from thawline.runtime.worker import work

        try:
            work(self, worker, metrics, ready=lambda: report.send(""))
        except ThawlineError as error:
            report.send(logs.redacted(str(error)))
        except Exception:
            log.exception("the worker failed")
            sys.exit(1)


def _exit_frozen(_: int, frame: FrameType | None) -> None:
    from thawline.service.stacks import plugin_in

    if name := plugin_in(frame):
        log.error("the plugin %s has frozen this worker", name)
    os._exit(1)
