"""A thread of one plugin's own, so that a plugin which blocks holds up nobody else."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any

from thawline.domain.errors import Overloaded
from thawline.plugin import Changes

_MAX_CALLS = 1_000
_MAX_MERGED = 1_000
_STUCK_SECONDS = 60.0

_Call = tuple[Future[Any], Callable[[], Any]]


class PluginThread:
    """Runs calls and updates in order. Unlike an executor's, it never keeps a process alive."""

    def __init__(self, name: str, learn: Callable[[Changes], None]) -> None:
        self.backlog = 0
        """How many changes have yet to be learnt."""
        self._learn = learn
        self._queue: deque[_Call | Changes | None] = deque()
        self._calls = 0
        self._changed = threading.Condition()
        self._busy_since: float | None = None
        threading.Thread(target=self._work, name=f"plugin {name}", daemon=True).start()

    @property
    def is_stuck(self) -> bool:
        since = self._busy_since
        return since is not None and time.monotonic() - since > _STUCK_SECONDS

    def submit(self, function: Callable[[], Any]) -> Future[Any]:
        context, future = copy_context(), Future[Any]()
        with self._changed:
            if self._calls >= _MAX_CALLS:
                raise Overloaded("the plugin's thread is stuck")
            self._calls += 1
            self._put((future, lambda: context.run(function)))
        return future

    def learn(self, changes: Changes) -> None:
        """Changes that wait next to each other are merged, so that a slow `update` catches up."""
        with self._changed:
            last = self._queue[-1] if self._queue else None
            # An erasure keeps its place between the user's earlier and later events.
            if (
                isinstance(last, Changes)
                and len(last) < _MAX_MERGED
                and not (last.erased_users or changes.erased_users)
            ):
                changes = last + changes
                self.backlog -= len(last)
                self._queue.pop()
            self.backlog += len(changes)
            self._put(changes)

    def wait_for_learning(self) -> None:
        with self._changed:
            while self.backlog and not self.is_stuck:
                self._changed.wait(1.0)

    def close(self) -> None:
        with self._changed:
            self._put(None)

    def _put(self, work: _Call | Changes | None) -> None:
        self._queue.append(work)
        self._changed.notify_all()

    def _take(self) -> _Call | Changes | None:
        with self._changed:
            self._busy_since = None
            self._changed.wait_for(lambda: self._queue)
            self._busy_since = time.monotonic()
            self._calls -= isinstance(self._queue[0], tuple)
            return self._queue.popleft()

    def _work(self) -> None:
        while (work := self._take()) is not None:
            if isinstance(work, Changes):
                self._learn(work)
                with self._changed:
                    self.backlog -= len(work)
                    self._changed.notify_all()
            elif work[0].set_running_or_notify_cancel():
                try:
                    work[0].set_result(work[1]())
                except Exception as error:
                    work[0].set_exception(error)
