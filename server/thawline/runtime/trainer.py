"""The process in which a server trains."""

import logging

from thawline import config as configs
from thawline.config import Config
from thawline.domain import clock, priority
from thawline.domain.errors import ThawlineError
from thawline.runtime import processes

log = logging.getLogger(__name__)


def run(config_text: bytes, requested: bool) -> None:
    priority.lower_process(priority.BACKGROUND)
    processes.initialise(config := configs.decode(config_text))
    try:
        _train(config, requested)
    except Exception as error:
        log.error("training failed: %s", error, exc_info=not isinstance(error, ThawlineError))


def _train(config: Config, requested: bool) -> None:
    from thawline.store import ModelStore, Store
    from thawline.training import schedule, trainer

    with Store.open(config.storage) as store:
        models = ModelStore(config.storage, store)
        # Checked again, since another replica may have trained while this process started.
        reason = (
            "it was asked for" if requested else schedule.due(config, store, models, clock.now())
        )
        if not reason:
            return
        log.info("training: %s", reason)
        try:
            version = trainer.train(config, store, models)
        except trainer.Busy as busy:
            log.info("%s", busy)
            return
    for name, fit in version.report["fits"].items():
        if fit["error"]:
            log.error("could not fit %s: %s", name, fit["error"])
    if version.live:
        log.info("published model %s", version.number)
    else:
        log.error("model %s stays out of service: %s", version.number, version.report["reason"])
