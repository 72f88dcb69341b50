"""The CPU time of rolling traffic up, and of the pages that show it.

python benchmarks/console.py [--lists N] [--items N] [--url EMPTY_DATABASE]
"""

import argparse
import asyncio
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
import numpy as np

from thawline import analytics
from thawline import config as configs
from thawline.analytics.rollup import SETTLE_TIME
from thawline.config import Config
from thawline.console import create_app
from thawline.domain import clock
from thawline.domain.log import Exposure
from thawline.domain.records import Event, ItemPatch
from thawline.domain.writes import RecordEvents, UpsertItems
from thawline.service import Service
from thawline.store import Store

CONFIG = """
[placements.default]
routes = [{ name = "cold", below = 10, use = "popular" }, { name = "mature", use = "popular" }]
fallback = []
rerank = []
[placements.similar]
routes = [{ name = "all", use = "popular" }]
fallback = []
"""
SOURCES = np.array(["popular", "item_cf", "content", "sequential", "newest"])
PAGES = "/", "/?span=week&by=source", "/?span=month", "/items", "/items?q=tem+7", "/item?id=7"
BATCH = 5_000
BURST = 15_000


@contextmanager
def timed(name: str) -> Iterator[None]:
    start = time.process_time()
    yield
    print(f"{name:28} {1000 * (time.process_time() - start):9,.0f} ms")


def fill(store: Store, lists: int, items: int, span: int) -> None:
    """Lists of ten up to now. One in five is clicked, and one click in ten leads to a purchase."""
    rng, start = np.random.default_rng(0), clock.now() - span
    for first in range(0, lists, BATCH):
        served, events = [], []
        for number in range(first, min(first + BATCH, lists)):
            at, user = start + number * span // lists, f"u{rng.integers(lists // 10)}"
            shown, request = np.unique((items * rng.random(10) ** 4).astype(int)), f"r{at}"
            where = "default", ("cold", "mature")[number % 2], "popular", "", False, 0.001
            sources = rng.choice(SOURCES, len(shown)).tolist()
            served.append(Exposure(request, at, user, shown, *where, number % 20, sources=sources))
            for kind, every in ("click", 5), ("purchase", 50):
                if number % every == 0:
                    events.append(Event(kind + request, user, str(shown[-1]), kind, at, 9, request))
        store.exposures.append(served, "benchmark")
        store.write([RecordEvents(events)])


def roll_up(config: Config, store: Store, now: int) -> None:
    for moment in now, now + SETTLE_TIME:
        while analytics.roll_up(config, store, moment):
            pass


async def show(config: Config) -> None:
    async with Service(config) as service:
        transport = httpx.ASGITransport(create_app(service))
        async with httpx.AsyncClient(transport=transport, base_url="http://console") as http:
            for path in PAGES:
                (await http.get(path)).raise_for_status()  # compiles the templates
                with timed(path):
                    await http.get(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lists", type=int, default=100_000)
    parser.add_argument("--items", type=int, default=50_000)
    parser.add_argument("--url")
    options, config = parser.parse_args(), configs.parse(CONFIG)
    with tempfile.TemporaryDirectory() as folder:
        storage = config.storage.at(options.url or f"sqlite:///{folder}/log.db")
        config = config.model_copy(update={"storage": storage})
        with Store.open(storage) as store:
            items = [ItemPatch(str(n), f"Item {n}") for n in range(options.items)]
            store.write([UpsertItems(items)])
            fill(store, options.lists, options.items, 7 * clock.DAY)
            roll_up(config, store, clock.now() - clock.HOUR)
            fill(store, BURST, options.items, 5 * clock.SECOND)
            with timed(f"rolling up {BURST:,} lists"):
                roll_up(config, store, clock.now())
        asyncio.run(show(config))


if __name__ == "__main__":
    main()
