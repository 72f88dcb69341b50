"""Starts the workers, and replaces any that dies or freezes."""

import logging
import os
import resource
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from thawline.config.server import ServerSettings
from thawline.domain.errors import ThawlineError
from thawline.domain.shared_state import SharedBytes, SharedWorkerState
from thawline.runtime import access, ports
from thawline.runtime.launch import Launch
from thawline.runtime.metrics_folder import MetricsFolder
from thawline.runtime.processes import SPAWN

log = logging.getLogger(__name__)

_TICK = 0.2
_STACK_DUMP_SECONDS = 2.0
_STOP_SECONDS = 20.0
_RESTART_PAUSE = 1.0


class Worker:
    def __init__(self, launch: Launch, number: int) -> None:
        self._launch = launch
        self._number = number
        self._start()

    def _start(self) -> None:
        self._launch.shared.heartbeats[self._number] = 0
        self._reports, report = SPAWN.Pipe(duplex=False)
        self._process = SPAWN.Process(
            target=self._launch.run, args=(self._number, report), name=f"worker-{self._number}"
        )
        self._process.start()
        self._started = time.monotonic()
        self._heartbeat = self._silence = 0.0
        report.close()

    def failure(self) -> str:
        """Waits until it serves, and says why if it does not."""
        try:
            return str(self._reports.recv())
        except EOFError:
            return "a worker ended as it started; its log is above"

    def replace_if_failed(self, metrics: MetricsFolder) -> None:
        process, now = self._process, time.monotonic()
        assert process.pid
        heartbeat = self._launch.shared.heartbeats[self._number]
        # Counted in ticks, so that a pause of the whole server does not look like a frozen worker.
        self._silence = self._silence + _TICK if heartbeat and heartbeat == self._heartbeat else 0.0
        self._heartbeat = heartbeat
        if process.is_alive() and self._silence > self._launch.settings.frozen_after:
            log.error("%s has frozen for %.0f s; its stacks follow", process.name, self._silence)
            os.kill(process.pid, signal.SIGUSR1)
            process.join(_STACK_DUMP_SECONDS)
            process.kill()
            process.join()
        if not process.is_alive() and now - self._started > _RESTART_PAUSE:
            cause = f"exit status {process.exitcode}" if heartbeat else self.failure()
            log.error("replacing %s: %s", process.name, cause)
            metrics.forget(process.pid)
            self._start()

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def stop(self, deadline: float) -> None:
        self._process.join(max(deadline - time.monotonic(), 0))
        self._process.kill()


def serve(
    config_path: Path, settings: ServerSettings, ready: Callable[[ServerSettings], None]
) -> None:
    """Runs until SIGTERM or Ctrl-C. `ready` gets the settings with the actual ports."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _launched(config_path, settings) as (launch, metrics), ExitStack() as stack:
            workers = [Worker(launch, number) for number in range(settings.workers)]
            stack.callback(_stop, workers)
            # Slow imports, so while the workers start.
            from thawline.runtime.enrichment import BackgroundEnrichment
            from thawline.runtime.maintenance import Maintenance

            for worker in workers:
                if failure := worker.failure():
                    raise ThawlineError(failure)
            maintenance = Maintenance(launch.accepted_config, launch.shared)
            maintenance.start()
            stack.callback(maintenance.stop)
            BackgroundEnrichment(launch.accepted_config).start()
            ready(launch.settings)
            while True:
                time.sleep(_TICK)
                metrics.check()
                for worker in workers:
                    worker.replace_if_failed(metrics)
    except KeyboardInterrupt:
        log.info("stopped")


@contextmanager
def _launched(
    config_path: Path, settings: ServerSettings
) -> Iterator[tuple[Launch, MetricsFolder]]:
    access.check(settings)
    _raise_open_file_limit()
    with ports.claim(settings) as (host, port, http_port), ExitStack() as stack:
        metrics = MetricsFolder()
        stack.callback(metrics.remove)
        config = SharedBytes(config_path.read_bytes() if config_path.exists() else b"", 2**20)
        taken = {"host": host, "port": port, "http_port": http_port}
        taken["http_names"] = (*settings.http_names, settings.host)
        settings = settings.model_copy(update=taken)
        shared = SharedWorkerState(settings.workers)
        yield Launch(settings, config_path, config, metrics.path, shared), metrics


def _raise_open_file_limit() -> None:
    """nginx opens a connection for each call in progress, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS may refuse less than its hard limit
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))


def _stop(workers: list[Worker]) -> None:
    for worker in workers:
        worker.ask_to_stop()
    deadline = time.monotonic() + _STOP_SECONDS
    for worker in workers:
        worker.stop(deadline)
