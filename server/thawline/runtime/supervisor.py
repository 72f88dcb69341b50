"""Starts the workers, and replaces any that dies or freezes."""

import logging
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from prometheus_client.multiprocess import mark_process_dead

from thawline.config.server import ServerSettings
from thawline.domain.board import Board
from thawline.domain.errors import ThawlineError
from thawline.runtime import access, ports
from thawline.runtime.launch import Launch
from thawline.runtime.processes import SPAWN

log = logging.getLogger(__name__)

_TICK = 0.2
_LAST_WORDS = 2.0
_STOP_SECONDS = 20.0
_RESTART_PAUSE = 1.0


class Worker:
    def __init__(self, launch: Launch, number: int) -> None:
        self._launch = launch
        self._number = number
        self._start()

    def _start(self) -> None:
        self._launch.board.heartbeats[self._number] = 0
        self._reports, report = SPAWN.Pipe(duplex=False)
        self._process = SPAWN.Process(
            target=self._launch.run, args=(self._number, report), name=f"worker-{self._number}"
        )
        self._process.start()
        self._started = time.monotonic()
        self._beat = self._silence = 0.0
        report.close()

    def failure(self) -> str:
        """Waits until it serves, and says why if it does not."""
        try:
            return str(self._reports.recv())
        except EOFError:
            return "a worker ended as it started; its log is above"

    def tend(self) -> None:
        process, now = self._process, time.monotonic()
        assert process.pid
        beat = self._launch.board.heartbeats[self._number]
        # Counted in ticks, so that a pause of the whole server is not held against a worker.
        self._silence = self._silence + _TICK if beat and beat == self._beat else 0.0
        self._beat = beat
        if process.is_alive() and self._silence > self._launch.settings.frozen_after:
            log.error("%s has frozen for %.0f s; its stacks follow", process.name, self._silence)
            os.kill(process.pid, signal.SIGUSR1)
            process.join(_LAST_WORDS)
            process.kill()
            process.join()
        if not process.is_alive() and now - self._started > _RESTART_PAUSE:
            cause = f"exit status {process.exitcode}" if beat else self.failure()
            log.error("replacing %s: %s", process.name, cause)
            mark_process_dead(process.pid)  # type: ignore[no-untyped-call]
            self._start()

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def stop(self, deadline: float) -> None:
        self._process.join(max(deadline - time.monotonic(), 0))
        self._process.kill()


def serve(
    config_path: Path, settings: ServerSettings, ready: Callable[[ServerSettings], None]
) -> None:
    """Runs until SIGTERM or Ctrl-C. `ready` hears the settings with the ports that were taken."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _launched(config_path, settings) as launch, ExitStack() as stack:
            workers = [Worker(launch, number) for number in range(settings.workers)]
            stack.callback(_stop, workers)
            from thawline.runtime.upkeep import Upkeep  # slow, so while the workers start

            for worker in workers:
                if failure := worker.failure():
                    raise ThawlineError(failure)
            upkeep = Upkeep(launch.accepted_config, launch.board)
            upkeep.start()
            stack.callback(upkeep.stop)
            ready(launch.settings)
            while True:
                time.sleep(_TICK)
                for worker in workers:
                    worker.tend()
    except KeyboardInterrupt:
        log.info("stopped")


@contextmanager
def _launched(config_path: Path, settings: ServerSettings) -> Iterator[Launch]:
    access.check(settings)
    holder, http = ports.claim(settings)
    with holder, http, tempfile.TemporaryDirectory(prefix="thawline-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        accepted = Path(folder, "accepted.toml")
        accepted.write_bytes(config_path.read_bytes() if config_path.exists() else b"")
        host, port, *_ = holder.getsockname()
        taken = {"host": host, "port": port, "http_port": http.getsockname()[1]}
        taken["http_names"] = (*settings.http_names, settings.host)
        settings = settings.model_copy(update=taken)
        yield Launch(settings, config_path, accepted, Board(settings.workers), http)


def _stop(workers: list[Worker]) -> None:
    for worker in workers:
        worker.ask_to_stop()
    deadline = time.monotonic() + _STOP_SECONDS
    for worker in workers:
        worker.stop(deadline)
