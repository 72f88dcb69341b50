"""Thawline, the peer and grpcio's limit in turn, on one core, with the load on another.

    python benchmarks/serving.py DATA

DATA holds interactions.csv (user, item, in order) and items.csv, such as MovieLens 1M's.
"""

import itertools
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import cyclopts
import duckdb
import psutil
from load import Result, Workload, measure

from thawline.client import Client, Event, RecommendRequest
from thawline.config.storage import StorageSettings
from thawline.domain import clock
from thawline.runtime.child import THAWLINE, ChildServer, environment
from thawline.store import Store, schema

CONFIG = """
[training]
auto = false

[placements.item_cf]
routes = [{ name = "all", use = "item_cf" }]
fallback = ["popular"]
rerank = ["diversity"]
"""
NEWCOMERS = 20_000
SERVER_CORE, LOAD_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))

Target = tuple[str, int]
"""An address, and the process that serves it."""


def main(data: Path, seconds: float = 9, only: str = "", trained: Path | None = None) -> None:
    """Print the table.

    Parameters
    ----------
    seconds
        How long each row is measured.
    only
        Measure only Thawline's rows whose name contains this.
    trained
        A folder in which the imported and trained state is kept between runs.
    """
    users, items = (column(data / "interactions.csv", number) for number in (1, 2))
    newcomers = [f"newcomer-{number}" for number in range(NEWCOMERS)]
    mature = Workload(users, items)
    rows = {
        "item-CF, read-only": replace(mature, placement="item_cf"),
        "item-CF, mixed": replace(mature, placement="item_cf", mixed=True),
        "default, mature, mixed": replace(mature, mixed=True),
        "default, cold, mixed": Workload(newcomers, items, mixed=True),
        "default, BatchRecommend of 100": replace(mature, batch=100),
        "RecordEvents of 100": replace(mature, events=100),
    }
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        trained = trained or scratch / "trained"
        prepare(trained, data, CONFIG)
        print("| Server | Per second | Per CPU second | × peer | Share of limit | Bad |")
        print("|---|---:|---:|---:|---:|---:|")
        with _peer("limit") as target:
            limit = _row("limit", measure(*target, mature, seconds))
            _row("limit, scheduled like Thawline", measure(*_patient(target), mature, seconds))
        with _peer("peer", data / "interactions.csv", scratch / "peer.db") as target:
            peer = {
                mixed: _row(name, measure(*target, replace(mature, mixed=mixed), seconds), limit)
                for name, mixed in (("peer, read-only", False), ("peer, mixed", True))
            }
            half = _at_half(replace(mature, mixed=True), peer[True])
            latencies = [("peer, mixed", half.rate, measure(*target, half, seconds))]
            patiently = measure(*_patient(target), replace(mature, mixed=True), seconds)
            _row("peer, mixed, scheduled like Thawline", patiently, limit)
        _row(
            "bare inserts of 100",
            _insert(shutil.copytree(trained, scratch / "bare"), users, seconds),
        )
        server = stack.enter_context(serving(shutil.copytree(trained, scratch / "served")))
        _introduce(server[0], newcomers, users, items)
        os.sync()  # or writing the copies out would hold up the first commits
        for name, workload in rows.items():
            if only in name:
                result = measure(*server, workload, seconds)
                lists = not workload.events
                _row(name, result, *((limit, peer[workload.mixed]) if lists else ()))
                if workload.mixed:
                    half = _at_half(workload, result)
                    latencies.append((name, half.rate, measure(*server, half, seconds)))
    print("\n| At half load | Calls a second | Median, ms | p99, ms | Bad |")
    print("|---|---:|---:|---:|---:|")
    for name, rate, result in latencies:
        median, tail = result.percentile_ms(50), result.percentile_ms(99)
        print(f"| {name} | {rate:,.0f} | {median:.1f} | {tail:.1f} | {result.bad} |")


