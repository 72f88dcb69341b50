"""`RecordEvents` in batches of 100, learning included, beside bare inserts into the same table.

    python benchmarks/events.py DATA [--url EMPTY_DATABASE_URL]

DATA is as for serving.py. Without a URL it uses SQLite.
"""

import itertools
import os
import random
import tempfile
import time
from pathlib import Path
from statistics import median
from uuid import uuid4

import cyclopts
from load import Workload, measure
from serving import CONFIG, column, introduce, prepare

from thawline.client import Client
from thawline.config.storage import StorageSettings
from thawline.domain import clock
from thawline.runtime.child import ChildServer
from thawline.store import Store, schema

BATCH = 100


def main(data: Path, url: str | None = None, seconds: float = 4, rounds: int = 3) -> None:
    users, items = (column(data / "interactions.csv", number) for number in (1, 2))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "served")
        env = {"THAWLINE_DATABASE_URL": url or f"sqlite:///{scratch}/thawline.db"}
        prepare(folder, data, CONFIG, budget=20, env=env)
        with (
            ChildServer(folder, "--workers=1", env=env) as server,
            Client(server.address) as client,
        ):
            introduce(server.address, [], users, items)
            os.sync()  # or writing the import out would hold up the first commits
            target = server.address, client.status().process_id
            workload = Workload(users, items, events=BATCH)
            runs = [measure(*target, workload, seconds) for _ in range(rounds)]
        with Store.open(StorageSettings().at(env["THAWLINE_DATABASE_URL"])) as store:
            positions = itertools.count(store.head() + 1)
            bare = [_insert(store, positions, users, seconds) for _ in range(rounds)]
    print("| `RecordEvents`, events a second | The server's CPU for each, µs | Bare inserts |")
    print("|---:|---:|---:|")
    rate, cost = median(r.per_second for r in runs), median(1e6 / r.per_cpu_second for r in runs)
    print(f"| {rate:,.0f} | {cost:.0f} | {median(bare):,.0f} |")


def _insert(store: Store, positions: itertools.count, users: list[str], seconds: float) -> float:
    """Rows a second, in durable commits of ready rows, with nothing checked or learnt."""
    stored, spent = 0, 0.0
    while spent < seconds:
        rows = [
            (next(positions), user_id, 0, "click", clock.now(), None, "", "", uuid4().hex, "")
            for user_id in random.choices(users, k=BATCH)
        ]
        started = time.perf_counter()
        with store.database.writing() as session:
            session.insert(schema.events, rows)
        stored, spent = stored + BATCH, spent + time.perf_counter() - started
    return stored / spent


if __name__ == "__main__":
    cyclopts.run(main)
