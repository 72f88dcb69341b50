"""A configured plugin, and the one way in which the host calls it."""

import asyncio
import inspect
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from thawline.config import PluginSpec
from thawline.domain.batcher import Batcher
from thawline.domain.errors import Overloaded
from thawline.domain.model import Part
from thawline.domain.tracing import REQUEST_ID
from thawline.pipeline import registry
from thawline.pipeline.plugin_thread import PluginThread
from thawline.plugin import Changes, Plugin, Query, Reranker

log = logging.getLogger(__name__)

_LOG_EVERY = 60.0
_SNAPSHOT_TIMEOUT = 600.0
_BACKLOG, _HOPELESS_BACKLOG = 5_000, 200_000
"""Changes that may wait for a plugin's thread: while it works, and while it is stuck."""

Call = tuple[Any, ...]
"""The arguments of one call, starting with its query."""


def unwrap(result: Any) -> Any:
    """One of the results of `PluginRunner.call`, or the error that stands in for it."""
    if isinstance(result, Exception):
        raise result
    return result


class PluginRunner:
    def __init__(self, plugin: Plugin, spec: PluginSpec, position: int) -> None:
        self.plugin: Any = plugin
        self.name = plugin.name
        self.sources = spec.sources
        self.digest = registry.digest(spec)
        self.position = position
        """It has been given the log up to here."""
        self.fitted = False
        self.problem = ""
        self.learns = plugin.defines("update")
        self.scores = plugin.defines("score")
        self.required = isinstance(plugin, Reranker) and (plugin.required or spec.required)
        main = "rerank" if isinstance(plugin, Reranker) else "recommend"
        is_async = inspect.iscoroutinefunction(getattr(plugin, main))
        self.inline = plugin.inline and not is_async
        self._thread = None if plugin.inline or is_async else PluginThread(self.name, self._learn)
        self.batched = {method for method in (main, "score") if _has_batch_form(plugin, method)}
        self._batchers = {
            method: Batcher(partial(self._run_batch, method)) for method in self.batched
        }
        self._timeout = spec.timeout or plugin.timeout
        self._logged = -_LOG_EVERY
        self._lost_changes = False

    @property
    def ready(self) -> bool:
        if self.required and (
            self._lost_changes or (self.plugin.defines("fit") and not self.fitted)
        ):
            return False  # a rule that knows nothing would let everything pass
        return self.fitted or not self.plugin.needs_fit

    @property
    def is_backlogged(self) -> bool:
        thread = self._thread
        return thread is not None and thread.backlog > _BACKLOG and not thread.is_stuck

    def applies(self, query: Query) -> bool:
        """Whether to call a reranker. If it cannot say at once, it is called."""
        try:
            return not self.inline or bool(self.plugin.applies(query))
        except Exception as error:
            self.failed(error)
            return True

    def load(self, fitted: Part | None, snapshot: Part | None) -> int:
        """Load the model and snapshot if their options match. Returns their log position, or -1."""
        self.fitted = bool(fitted and fitted.digest == self.digest)
        parts = [part for part in (fitted, snapshot) if part and part.digest == self.digest]
        if not parts:
            return -1
        state = {key: value for part in parts for key, value in part.state.items()}
        if state or self.plugin.defines("fit"):
            self.plugin.load(state)
        known = parts[-1].position
        self.position = known if self.plugin.defines("snapshot") else max(known, self.position)
        return known

    async def call(self, method: str, queries: Sequence[Query], *more: Sequence[Any]) -> list[Any]:
        """Call a method for each query, with the arguments in `more`. Results may be errors."""
        if self.inline:
            return self._call_all(method, queries, *more)
        return [await self._wait_for(method, call) for call in zip(queries, *more, strict=True)]

    def _call_all(self, method: str, queries: Sequence[Query], *more: Sequence[Any]) -> list[Any]:
        if method in self.batched and queries:
            try:
                REQUEST_ID.set(queries[0].request_id if len(queries) == 1 else "")
                results = list(getattr(self.plugin, f"{method}_many")(queries, *more))
                if len(results) != len(queries):
                    raise ValueError(f"`{method}_many` must return one result for each query")
                return results
            except Exception as error:
                if len(queries) == 1:
                    return [error]
                self.failed(error)  # and each is asked alone, so that only a bad one fails
        function, results = getattr(self.plugin, method), []
        for call in zip(queries, *more, strict=True):
            REQUEST_ID.set(call[0].request_id)
            try:
                results.append(function(*call))
            except Exception as error:
                results.append(error)
        return results

    async def _wait_for(self, method: str, call: Call) -> Any:
        REQUEST_ID.set(call[0].request_id)
        try:
            async with asyncio.timeout(min(self._timeout, call[0].deadline - time.monotonic())):
                if self._thread and method in self.batched:
                    return await self._batchers[method].submit(call)
                return await self._run(partial(getattr(self.plugin, method), *call))
        except Exception as error:
            return error

    async def _run_batch(self, method: str, calls: list[Call]) -> list[Any]:
        results: list[Any] = await self._run(
            partial(self._call_all, method, *zip(*calls, strict=True))
        )
        return results

    async def _run(self, function: Callable[[], Any]) -> Any:
        if self._thread:
            return await asyncio.wrap_future(self._thread.submit(function))
        result = function()
        return await result if inspect.isawaitable(result) else result

    def update(self, changes: Changes, position: int) -> None:
        """Pass on the changes that end at `position`, less those that the model already knew."""
        events, served, known = changes.events, changes.served, self.position
        if (events and events[0].position <= known) or (served and served[0].position <= known):
            changes = replace(
                changes,
                events=[event for event in events if event.position > known],
                served=[count for count in served if count.position > known],
            )
        if self._thread and (self._lost_changes or self._thread.backlog > _HOPELESS_BACKLOG):
            # Nothing after a gap is passed on either, so `position` and snapshots stay true.
            self._lost_changes = True
            self.problem = f"{self.name} got stuck, and learns nothing until the next model"
            return
        self.position = max(known, position)
        if len(changes):
            (self._thread.learn if self._thread else self._learn)(changes)

    def wait_for_learning(self) -> None:
        if self._thread:
            self._thread.wait_for_learning()

    async def snapshot(self) -> Part:
        if self._thread and self._thread.is_stuck:
            raise Overloaded("the plugin's thread is stuck")
        position = self.position  # a thread takes the snapshot after exactly these changes
        async with asyncio.timeout(_SNAPSHOT_TIMEOUT):
            return Part(await self._run(self.plugin.snapshot), position, self.digest)

    def failed(self, error: Exception) -> str:
        """Log a failure, and word it for callers without its message, which may hold a secret."""
        timed_out = isinstance(error, TimeoutError | Overloaded)
        cause = f"{self.name} " + ("timed out" if timed_out else f"raised {type(error).__name__}")
        self.plugin.host.count("failures")
        if time.monotonic() - self._logged >= _LOG_EVERY:
            self._logged = time.monotonic()
            log.error("plugin %s", cause, exc_info=None if timed_out else error)
        return cause

    def close(self) -> None:
        if self._thread:
            self._thread.close()

    def _learn(self, changes: Changes) -> None:
        try:
            self.plugin.update(changes)
        except Exception as error:
            self.failed(error)


def _has_batch_form(plugin: Plugin, method: str) -> bool:
    """Not if a subclass overrides only the single form, which the batch form would bypass."""
    for cls in type(plugin).__mro__:
        if f"{method}_many" in vars(cls):
            return plugin.defines(f"{method}_many")
        if method in vars(cls):
            return False
    return False
