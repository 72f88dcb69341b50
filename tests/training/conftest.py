from types import SimpleNamespace

import pytest

from support.logs import config_text, fill, walks
from support.stores import open_store
from support.trainees import spec
from thawline import config as configs
from thawline.store import ModelStore
from thawline.training import fitting, trainer
from thawline.training.process import Failure, InProcess


class Catching(InProcess):
    """Saves a spawn in tests that are not about processes."""

    def call(self, seconds, method, *arguments, parallel=False):
        try:
            return super().call(seconds, method, *arguments)
        except ValueError as error:
            raise Failure.of(error) from error


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(fitting, "Process", Catching)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A store with a log that `next` can learn, and whose fit obeys the file `orders`."""
    monkeypatch.chdir(tmp_path)
    url, orders = f"sqlite:///{tmp_path}/log.db", tmp_path / "orders"
    monkeypatch.setenv("THAWLINE_DATABASE_URL", url)

    def configure(use="next", fallback=("latest",), extra="", **strategies):
        usual = {"next": spec("Follower", orders=str(orders)), "latest": spec("Latest")}
        text = config_text(use, fallback, extra, **usual | strategies)
        (tmp_path / "thawline.toml").write_text(text)
        site.config = configs.parse(text)

    with open_store(url) as store:
        site = SimpleNamespace(store=store, orders=orders, configure=configure)
        configure()
        site.models = ModelStore(site.config.storage, store)
        site.train = lambda budget=None: trainer.train(site.config, store, site.models, budget)
        site.state = lambda version, name="next": site.models.load(version)[name].state
        fill(store, walks(1_800))
        yield site
