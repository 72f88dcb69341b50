"""`thawline train`."""

from typing import Annotated

from cyclopts import Parameter, validators

from thawline.cli.shared import ConfigPath, console, load_config
from thawline.domain import priority

Budget = Annotated[
    float | None,
    Parameter(
        help="Seconds for all of training; `training.budget` by default.",
        validator=validators.Number(gt=0, lte=7 * 24 * 3600),
    ),
]


def train(*, budget: Budget = None, config: ConfigPath = None) -> None:
    """Fit the strategies in use, check them on held-out events, and publish a model."""
    priority.lower_process(priority.BACKGROUND)
    from thawline.cli.models import describe
    from thawline.cli.training_bar import showing_progress
    from thawline.store import ModelStore, Store
    from thawline.training import trainer

    settings = load_config(config)
    with Store.open(settings.storage) as store:
        models = ModelStore(settings.storage, store)
        with showing_progress(console) as progress:
            version = trainer.train(settings, store, models, budget, progress)
        describe(version, models)
    trainer.require_success(version)
