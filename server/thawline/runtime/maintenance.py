"""The supervisor's background jobs: scheduled training, roll-ups and pruning."""

import logging
import threading
import time
from multiprocessing.process import BaseProcess

from thawline import analytics, experiments
from thawline import config as configs
from thawline.config import Config
from thawline.domain import clock, priority
from thawline.domain.errors import ThawlineError
from thawline.domain.shared_state import SharedBytes, SharedWorkerState
from thawline.runtime import trainer
from thawline.runtime.processes import SPAWN
from thawline.runtime.retention import drop_old_events
from thawline.store import ModelStore, Store
from thawline.training import schedule

log = logging.getLogger(__name__)

_TICK = 0.5
_CHECK_SCHEDULE_EVERY = 3.0
_ROLL_UP_EVERY = 5.0
_PRUNE_EVERY = 60.0


class Maintenance(threading.Thread):
    def __init__(self, config: SharedBytes, shared: SharedWorkerState) -> None:
        super().__init__(name="maintenance", daemon=True)
        self._config = config
        self._shared = shared
        self._trainer: BaseProcess | None = None
        self._stopping, self._starting = threading.Event(), threading.Lock()
        self._checked = self._pruned = time.monotonic()
        self._next_roll_up = self._next_drop = 0.0
        storage = configs.decode(config.read()).storage
        self._store = Store.open(storage)
        self._models = ModelStore(storage, self._store)

    def run(self) -> None:
        priority.lower_thread(priority.BACKGROUND)  # it may share a core with a worker
        last_failure = ""
        while not self._stopping.wait(_TICK):
            try:
                self._tick()
            except Exception as error:
                if repr(error) != last_failure:
                    log.error("%s", error, exc_info=not isinstance(error, ThawlineError))
                last_failure = repr(error)

    def stop(self) -> None:
        with self._starting:
            self._stopping.set()
        if running := self._trainer:
            running.kill()

    def _tick(self) -> None:
        if self._trainer and (status := self._trainer.exitcode) is not None:
            if status:
                log.error("the trainer ended with exit status %s; the last model serves", status)
            self._trainer, self._shared.training.value = None, False
        requested = bool(self._shared.training_wanted.value)
        if not self._trainer and (requested or self._is_due()):
            self._train(requested)
        if time.monotonic() >= self._next_roll_up:
            self._roll_up(configs.decode(self._config.read()))
        if time.monotonic() >= self._next_drop:
            self._drop_old_events(configs.decode(self._config.read()))
        if time.monotonic() - self._pruned >= _PRUNE_EVERY:
            self._pruned = time.monotonic()
            self._prune(configs.decode(self._config.read()))
        self._store.checkpoint()  # last, since it fails for as long as the disk is full

    def _is_due(self) -> bool:
        if time.monotonic() - self._checked < _CHECK_SCHEDULE_EVERY:
            return False
        self._checked = time.monotonic()
        config = configs.decode(self._config.read())
        return bool(schedule.due(config, self._store, self._models, clock.now()))

    def _train(self, requested: bool) -> None:
        process = SPAWN.Process(
            target=trainer.run, args=(self._config.read(), requested), name="trainer"
        )
        with self._starting:
            if not self._stopping.is_set():
                process.start()
                self._trainer = process
        self._shared.training.value, self._shared.training_wanted.value = True, False

    def _roll_up(self, config: Config) -> None:
        """A backlog takes a step each tick, so that checkpoints go on meanwhile."""
        self._next_roll_up = time.monotonic() + _ROLL_UP_EVERY
        with self._store.lease("upkeep") as held:
            if held and analytics.roll_up(config, self._store, clock.now()):
                self._next_roll_up = 0.0

    def _drop_old_events(self, config: Config) -> None:
        self._next_drop = time.monotonic() + _PRUNE_EVERY
        with self._store.lease("upkeep") as held:
            if held and drop_old_events(config, self._store, clock.now(), _TICK / 2):
                self._next_drop = 0.0

    def _prune(self, config: Config) -> None:
        with self._store.lease("upkeep") as held:
            if held:
                experiments.roll_up(config, self._store, clock.now())  # before exposures expire
                self._store.prune(clock.now())
