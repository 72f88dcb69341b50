"""The store's rates beside bare inserts into the same table.

    python benchmarks/store.py [--url EMPTY_DATABASE] [--events 1000000]

CPU time is this process's, so it leaves out a PostgreSQL server's.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thawline.config.storage import StorageSettings
from thawline.domain.log import Exposure
from thawline.domain.records import Event
from thawline.domain.writes import RecordEvents
from thawline.store import Store, schema

USERS, ITEMS = 10_000, 4_000
draw = random.Random(0)


def events(count: int, first_time: int, imported: bool) -> list[Event]:
    """Imported ids begin with their time, and callers' ids are random."""
    return [
        Event(
            f"{when:014x}{draw.getrandbits(72):018x}"
            if imported
            else f"{draw.getrandbits(128):032x}",
            str(draw.randrange(USERS)),
            str(int(ITEMS * draw.random() ** 3)),
            "click",
            when,
        )
        for when in range(first_time, first_time + count)
    ]


def measure(name: str, work: Callable[[Any], object], jobs: Sequence[Any], each: int = 1) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    for job in jobs:
        work(job)
    wall, cpu, count = time.perf_counter() - wall, time.process_time() - cpu, len(jobs) * each
    print(f"{name:44} {count / wall:10,.0f} /s {cpu / count * 1e6:9.1f} µs of CPU each", flush=True)


def run(store: Store, stored: int) -> None:
    def record(batch: list[Event]) -> None:
        store.write([RecordEvents(batch)])

    def insert(batch: list[Event]) -> None:
        rows = [
            (e.time << 10, e.user_id, 0, e.type, e.time, None, "", "", e.event_id, "")
            for e in batch
        ]
        with store.database.writing() as session:
            session.insert(schema.events, rows)

    for first in range(0, stored, 10_000):
        record(events(10_000, first, imported=True))
    head, now = store.head(), stored
    measure("event_columns, per event", store.event_columns, [head], stored)
    measure("read, per event", lambda at: store.read(at, head, 1000), range(0, 10**5, 1000), 1000)
    measure("read, nothing new", lambda at: store.read(at, at, 1000), [head] * 5000)
    some = [[str(draw.randrange(USERS))] for _ in range(3000)]
    measure(f"users, one with {stored // USERS} events", lambda ids: store.users(ids, head), some)
    measure("users, an unknown one", lambda ids: store.users(ids, head), [["new"]] * 3000)
    lists = [
        [
            Exposure("r", now, ids[0], np.arange(10), "p", "r", "s", "m", False, 0.0, 0)
            for ids in some
        ]
    ]
    measure(
        "exposures.append, 3000 at once", lambda b: store.exposures.append(b, "w"), lists * 5, 3000
    )
    # Bare rows go far beyond the head, after all that the store writes.
    for name, work in ("write", record), ("bare insert", insert):
        for size, rounds, imported in (10_000, 10, True), (100, 300, False), (1, 1000, False):
            batches = [events(size, now + 10_000 + n * size, imported) for n in range(rounds)]
            now += 10_000 + rounds * size
            measure(
                f"{name}, {size} a commit, {'ordered' if imported else 'random'} ids",
                work,
                batches,
                size,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", help="an empty database, to be thrown away afterwards")
    parser.add_argument("--events", type=int, default=1_000_000, help="stored before measuring")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        settings = StorageSettings().at(arguments.url or f"sqlite:///{folder}/thawline.db")
        with Store.open(settings) as store:
            if store.head():
                parser.error("the database is not empty")
            run(store, arguments.events)


if __name__ == "__main__":
    main()