def prepare(folder: Path, data: Path, config: str, budget: int = 60) -> None:
    if folder.exists():
        return
    folder.mkdir(parents=True)
    (folder / "thawline.toml").write_text(config)
    for words in (
        ("import", "items", data.resolve() / "items.csv"),
        ("import", "events", data.resolve() / "interactions.csv"),
        ("train", "--budget", str(budget)),
    ):
        subprocess.run(
            [*THAWLINE, *words], cwd=folder, env=environment(), stdout=sys.stderr, check=True
        )


@contextmanager
def serving(folder: Path) -> Iterator[Target]:
    with _on_the_server_core():
        server = ChildServer(folder)
    with server, Client(server.address) as client:
        yield server.address, client.status().process_id


@contextmanager
def _peer(*arguments: object) -> Iterator[Target]:
    command = [sys.executable, Path(__file__).with_name("peers.py"), *map(str, arguments)]
    with _on_the_server_core():
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        yield process.stdout.readline().strip(), process.pid
    finally:
        process.kill()
        process.wait()


@contextmanager
def _on_the_server_core() -> Iterator[None]:
    os.sched_setaffinity(0, {SERVER_CORE})
    yield
    os.sched_setaffinity(0, {LOAD_CORE})


def _at_half(mixed: Workload, saturated: Result) -> Workload:
    return replace(mixed, rate=saturated.per_second * 6 / 5 / 2)


def _patient(target: Target) -> Target:
    """Keep a server's threads from interrupting each other, as Thawline does under full load."""
    for thread in psutil.Process(target[1]).threads():
        os.sched_setscheduler(thread.id, os.SCHED_BATCH, os.sched_param(0))
    return target


def _insert(folder: Path, users: list[str], seconds: float) -> Result:
    """Durable commits of ready rows into the table of events, with nothing checked or learnt."""
    result = Result()
    with Store.open(StorageSettings().at(f"sqlite:///{folder}/.thawline/thawline.db")) as store:
        positions = itertools.count(store.head() + 1)
        os.sync()
        while result.seconds < seconds:
            rows = [
                (next(positions), user_id, 0, "click", clock.now(), None, "", "", uuid4().hex)
                for user_id in random.choices(users, k=100)
            ]
            started, cpu = time.perf_counter(), time.process_time()
            with store.database.writing() as session:
                session.insert(schema.events, rows)
            result.seconds += time.perf_counter() - started
            result.cpu_seconds += time.process_time() - cpu
            result.good += len(rows)
    return result


def _introduce(address: str, newcomers: list[str], users: list[str], items: list[str]) -> None:
    """Give newcomers 0 to 5 clicks, and ask once for everyone, as on a server that has been up."""
    with Client(address, timeout=120) as client:
        for first in range(0, len(newcomers), 2_000):
            client.record_events(
                Event(user_id=user_id, item_id=item_id)
                for user_id in newcomers[first : first + 2_000]
                for item_id in random.sample(items, random.randint(0, 5))
            )
        everyone = [
            RecommendRequest(user_id=each, placement="item_cf") for each in users + newcomers
        ]
        for first in range(0, len(everyone), 500):
            client.batch_recommend(everyone[first : first + 500])


def column(file: Path, number: int) -> list[str]:
    query = f"SELECT DISTINCT #{number} FROM read_csv(?, all_varchar = true, header = true)"
    return [value for (value,) in duckdb.execute(query, [str(file)]).fetchall()]


def _row(
    name: str, result: Result, limit: Result | None = None, peer: Result | None = None
) -> Result:
    rate = result.per_cpu_second
    ratios = (
        f"{rate / peer.per_cpu_second:.2f}" if peer else "",
        f"{rate / limit.per_cpu_second:.0%}" if limit else "",
    )
    figures = f"{result.per_second:,.0f} | {rate:,.0f} | {' | '.join(ratios)} | {result.bad}"
    print(f"| {name} | {figures} |", flush=True)
    return result


if __name__ == "__main__":
    cyclopts.run(main)
