"""Slow encoding, kept off the event loop."""

import logging
import threading
import weakref
from collections.abc import Callable, Iterable

log = logging.getLogger(__name__)


class Backlog:
    """Calls a method for each item, last added first, on a thread that ends when it is idle.

    It also ends with the process, or once the method's owner has been swapped for a newer one.
    """

    def __init__(self, method: Callable[[int], None]) -> None:
        self._method = weakref.WeakMethod(method)
        self._waiting: dict[int, None] = {}
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def add(self, items: Iterable[int]) -> None:
        with self._lock:
            self._waiting.update(dict.fromkeys(items))
            if self._waiting and not self._thread:
                self._thread = threading.Thread(target=self._work, name="content encoder")
                self._thread.start()

    def wait(self, seconds: float | None) -> None:
        if thread := self._thread:
            thread.join(seconds)

    def _work(self) -> None:
        while True:
            with self._lock:
                method = self._method()
                if not (self._waiting and method and threading.main_thread().is_alive()):
                    self._thread = None
                    return
                item, _ = self._waiting.popitem()
            try:
                method(item)
            except Exception:
                log.exception("an item could not be encoded")
            del method
