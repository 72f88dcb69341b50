"""Writes the state of a small made-up site with release 0.1.0, for `test_upgrade.py`.

It uses that release's internals, so run it with the Python of a checkout of 0.1.0:

    PYTHONPATH=OLD/tests OLD/.venv/bin/python tests/upgrade/make_fixture.py tests/upgrade
"""

import asyncio
import contextlib
import json
import random
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from support.databases import PostgresqlServer, postgresql_binaries
from thawline import config as configs
from thawline import experiments, files
from thawline.client import AsyncClient, Event, Item, User
from thawline.domain import clock
from thawline.pipeline import registry
from thawline.rpc.server import listening
from thawline.service import Service
from thawline.store import ModelStore, Store, moving
from thawline.training import trainer

TOPICS = {
    "sport": "football goal match league coach striker",
    "tech": "laptop chip software battery keyboard screen",
    "food": "recipe pasta oven garlic soup bread",
}
CONFIG = """
[strategies]
user_cf = { plugin = "user_cf" }
ftrl = { plugin = "ftrl", sources = ["popular", "item_cf"], bits = 12 }
maml = { plugin = "maml", width = 16 }
sequential = { width = 32, blocks = 1, window = 16 }
matrix_factorization = { plugin = "matrix_factorization" }
llm = { plugin = "llm", sources = ["popular"], model = "m", base_url = "http://127.0.0.1:1/v1" }

[rerankers]
calibration = { plugin = "calibration" }

[placements.default]
rerank = ["calibration", "diversity"]
filter = "price >= 0"

[experiments.trial]
variants = [{ name = "a" }, { name = "b", use = { cold = "popular", mature = "item_cf" } }]

[events]
weights = { watch = 1.5 }

[content]
dimensions = 64

[training]
budget = 60
keep = 3

[storage]
exposure_retention = "36500d"
"""
STRATEGIES = "popular newest content item_cf user_cf sequential matrix_factorization maml ftrl"
STRATEGIES += " first_clicks bandit personal"
CONFIG += "".join(
    f'\n[placements.{name}]\nroutes = [{{ name = "all", use = "{name}" }}]\n'
    'fallback = ["popular"]\n'
    for name in STRATEGIES.split()
)

draw = random.Random(0)
# In the past on any machine, since an import refuses events from the future.
behind, real_now = clock.now() - clock.from_datetime(datetime(2025, 1, 1, tzinfo=UTC)), clock.now
clock.now = lambda: real_now() - behind


def ago(minutes):
    return clock.to_datetime(clock.now() - minutes * clock.MINUTE)


async def fill(client):
    """User `uN` likes the topic of item `iN`, which is N modulo 3."""
    topics = list(TOPICS)
    await client.upsert_items(
        Item(
            item_id=f"i{n}",
            title=f"{' '.join(draw.sample(TOPICS[topics[n % 3]].split(), 3))} {n}",
            categories=[topics[n % 3]],
            attributes={"price": n},
        )
        for n in range(120)
    )
    full = {"text": "=A1 'é' 😀", "categories": ["a", "b"], "image_uri": "a.png"}
    full |= {"attributes": {"tags": ["x"], "new": True}, "publish_time": ago(9_000)}
    await client.upsert_items(
        [
            Item(item_id="hidden", title="Hidden", hidden=True, embedding=[0.5, 2], **full),
            Item(item_id="expired", title="Expired", expire_time=ago(60), **full),
            Item(item_id="deleted", title="A withdrawn title", **full),
        ]
    )
    profiles = ("u1", "visitor", "erased early", "erased late")
    await client.upsert_users(
        User(user_id=name, profile={name: 1, "city": "Oslo"}, interests=["tech"])
        for name in profiles
    )
    await client.record_events(
        Event(
            user_id=f"u{user}", item_id=f"i{3 * n + user % 3}", event_time=ago(5_000 - 200 * turn)
        )
        for user in range(120)
        for turn, n in enumerate(draw.sample(range(40), 4 if user % 4 == 0 else 14))
    )
    kinds = {"rating": 4.5, "dwell": 30, "purchase": 9.99, "impression": None, "dislike": None}
    items = "i1", "bare", "deleted", "i4", "i0"
    await client.record_events(
        Event(event_id=f"{user} {kind}", user_id=user, item_id=item, type=kind, value=value,
              context={"device": "phone"})
        for user in profiles
        for (kind, value), item in zip(kinds.items(), items, strict=True)
    )  # fmt: skip
    await client.delete_items(["deleted", "never seen"])
    await client.merge_users("visitor", "u1")
    await client.merge_users("alias of the erased", "erased early")
    await client.delete_user("erased early")


async def browse(client, service):
    for user in [*(f"u{n}" for n in range(40)), "erased late"]:
        shown = await client.recommend(user)
        if draw.random() < 0.5:
            kind, item = draw.choice(["click", "purchase"]), shown.items[0].item_id
            event = Event(user_id=user, item_id=item, type=kind, request_id=shown.request_id)
            await client.record_events([event])
    await client.delete_user("erased late")
    await service.flush()
    await service._count_served()
    await service.keeper._loader.snapshot(service.engine)


async def serve(config, work):
    settings = config.server.model_copy(update={"port": 0})
    async with (
        Service(config) as service,
        listening(service, settings) as port,
        AsyncClient(settings.address(port)) as client,
    ):
        experiments.register(config, service.store)
        await work(client, service)


def describe(config, store):
    now = clock.now()
    return {
        "now": now,
        "report": experiments.report(config, store, "trial", now).model_dump(mode="json"),
        "database_id": store.database_id,
        "head": store.head(),
        "item_ids": [item.item_id for item in store.items()],
        "served": store.served(),
        "exposures": [
            each._asdict() | {"items": list(memoryview(each.items).cast("i"))}
            for each in store.exposures.recent(0, 0, "", 1_000)[1]
        ],
        "options": {
            name: list(registry.options_type(registry.find(name)).model_fields)
            for name in registry.installed()
        },
    }


def main(target):
    Path("thawline.toml").write_text(CONFIG)
    config = configs.load(Path("thawline.toml"))
    asyncio.run(serve(config, lambda client, _: fill(client)))
    with Store.open(config.storage) as store:
        models = ModelStore(config.storage, store)
        version = trainer.train(config, store, models, tell=print)
        assert version.live and not any(fit["error"] for fit in version.report["fits"].values())
        asyncio.run(serve(config, browse))
        assert models.load_snapshot(version)
        store.spend("llm.tokens", "2025-01-01", 900, None)
        Path("expected.json").write_text(json.dumps(describe(config, store)))
        for file_format in "jsonl", "parquet", "csv":
            files.export(store, Path("exports", file_format), file_format)
    moving.back_up(config.storage, Path("backup"))
    with PostgresqlServer() as server, server.database() as url:
        moving.copy(config.storage, url)
        dump = [postgresql_binaries() / "pg_dump", "--no-owner", "--rows-per-insert=1000", url]
        lines = subprocess.check_output(dump, text=True).splitlines(keepends=True)
        Path("postgresql.sql").write_text("".join(line for line in lines if line[0] != "\\"))
    shutil.make_archive(f"{target}/0.1.0", "xztar", owner="root", group="root")


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main(target)
