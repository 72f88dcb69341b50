"""A thread of one plugin's own, so that a plugin which blocks holds up nobody else."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from thawline.domain.errors import Overloaded

_BACKLOG = 1_000


class Lane:
    """Runs calls in order. Unlike an executor's thread, it never keeps the process from ending."""

    def __init__(self, name: str) -> None:
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]
        self._calls = queue.SimpleQueue()
        threading.Thread(target=self._work, name=f"plugin {name}", daemon=True).start()

    def submit(self, call: Callable[[], Any]) -> Future[Any]:
        if self._calls.qsize() >= _BACKLOG:
            raise Overloaded("the plugin's thread is stuck")
        future: Future[Any] = Future()
        self._calls.put((future, call))
        return future

    def close(self) -> None:
        self._calls.put(None)

    def _work(self) -> None:
        for future, call in iter(self._calls.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except Exception as error:
                    future.set_exception(error)
