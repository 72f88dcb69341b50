"""Latency, memory and start-up on a large generated shop, beside a small data set.

    python benchmarks/scale.py SMALL_DATA FOLDER [--items N --users N --events N]

FOLDER keeps the imported and trained state of both, so a second run only measures.
"""

import asyncio
import contextlib
import random
import socket
import time
from dataclasses import replace
from pathlib import Path

import cyclopts
import generated
import grpc
import numpy as np
import psutil
from load import Workload, measure
from serving import CONFIG, column, prepare, serving

from thawline import config
from thawline.client import Client
from thawline.domain import clock
from thawline.pipeline import Request, RequestContext
from thawline.service import Service

_RATE = 100
_RECALL_USERS = 100
_ADDED_PLACEMENT = '[placements.added]\nroutes = [{ name = "all", use = "popular" }]\n'


def main(
    small: Path,
    folder: Path,
    items: int = 1_000_000,
    users: int = 1_000_000,
    events: int = 20_000_000,
    budget: int = 300,
) -> None:
    prepare(folder / "small", small, CONFIG)
    if not (folder / "large").exists():
        generated.write(folder / "data", items, users, events)
        prepare(folder / "large", folder / "data", CONFIG, budget)
    print("| Data | Request | Median, ms | p99, ms | Bad |\n|---|---|---:|---:|---:|")
    _measure(folder / "small", column(small / "interactions.csv", 1), {"no filter": [""]})
    filters = {
        "no filter": [""],
        "a repeated filter": ["price < 50"],
        "unique filters": [f"price < {40 + number / 100}" for number in range(5_000)],
    }
    user_ids = [f"u{number}" for number in range(users)]
    _measure(folder / "large", user_ids, filters)
    with contextlib.chdir(folder / "large"):
        recall = asyncio.run(_recall(random.sample(user_ids, _RECALL_USERS)))
    print(f"\nThe approximate search of `sequential` recalls {recall:.1%}.")


async def _recall(user_ids: list[str]) -> float:
    """The share of what scoring every item would rank that the strategy's own search finds."""
    async with Service(config.load()) as service:
        engine, found = service.engine, []
        every, plugin = np.arange(len(engine.catalogue)), engine.plugins["sequential"].plugin
        for user_id in user_ids:
            user = await service.recommender.user(user_id)
            query = RequestContext(engine, Request(), user, clock.now()).begin().query
            exact = query.top(every, plugin.score(query, every))
            found += np.isin(exact.items, plugin.recommend(query).items).tolist()
    return float(np.mean(found))


def _measure(folder: Path, users: list[str], filters: dict[str, list[str]]) -> None:
    started = time.perf_counter()
    with serving(folder) as ((address, pid), _):
        ready = time.perf_counter() - started
        for name, texts in filters.items():
            workload = replace(Workload(users, ()), filters=texts, rate=_RATE)
            result = measure(address, pid, workload, 9)
            times = f"{result.percentile_ms(50):.1f} | {result.percentile_ms(99):.1f}"
            print(f"| {folder.name} | {name} | {times} | {result.bad} |", flush=True)
        memory = psutil.Process(pid).memory_info()
        own, mapped = (memory.rss - memory.shared) / 2**20, memory.shared / 2**20
        size = f"{own:,.0f} MB own, {mapped:,.0f} MB mapped"
        swap = f"{_peak_in_a_swap(folder, address, pid):,.0f} MB own in a swap"
        further = f"a further worker in {_seconds_to_replace(address, pid):.1f} s"
        print(f"| {folder.name} | ready in {ready:.1f} s, {further}; {size}; {swap} |")


def _seconds_to_replace(address: str, pid: int) -> float:
    """From a worker's death to its successor's first list, so without the supervisor's start."""
    started, worker = time.perf_counter(), psutil.Process(pid)
    worker.kill()
    worker.wait()
    host, _, port = address.rpartition(":")
    while time.perf_counter() - started < 120:
        # A gRPC channel would back off for seconds between its tries.
        with contextlib.suppress(ConnectionError), socket.create_connection((host, int(port))):
            break
        time.sleep(0.02)
    with Client(address) as client:
        client.recommend()
        return time.perf_counter() - started


def _peak_in_a_swap(folder: Path, address: str, pid: int) -> float:
    """A config edit swaps engines, as a new model does."""
    file, peak = folder / "thawline.toml", 0.0
    with Client(address) as client, contextlib.ExitStack() as stack:
        stack.callback(file.write_text, original := file.read_text())
        file.write_text(original + _ADDED_PLACEMENT)
        while True:
            memory = psutil.Process(pid).memory_info()
            peak = max(peak, (memory.rss - memory.shared) / 2**20)
            with contextlib.suppress(grpc.RpcError):
                client.recommend(placement="added")
                return peak
            time.sleep(0.02)


if __name__ == "__main__":
    cyclopts.run(main)
