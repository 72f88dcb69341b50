"""The supervisor's own work on the store: training on time, roll-ups and expiry."""

import logging
import subprocess
import sys
import threading
import time
from pathlib import Path

from thawline import config as configs
from thawline import experiments
from thawline.config import Config
from thawline.domain import clock
from thawline.domain.board import Board
from thawline.domain.errors import ThawlineError
from thawline.store import ModelStore, Store
from thawline.training import schedule

log = logging.getLogger(__name__)

_TICK = 0.5
_ASK_SCHEDULE_EVERY = 3.0
_TIDY_EVERY = 60.0


class Upkeep(threading.Thread):
    def __init__(self, config_path: Path, board: Board) -> None:
        super().__init__(name="upkeep", daemon=True)
        self._config_path = config_path
        self._board = board
        self._trainer: subprocess.Popen[bytes] | None = None
        self._stopping = threading.Event()
        self._asked = self._tidied = time.monotonic()
        storage = configs.load(config_path).storage
        self._store = Store.open(storage)
        self._models = ModelStore(storage, self._store)

    def run(self) -> None:
        last_failure = ""
        while not self._stopping.wait(_TICK):
            try:
                self._tick()
            except Exception as error:
                if repr(error) != last_failure:
                    log.error("%s", error, exc_info=not isinstance(error, ThawlineError))
                last_failure = repr(error)

    def stop(self) -> None:
        self._stopping.set()
        self.join(2)
        if self._trainer:
            self._trainer.terminate()

    def _tick(self) -> None:
        if self._trainer and (status := self._trainer.poll()) is not None:
            log.log(
                logging.ERROR if status else logging.INFO, "training ended with status %s", status
            )
            self._trainer, self._board.training.value = None, False
        if not self._trainer and (reason := self._reason_to_train()):
            self._train(reason)
        if time.monotonic() - self._tidied >= _TIDY_EVERY:
            self._tidied = time.monotonic()
            self._tidy(configs.load(self._config_path))

    def _reason_to_train(self) -> str | None:
        if self._board.training_wanted.value:
            return "it was asked for"
        if time.monotonic() - self._asked < _ASK_SCHEDULE_EVERY:
            return None
        self._asked = time.monotonic()
        config = configs.load(self._config_path)
        return schedule.due(config, self._store, self._models, clock.now())

    def _train(self, reason: str) -> None:
        log.info("training: %s", reason)
        command = [sys.executable, "-m", "thawline", "train", "--config", str(self._config_path)]
        self._trainer = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        )
        self._board.training.value, self._board.training_wanted.value = True, False

    def _tidy(self, config: Config) -> None:
        with self._store.lease("upkeep") as held:
            if held:
                experiments.roll_up(config, self._store, clock.now())  # before exposures expire
                self._store.prune(clock.now())
