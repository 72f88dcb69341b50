"""Builds an engine from a config and the current model. A start, a swap and a reload all do."""

import asyncio
import logging
import time
from concurrent.futures import Executor
from functools import partial

from thawline import experiments
from thawline.config import Config
from thawline.domain import clock, memory
from thawline.domain.errors import InvalidInput, Unavailable
from thawline.domain.model import Part
from thawline.pipeline import Engine, registry
from thawline.pipeline.warm_up import warm_up
from thawline.service.host import ServerHost
from thawline.service.log_tailer import LogTailer
from thawline.service.stacks import busy_plugins
from thawline.state import filters
from thawline.store import ModelStore, Store, UnusableModel, Version
from thawline.training import catalogue_snapshot

log = logging.getLogger(__name__)

_UNFITTED_REACH = 100_000
"""How far back in the log a plugin without a model starts to learn."""

_SNAPSHOT_EVERY = 50_000
_ERASURE_SNAPSHOT_EVERY = 300.0
_SLOW_LOAD = 20.0
_REMOTE_LOOK_EVERY = 5.0  # an object store charges for each listing


class Loader:
    def __init__(self, store: Store, models: ModelStore, threads: Executor) -> None:
        self._store = store
        self._models = models
        self._threads = threads
        self.version: Version | None = None
        """The model of the engine that was built last."""
        self.problem = ""
        self.outage = ""
        """Why no model could be read at the last look."""
        self._snapshot_position = 0
        self._next_look = self._next_erasure_snapshot = 0.0

    async def load(self, config: Config, catch_up: float, binding: bool) -> LogTailer:
        """With `binding`, it records the experiments, or refuses an edit that moves users."""
        building = asyncio.get_running_loop().run_in_executor(None, self._build, config)
        while not (await asyncio.wait([building], timeout=_SLOW_LOAD))[0]:
            log.info("still loading %s", ", ".join(busy_plugins()) or "the catalogue and model")
        engine, head, version = building.result()
        start, tailer = engine.state.position, LogTailer(engine, self._store, head, self._threads)
        try:
            await tailer.catch_up(catch_up)
            if binding:
                await asyncio.to_thread(experiments.register, config, self._store)
        except BaseException:
            engine.close()
            raise
        self.version, self._snapshot_position = version, start
        return tailer

    def check(self, config: Config) -> None:
        """Refuse a config that cannot serve."""
        registry.check(config)
        for key, placement in config.all_placements():
            for under, expression in placement.filters.items():
                try:
                    filters.check(expression)
                except InvalidInput as error:
                    raise InvalidInput(f"{key}{under}.{error}") from None

    def check_edit(self, config: Config) -> None:
        """Also refuse what would end a running experiment by accident."""
        self.check(config)
        experiments.check_edit(config, self._store)

    async def is_outdated(self) -> bool:
        if time.monotonic() < self._next_look:
            return False
        if self._models.is_remote:
            self._next_look = time.monotonic() + _REMOTE_LOOK_EVERY
        try:
            current = await asyncio.to_thread(self._current)
        except Unavailable as error:
            self.outage = str(error)
            raise
        self.outage = ""
        return (current and current.token) != (self.version and self.version.token)

    async def snapshot(self, engine: Engine) -> None:
        """Now and then, save what has been learnt online, so that a restart stays quick."""
        # The log forgets an erasure too, so the next load must not need to hear of it.
        erased = engine.has_unsaved_erasure and time.monotonic() > self._next_erasure_snapshot
        if not erased and engine.state.position - self._snapshot_position < _SNAPSHOT_EVERY:
            return
        engine.has_unsaved_erasure = False
        self._next_erasure_snapshot = time.monotonic() + _ERASURE_SNAPSHOT_EVERY
        self._snapshot_position, version, parts = engine.state.position, self.version, {}
        for name, runner in engine.plugins.items():
            if runner.ready and runner.plugin.defines("snapshot"):
                try:
                    parts[name] = await runner.snapshot()
                except Exception as error:
                    runner.failed(error)
        if self.version is version:  # else another model has been swapped in meanwhile
            await asyncio.to_thread(self._models.save_snapshot, version, parts)

    def _build(self, config: Config) -> tuple[Engine, int, Version | None]:
        try:
            version, parts = self._model()
            snapshots = self._models.load_snapshot(version)
        except Unavailable as error:
            if self.version:  # what serves now is better than nothing
                raise
            log.error("serving without a model: %s", error)
            version, parts, snapshots, self.outage = None, {}, {}, str(error)
        head = self._store.head()  # read first: later changes to items are then read again
        catalogue, items = catalogue_snapshot.restore(self._store, parts)
        engine = Engine(
            config,
            items,
            parts,
            catalogue=catalogue,
            snapshots=snapshots,
            model=str(version.number) if version else "",
            start=max(head - _UNFITTED_REACH, 0),
            host=partial(ServerHost, self._store),
            cache_bytes=config.server.user_cache_mb * 2**20,
            seed=None,
        )
        engine.state.clock = self._store.event_clock()
        warm_up(engine, clock.now())
        memory.trim()
        return engine, head, version

    def _current(self) -> Version | None:
        current = self._models.current()
        if not current and self.version and self._models.has_lost(self.version):
            raise Unavailable(
                f"model {self.version.number} has gone from {self._models.location}, "
                "and serves from memory"
            )
        return current

    def _model(self) -> tuple[Version | None, dict[str, Part]]:
        """The current model, or the last good one before it."""
        self.problem = ""
        while version := self._current():
            try:
                return version, self._models.load(version)
            except UnusableModel as error:
                self.problem = str(error)
                log.error("%s", error)
        return None, {}
