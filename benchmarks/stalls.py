"""Every call at its limits, beside two other clients whose waits are measured.

    python benchmarks/stalls.py [--items 600000] [--articles 60000] [--only WORD]

One client asks for lists and the other records events, each with a pause of 10 ms between calls.
A row gives their longest waits, the most CPU time that the worker used during one wait, which a
busy machine disturbs less, and what the case added to the worker's memory.
"""

import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from threading import Event as Flag

import cyclopts
import psutil
from imports import ARTICLES, LOG, generate

from thawline.client import Client, Event, Item, RecommendRequest, User
from thawline.domain import limits
from thawline.runtime.child import THAWLINE, ChildServer, environment

CATALOGUE = """
SELECT 'i' || i AS item_id, 'Item w' || hash(i, 1) % 5000 || ' 新闻' AS title,
       'c' || i % 20 AS categories, i % 500 AS price, ['t' || i % 997, 't' || i % 89] AS tags
FROM range($rows) AS items(i)
"""
HEAVY_EVENTS = 100_000
Case = tuple[str, Callable[[], object]]


def main(*, items: int = 600_000, articles: int = 60_000, only: str = "") -> None:
    """Print the table.

    Parameters
    ----------
    only
        Run just the cases whose name holds this.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "thawline.toml").write_text("[training]\nauto = false")
        generate(folder / "items.parquet", items, CATALOGUE)
        generate(folder / "articles.parquet", articles, ARTICLES)
        generate(folder / "events.parquet", 100_000, LOG)
        _import(folder, "items", "items.parquet")
        with ChildServer(folder) as server, Client(server.address, timeout=300) as client:
            worker = psutil.Process(client.status().process_id)
            for turn in range(30):  # kernels compile on first use
                client.upsert_items([Item(item_id="first", title=f"Title {turn}")])
                _write(client, turn)
                _read(client, turn)
            print("| Case | Took, s | A list waited, ms | A write, ms | Worker CPU, ms | MB |")
            print("|---|---:|---:|---:|---:|---:|")
            for name, case in (*_reads(client, items), *_writes(client, items, folder, articles)):
                if only in name:
                    print(f"| {name} | {_measure(case, client, server.address, worker)} |")


def _reads(client: Client, items: int) -> Iterator[Case]:
    rng = random.Random(0)

    def ids(size: int = limits.ITEM_LIST) -> list[str]:
        return [f"i{number}" for number in rng.choices(range(items), k=size)]

    def chinese(length: int) -> str:
        return "".join(map(chr, rng.choices(range(0x4E00, 0x9FA0), k=length)))

    def batch(size: int, options: Callable[[], dict]) -> Callable[[], object]:
        requests = [RecommendRequest(user_id=f"live{n}", **options()) for n in range(size)]
        return lambda: client.batch_recommend(requests)

    def any_tag() -> str:
        return " OR ".join(f'tags = "t{tag}"' for tag in rng.sample(range(997), 230))

    def interests() -> None:
        for _ in range(2_000):
            client.recommend(interests=[chinese(limits.VALUE_LENGTH) for _ in range(2)])

    yield "50 filters of 230 ORs", batch(50, lambda: {"filter": any_tag()})
    yield "2,000 calls with long Chinese interests", interests
    yield "20 × 100 interests", batch(20, lambda: {"interests": [f"w{n}" for n in _some(rng)]})
    yield "40 × 10,000 recent items", batch(40, lambda: {"recent_item_ids": ids()})
    yield "40 × 10,000 candidates", batch(40, lambda: {"candidate_ids": ids(), "count": 500})
    yield "40 × 10,000 excluded items", batch(40, lambda: {"exclude_item_ids": ids()})
    yield "40 × `count` 500", batch(40, lambda: {"count": limits.COUNT, "diversity": 1})
    yield "100 × `why_not` of 100", batch(100, lambda: {"why_not": ids(100), "explain": True})
    yield "A batch of 500", batch(limits.BATCH_REQUESTS, lambda: {"count": 40})


def _writes(client: Client, items: int, folder: Path, articles: int) -> Iterator[Case]:
    rng, numbers = random.Random(0), range(limits.BATCH_SIZE)

    def events(user: Callable[[int], str]) -> list[Event]:
        return [Event(user_id=user(n), item_id=f"i{rng.randrange(items)}") for n in numbers]

    def heavy_user() -> None:
        for _ in range(HEAVY_EVENTS // len(heavy)):
            client.record_events(heavy)

    def heavy_reads() -> None:
        for turn in range(5):  # a change of profile has the history read again
            client.upsert_users([User(user_id="heavy", profile={"turn": turn})])
            client.recommend("heavy")
            client.get_user("heavy")

    spread, heavy = events("u{}".format), events(lambda _: "heavy")
    profile = {f"key{n}": f"value {n}" for n in range(10)}
    users = [User(user_id=f"u{n}", profile=profile, interests=["c1"]) for n in numbers]
    short = [Item(item_id=f"s{n}", title=f"New w{n}", attributes=profile) for n in numbers]
    texts = (" ".join(f"w{n}" for n in _some(rng, 250)) for _ in range(2_500))
    long = [Item(item_id=f"l{n}", text=text) for n, text in enumerate(texts)]
    yield "10,000 events", lambda: client.record_events(spread)
    yield "10,000 users", lambda: client.upsert_users(users)
    yield "10,000 items", lambda: client.upsert_items(short)
    yield "2,500 articles, which is 4 MB", lambda: client.upsert_items(long)
    yield "Deleting 10,000 items", lambda: client.delete_items([item.item_id for item in short])
    yield "A heavy user: 100,000 events", heavy_user
    yield "A heavy user: lists and `GetUser`", heavy_reads
    yield "A heavy user: `MergeUsers`", lambda: client.merge_users("heavy", "known")
    yield "A heavy user: `DeleteUser`", lambda: client.delete_user("known")
    yield "Importing 100,000 events", lambda: _import(folder, "events", "events.parquet")
    yield f"Importing {articles:,} articles", lambda: _import(folder, "items", "articles.parquet")
    yield "10 s of indexing those articles", lambda: time.sleep(10)


def _measure(
    case: Callable[[], object], client: Client, address: str, worker: psutil.Process
) -> str:
    done, memory = Flag(), worker.memory_info().rss

    def watch(call: Callable[[Client, int], None]) -> tuple[float, float]:
        wait = cpu = 0.0
        with Client(address, timeout=300) as other:
            for turn in count():
                start, cpu_start = time.perf_counter(), sum(worker.cpu_times()[:2])
                call(other, turn)
                wait = max(wait, time.perf_counter() - start)
                cpu = max(cpu, sum(worker.cpu_times()[:2]) - cpu_start)
                if done.wait(0.01):
                    break
        return wait * 1000, cpu * 1000

    with ThreadPoolExecutor() as threads:
        watchers, start = [threads.submit(watch, call) for call in (_read, _write)], time.time()
        try:
            case()
            seconds = time.time() - start
            time.sleep(0.2)
            while client.status().lag:  # learning from the case is part of it
                time.sleep(0.2)
        finally:
            done.set()
    (read, read_cpu), (write, write_cpu) = (each.result() for each in watchers)
    added = (worker.memory_info().rss - memory) / 2**20
    figures = read, write, max(read_cpu, write_cpu), added
    return " | ".join([f"{seconds:.1f}", *(f"{figure:.0f}" for figure in figures)])


def _read(client: Client, turn: int) -> None:
    client.recommend(f"live{turn % 100}")


def _write(client: Client, turn: int) -> None:
    client.record_events([Event(user_id=f"live{turn % 100}", item_id=f"i{turn % 997}")])


def _some(rng: random.Random, size: int = limits.FIELDS) -> list[int]:
    return rng.sample(range(5_000), size)


def _import(folder: Path, kind: str, file: str) -> None:
    command = [*THAWLINE, "import", kind, file]
    subprocess.run(command, cwd=folder, env=environment(), capture_output=True, check=True)


if __name__ == "__main__":
    cyclopts.run(main)
