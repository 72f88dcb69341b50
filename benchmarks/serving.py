"""Thawline, the peer and grpcio's limit in turn, on one core, with the load on another.

    python benchmarks/serving.py DATA

DATA holds interactions.csv (user, item, in order) and items.csv, such as MovieLens 1M's.
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median

import cyclopts
import duckdb
from load import Result, Workload, measure

from thawline.client import Client, Event, RecommendRequest
from thawline.runtime.child import THAWLINE, ChildServer, environment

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
Results = dict[str, list[Result]]


def main(
    data: Path, seconds: float = 6, rounds: int = 3, trained: Path | None = None, http: bool = False
) -> None:
    """Print the tables. The rows take turns, and each figure is the median of its rounds.

    Parameters
    ----------
    seconds
        How long a row is measured in each round.
    trained
        A folder in which the imported and trained state is kept between runs.
    http
        Only compare HTTP with gRPC.
    """
    users, items = (column(data / "interactions.csv", number) for number in (1, 2))
    newcomers = [f"newcomer-{number}" for number in range(NEWCOMERS)]
    reads, mixed = Workload(users, items), Workload(users, items, mixed=True)
    full: Results = defaultdict(list)
    half: Results = defaultdict(list)
    threaded: Results = defaultdict(list)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        prepare(trained := trained or scratch / "trained", data, CONFIG)
        ours, web = stack.enter_context(serving(shutil.copytree(trained, scratch / "served")))
        introduce(ours[0], [] if http else newcomers, users, items)
        os.sync()  # or writing the copies out would hold up the first commits
        _compare_ports(ours, web, {"read-only": reads, "mixed": mixed}, seconds, rounds)
        if http:
            return
        limit = stack.enter_context(_peer("limit"))
        peer = stack.enter_context(_peer("peer", data / "interactions.csv", scratch / "peer.db"))
        rows = {
            "limit": (limit, reads),
            "peer, read-only": (peer, reads),
            "item-CF, read-only": (ours, replace(reads, placement="item_cf")),
            "default, BatchRecommend of 100": (ours, replace(reads, batch=100)),
            "peer, mixed": (peer, mixed),
            "item-CF, mixed": (ours, replace(mixed, placement="item_cf")),
            "default, mature, mixed": (ours, mixed),
            "default, cold, mixed": (ours, replace(mixed, users=newcomers)),
        }
        blocking = {
            "limit": (limit, reads),
            "item-CF": (ours, replace(reads, placement="item_cf")),
            "default, mature": (ours, reads),
        }
        for _ in range(rounds):
            for name, (target, workload) in blocking.items():
                threaded[name].append(measure(*target, replace(workload, threads=16), seconds))
            for name, (target, workload) in rows.items():
                full[name].append(measure(*target, workload, seconds))
                if workload.mixed:
                    calls = full["peer, mixed"][-1].per_second * 6 / 5
                    half[name].append(measure(*target, replace(workload, rate=calls / 2), seconds))
    _report(full, half, threaded)


def _compare_ports(
    grpc: Target, http: Target, workloads: dict[str, Workload], seconds: float, rounds: int
) -> None:
    print("| Default config, mature | Lists a second | Per CPU second | × gRPC | Bad |")
    print("|---|---:|---:|---:|---:|")
    for name, workload in workloads.items():
        results: Results = defaultdict(list)
        for _ in range(rounds):
            results["gRPC"].append(measure(*grpc, workload, seconds))
            results["HTTP/JSON"].append(measure(*http, replace(workload, http=True), seconds))
        speed = {port: median(run.per_cpu_second for run in runs) for port, runs in results.items()}
        for port, runs in results.items():
            print(
                f"| {port}, {name} | {median(each.per_second for each in runs):,.0f} "
                f"| {speed[port]:,.0f} | {speed[port] / speed['gRPC']:.2f} "
                f"| {sum(each.bad for each in runs)} |"
            )
    print()


def _report(full: Results, half: Results, threaded: Results) -> None:
    speed = {name: median(each.per_cpu_second for each in runs) for name, runs in full.items()}
    print("| Server | Lists a second | Per CPU second | Its range | × peer | Of the limit | Bad |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    for name, runs in full.items():
        peer = speed["peer, mixed" if "mixed" in name else "peer, read-only"]
        rates = sorted(each.per_cpu_second for each in runs)
        print(
            f"| {name} | {median(each.per_second for each in runs):,.0f} | {speed[name]:,.0f} "
            f"| {rates[0]:,.0f} to {rates[-1]:,.0f} | {speed[name] / peer:.2f} "
            f"| {speed[name] / speed['limit']:.0%} | {sum(each.bad for each in runs)} |"
        )
    print("\n| At half the peer's load | Lists a second | Median, ms | p99, ms | Bad |")
    print("|---|---:|---:|---:|---:|")
    for name, runs in half.items():
        middle, tail = (median(each.percentile_ms(at) for each in runs) for at in (50, 99))
        rate, bad = median(each.per_second for each in runs), sum(each.bad for each in runs)
        print(f"| {name} | {rate:,.0f} | {middle:.1f} | {tail:.1f} | {bad} |")
    print("\n| 16 blocking callers | Lists a second | CPU a call, µs | Of the limit | Bad |")
    print("|---|---:|---:|---:|---:|")
    speed = {name: median(each.per_cpu_second for each in runs) for name, runs in threaded.items()}
    for name, runs in threaded.items():
        print(
            f"| {name} | {median(each.per_second for each in runs):,.0f} | {1e6 / speed[name]:.0f} "
            f"| {speed[name] / speed['limit']:.0%} | {sum(each.bad for each in runs)} |"
        )


def prepare(
    folder: Path, data: Path, config: str, budget: int = 60, env: dict[str, str] | None = None
) -> None:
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
            [*THAWLINE, *words], cwd=folder, env=environment(env), stdout=sys.stderr, check=True
        )


@contextmanager
def serving(folder: Path) -> Iterator[tuple[Target, Target]]:
    """Gives its gRPC and its HTTP side."""
    with _on_the_server_core():
        server = ChildServer(folder)
    with server, Client(server.address) as client:
        pid = client.status().process_id
        yield (server.address, pid), (server.console.removeprefix("http://"), pid)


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


def introduce(address: str, newcomers: list[str], users: list[str], items: list[str]) -> None:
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
        while client.status().lag:  # users are not kept in memory until learning has caught up
            time.sleep(0.1)
        for first in range(0, len(everyone), 500):
            client.batch_recommend(everyone[first : first + 500])


def column(file: Path, number: int) -> list[str]:
    query = f"SELECT DISTINCT #{number} FROM read_csv(?, all_varchar = true, header = true)"
    return [value for (value,) in duckdb.execute(query, [str(file)]).fetchall()]


if __name__ == "__main__":
    cyclopts.run(main)
