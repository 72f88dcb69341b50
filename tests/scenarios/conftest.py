"""Real servers on public data under the default config: the fixtures `films`, `shop` and `news`.

Each data set is imported and trained once, and each test serves a copy of its own. Set
THAWLINE_SCENARIO_SITES to a folder to keep the trained sites between runs. After a change to
training, run `thawline train` in a site's folder there, or delete it.
"""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.optional import data_set
from support.servers import NO_TRAINING, ids, server_process, thawline
from support.stores import open_store

TRAINING_SECONDS = 40
IMPORTS = {
    "films": ("ml-latest-small", ["items movies.csv tags.csv", "events ratings.csv"]),
    "shop": (
        "online-retail",
        [
            "items invoices.csv.gz --attribute-col UnitPrice",
            "events invoices.csv.gz --float-ids integer",
        ],
    ),
    "news": ("caixin-news", ["items articles.csv", "events clicks.csv"]),
}


class Site:
    """A running `thawline serve`, and what its data held when it started.

    `client` is connected. `items` has the titles by item id, `users` the user ids in order of
    first event, and `last_time` the time of the newest event, in microseconds.
    """

    def __init__(self, folder, config):
        self.folder, self._config, self._running = folder, NO_TRAINING + config, ExitStack()
        with open_store(f"sqlite:///{folder}/.thawline/thawline.db") as store:
            self.items = {item.item_id: item.title for item in store.items()}
            times = {event.user_id: event.time for event in store.iter_events()}
        self.users, self.last_time = list(times), max(times.values())

    def start(self):
        self.server = self._running.enter_context(server_process(self.folder, config=self._config))
        self.client = self.server.client

    def stop(self):
        self._running.close()

    def retrain(self):
        """Train on all that was recorded, and restart on the new model."""
        self.stop()
        _train(self.folder)
        self.start()

    def titles(self, response):
        return [self.items.get(item) or self.client.get_item(item).title for item in ids(response)]

    def find(self, start):
        """The id of the first item whose title starts like this."""
        return next(item for item, title in self.items.items() if (title or "").startswith(start))


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def trained_site(tmp_path_factory):
    """Gives the folder of a trained site by name. Tests must not write to it."""
    root = Path(os.environ.get("THAWLINE_SCENARIO_SITES") or tmp_path_factory.mktemp("sites"))

    def folder_of(name):
        if not (root / name).exists():
            _build(name, root / f"{name}.partial").rename(root / name)
        return root / name

    return folder_of


@pytest.fixture
def serve(trained_site, tmp_path):
    """`serve("shop", config)` serves a copy of a site, with TOML laid over the defaults."""
    with ExitStack() as stack:

        def start(name, config=""):
            site = Site(shutil.copytree(trained_site(name), tmp_path / name), config)
            stack.callback(shutil.rmtree, site.folder)
            stack.callback(site.stop)
            site.start()
            return site

        yield start


@pytest.fixture
def films(serve):
    return serve("films")


@pytest.fixture
def shop(serve):
    return serve("shop")


@pytest.fixture
def news(serve):
    return serve("news")


def _build(name, folder):
    source, imports = IMPORTS[name]
    data = data_set(source)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for line in imports:
        _run(folder, "import", *(data / word if ".csv" in word else word for word in line.split()))
    _train(folder)
    return folder


def _train(folder):
    _run(folder, "train", "--budget", TRAINING_SECONDS)


def _run(folder, *words):
    done = thawline(folder, *words)
    assert done.returncode == 0, done.stdout + done.stderr
