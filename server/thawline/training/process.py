"""An object that works in another process, so that a crash or a hang costs one call only."""

import copyreg
import gc
import logging
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from types import MappingProxyType, ModuleType
from typing import Any, NamedTuple

import psutil
from numba.core import event

from thawline.domain import memory
from thawline.training import sharing
from thawline.training.resources import ThreadPools

log = logging.getLogger(__name__)

_TICK = 0.25
_MAX_STARVED = 50
_LONG_CALL = 1.0
"""CPU seconds. A shorter one leaves too little garbage to pay for a full collection."""

# Records hold read-only mappings, which Python cannot otherwise send between processes.
copyreg.pickle(MappingProxyType, lambda mapping: (dict, (dict(mapping),)))  # type: ignore[arg-type,return-value]


class Failure(Exception):
    """A call raised, hung or took its process down."""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        return cls(f"{type(error).__name__}: {error}".splitlines()[0][:300])

    @classmethod
    def late(cls, seconds: float) -> "Failure":
        return cls(f"stopped after {seconds:.0f} s without an answer")


class CallResult(NamedTuple):
    value: Any
    seconds: float
    error: str


class InProcess:
    """A `Process` without the process, for tests: it starts at once, and exceptions propagate."""

    compiling = 0.0

    def __init__(self, subject: object) -> None:
        self._subject = subject

    def call(self, seconds: float, method: str, *arguments: Any, parallel: bool = False) -> Any:
        return getattr(self._subject, method)(*arguments)

    def update(self, method: str, *arguments: Any) -> None:
        self.call(0, method, *arguments)

    def close(self) -> None:
        pass


class Process:
    """Calls methods on a copy of `subject`. After a crash or a hang, it copies it afresh."""

    def __init__(self, subject: object) -> None:
        self._subject = subject
        self._running: tuple[BaseProcess, Connection] | None = None
        self.compiling = 0.0
        """The seconds that its calls have waited for Numba, as they do once after an install."""

    def call(self, seconds: float, method: str, *arguments: Any, parallel: bool = False) -> Any:
        """A `parallel` call gets a thread for each free core. Others get one, as in a server."""
        try:
            process, pipe = self._running or self._start()
            sharing.send(pipe, (method, arguments, parallel), unchanged=True)
            sharing.release()
            if not _answers(process, pipe, seconds):
                self.close()
                raise Failure.late(seconds)
            result, compiling = sharing.receive(pipe)
            self.compiling += compiling
        except (EOFError, ConnectionError, psutil.NoSuchProcess):
            raise Failure(f"its process died ({self.close()})") from None
        if isinstance(result, Failure):
            raise result
        return result

    def update(self, method: str, *arguments: Any) -> None:
        """Change the subject, and its copy too."""
        getattr(self._subject, method)(*arguments)
        if self._running:
            try:
                self.call(60, method, *arguments)
            except Failure:
                self.close()

    def close(self) -> str:
        """Returns how the process ended."""
        if not self._running:
            return ""
        (process, pipe), self._running = self._running, None
        process.kill()
        process.join()
        pipe.close()
        code = process.exitcode or 0
        return signal.Signals(-code).name if code < 0 else f"exit status {code}"

    def _start(self) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,), name="thawline fit")
        # Spawning would run the main script again, which for a script that trains never ends.
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            process.start()
        finally:
            sys.modules["__main__"] = main
        theirs.close()
        self._running = process, ours
        sharing.send(ours, self._subject, unchanged=True)
        return self._running


def _answers(process: BaseProcess, pipe: Connection, seconds: float) -> bool:
    """Waits for the process to work or sleep that long. Waiting for a busy core does not count."""
    watched = psutil.Process(process.pid)
    used = sum(watched.cpu_times()[:2])
    for _ in range(math.ceil(_MAX_STARVED * seconds / _TICK)):
        if pipe.poll(_TICK):
            return True
        before, used = used, sum(watched.cpu_times()[:2])
        seconds -= min(used - before, _TICK) if watched.status() == psutil.STATUS_RUNNING else _TICK
        if seconds <= 0:
            break
    return False


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when this ends
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a plugin's prints must not spoil --json
    threading.Thread(target=_die_with_parent, daemon=True).start()
    pools = ThreadPools()
    subject = sharing.receive(pipe)
    memory.collect_seldom()
    while True:
        started = time.process_time()
        _answer(pipe, subject, pools)
        if time.process_time() - started > _LONG_CALL:
            gc.collect()  # engines and plugins hold large arrays in reference cycles
        sharing.release()


def _answer(pipe: Connection, subject: object, pools: ThreadPools) -> None:
    method, arguments, parallel = sharing.receive(pipe)
    free = pools.free_cores()
    pools.resize(free if parallel else 1)
    timer = event.TimingListener()
    try:
        with event.install_listener("numba:compile", timer):
            result = getattr(subject, method)(*arguments)
        sharing.send(pipe, (result, timer.duration if timer.done else 0.0), unchanged=False)
    except Exception as error:
        log.exception("a step of the training failed")
        sharing.send(pipe, (Failure.of(error), 0.0), unchanged=False)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
