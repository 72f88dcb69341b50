"""Holds the engine that serves, and swaps in another when the model or the config changes."""

import asyncio
import logging

from thawline.config import Config
from thawline.domain import memory
from thawline.domain.errors import ThawlineError, Unavailable
from thawline.service import metrics
from thawline.service.config_file import ConfigFile
from thawline.service.loader import Loader
from thawline.service.log_tailer import LogTailer

log = logging.getLogger(__name__)

_CATCH_UP = 30.0
_GRACE = 5.0
"""Seconds that requests in flight may go on using the engine that was replaced."""


class EngineReloader:
    tailer: LogTailer

    def __init__(self, loader: Loader, file: ConfigFile | None, worker: int) -> None:
        self._loader = loader
        self._file = file
        self._worker = worker
        self._config_problem = ""
        self._collection: asyncio.TimerHandle | None = None

    @property
    def problems(self) -> list[str]:
        found = self._config_problem, self._loader.problem, self._loader.outage
        return [problem for problem in found if problem]

    @property
    def can_read_models(self) -> bool:
        return not (self.tailer.cut_off or self._loader.outage)

    async def start(self, config: Config, catch_up: float) -> None:
        await asyncio.to_thread(self._loader.check, config)
        # Only a server's config is binding; a command may be trying a draft.
        self._serve(await self._loader.load(config, catch_up, binding=bool(self._file)))

    async def refresh(self) -> None:
        if self._file:
            await self._reload(self._file)
        is_bloated = self.tailer.engine.catalogue.items.is_bloated  # and a new engine is not
        if self.tailer.obsolete or is_bloated or await self._loader.is_outdated():
            await self._swap(self.tailer.engine.config)

    async def snapshot(self) -> None:
        if self._file and self._worker == 0:
            await self._loader.snapshot(self.tailer.engine)

    async def _reload(self, file: ConfigFile) -> None:
        try:
            if edited := file.edit(self.tailer.engine.config):
                await asyncio.to_thread(self._loader.check_edit, edited)
                await self._swap(edited, binding=True)
                file.accept(self._worker)
                self._config_problem = ""
                log.info("the config was reloaded")
        except Unavailable:
            file.retry_edit()
        except Exception as error:
            worded = isinstance(error, ThawlineError)  # a plugin's message may hold a secret
            cause = error if worded else f"{type(error).__name__}; the log has the cause"
            self._config_problem = f"the config was refused, and the last one serves: {cause}"
            log.error("%s", self._config_problem, exc_info=not worded)

    async def _swap(self, config: Config, binding: bool = False) -> None:
        old, new = self.tailer.engine, await self._loader.load(config, _CATCH_UP, binding)
        new.engine.recently_shown = old.recently_shown
        self._serve(new)
        loop = asyncio.get_running_loop()
        loop.call_later(_GRACE, old.close)
        if self._collection:
            self._collection.cancel()
        self._collection = loop.call_later(_GRACE + 1, memory.release)

    def _serve(self, tailer: LogTailer) -> None:
        self.tailer = tailer
        metrics.MODEL.set(int(tailer.engine.model or 0))
        log.info("serving model %s", tailer.engine.model or "none (untrained)")
        for experiment, names in tailer.engine.assigner.untrained.items():
            if names:
                log.info("the experiment %s waits for training: %s", experiment, ", ".join(names))
