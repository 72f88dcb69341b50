"""A configured plugin, and the one way in which the host calls it."""

import asyncio
import inspect
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from thawline.config import PluginSpec
from thawline.domain.errors import Overloaded
from thawline.domain.model import Part
from thawline.pipeline import registry
from thawline.pipeline.lane import Lane
from thawline.plugin import Changes, Plugin, Reranker, State

log = logging.getLogger(__name__)

_LOG_EVERY = 60.0


class Node:
    def __init__(self, plugin: Plugin, spec: PluginSpec, position: int) -> None:
        self.plugin: Any = plugin
        self.name = plugin.name
        self.sources = spec.sources
        self.digest = registry.digest(spec)
        self.position = position
        """It has learnt from the log up to here."""
        self.fitted = False
        self.learns = plugin.defines("update")
        self.scores = plugin.defines("score")
        method = "rerank" if isinstance(plugin, Reranker) else "recommend"
        awaited = inspect.iscoroutinefunction(getattr(plugin, method))
        self.direct = plugin.inline and not awaited
        self._lane = None if plugin.inline or awaited else Lane(self.name)
        self._timeout = spec.timeout or plugin.timeout
        self._logged = -_LOG_EVERY

    @property
    def ready(self) -> bool:
        return self.fitted or not self.plugin.needs_fit

    def load(self, fitted: Part | None, snapshot: Part | None) -> int:
        """Take on those that fit our options, and say up to where they know the log, or -1."""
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

    async def call(self, method: Callable[..., Any], deadline: float, *arguments: Any) -> Any:
        if self.direct:
            return method(*arguments)
        async with asyncio.timeout(min(self._timeout, deadline - time.monotonic())):
            if self._lane:
                return await asyncio.wrap_future(self._lane.submit(partial(method, *arguments)))
            result = method(*arguments)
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
        self.position = max(known, position)
        if not (changes.events or changes.items or changes.served or changes.erased_users):
            return
        try:
            if self._lane:
                self._lane.submit(partial(self._learn, changes))
            else:
                self._learn(changes)
        except Overloaded as error:
            self.failed(error)

    async def snapshot(self) -> Part:
        position = self.position
        state: State = await self.call(self.plugin.snapshot, float("inf"))
        return Part(state, position, self.digest)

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
        if self._lane:
            self._lane.close()

    def _learn(self, changes: Changes) -> None:
        try:
            self.plugin.update(changes)
        except Exception as error:
            self.failed(error)
