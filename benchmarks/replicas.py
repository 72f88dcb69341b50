"""PostgreSQL's work for each list and each event, behind one, two and four replicas.

    python benchmarks/replicas.py EMPTY_DATABASE_URL

The database must run on this machine, since its CPU time is read from its processes.
"""

import itertools
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import cyclopts
import generated
import psutil
import psycopg

from thawline.client import Client, Event, RecommendRequest
from thawline.runtime.child import THAWLINE, ChildServer, environment

USERS, SECONDS, CALLS_A_SECOND = 2_000, 10, 20
LIGHT = 5
"""Lists or events in each call."""
HEAVY_LISTS, HEAVY_EVENTS = 255, 105
ROLLED_UP_AFTER = 6
"""Seconds, for lists. Events are rolled up later, and only part of that is counted."""
CONFIG = (
    '[training]\nauto = false\n[placements.default]\nroutes = [{ name = "all", use = "item_cf" }]'
)

Call = Callable[[Client, Sequence[str]], None]


def main(url: str) -> None:
    """The whole load is the same in each row, and the replicas take its calls in turn."""
    with psycopg.connect(url) as connection:
        (backend,) = connection.execute("SELECT pg_backend_pid()").fetchone()
        postmaster = psutil.Process(backend).parent()
    with tempfile.TemporaryDirectory() as name:
        folder, env = Path(name), {"THAWLINE_DATABASE_URL": url}
        items, events = generated.write(folder, 4_000, 20_000, 400_000)
        (folder / "thawline.toml").write_text(CONFIG)
        for words in ("import", "items", items), ("import", "events", events), ("train",):
            command = [*THAWLINE, *words, *(["--budget", "20"] if "train" in words else [])]
            subprocess.run(command, cwd=folder, env=environment(env), stdout=sys.stderr, check=True)
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("VACUUM ANALYZE")  # or autovacuum would do it during the first row
        print("| Replicas | Idle, ms a second | With lists | A list, µs | With events | An event |")
        print("|---:" * 6 + "|")
        for row, replicas in enumerate((1, 2, 4)):
            with ExitStack() as stack:
                servers = [ChildServer(folder, "--workers=1", env=env) for _ in range(replicas)]
                addresses = [stack.enter_context(server).address for server in servers]
                clients = [stack.enter_context(Client(address)) for address in addresses]
                costs = _costs(clients, postmaster, row)
                print(f"| {replicas} |", *(f"{cost:,.0f} |" for cost in costs), flush=True)


def _costs(clients: Sequence[Client], postmaster: psutil.Process, row: int) -> Iterator[float]:
    """The slope between a light and a heavy load is what a list or an event costs.

    The intercept is what polls and commits cost, however much they carry.
    """
    readers, writers = ([f"u{6 * n + 2 * row + odd}" for n in range(USERS)] for odd in (0, 1))
    calls = SECONDS * CALLS_A_SECOND

    def ask(client: Client, user_ids: Sequence[str]) -> None:
        answers = client.batch_recommend([RecommendRequest(user_id=each) for each in user_ids])
        assert all(len(each.items) == 10 for each in answers.responses)

    def record(client: Client, user_ids: Sequence[str]) -> None:
        events = [Event(user_id=each, item_id=f"i{random.randrange(4_000)}") for each in user_ids]
        assert client.record_events(events).accepted == len(events)

    def spent(call: Call, users: list[str], size: int, calls: int = calls) -> float:
        """Each replica has a share of the users."""
        shares = [itertools.cycle(users[at :: len(clients)]) for at in range(len(clients))]
        started, cpu = time.monotonic(), _cpu_seconds(postmaster)
        for number in range(calls):
            time.sleep(max(0, started + number / CALLS_A_SECOND - time.monotonic()))
            at = number % len(clients)
            call(clients[at], list(itertools.islice(shares[at], size)))
        time.sleep(ROLLED_UP_AFTER)
        return _cpu_seconds(postmaster) - cpu - idle * (time.monotonic() - started - SECONDS)

    time.sleep(SECONDS)
    before = _cpu_seconds(postmaster)
    time.sleep(SECONDS / 2)
    idle = (_cpu_seconds(postmaster) - before) / (SECONDS / 2)
    yield 1e3 * idle
    for call, users, size in (ask, readers, HEAVY_LISTS), (record, writers, HEAVY_EVENTS):
        spent(call, users, USERS // 8, 8)  # which reads the users into memory
        light, heavy = spent(call, users, LIGHT), spent(call, users, size)
        each = (heavy - light) / (calls * (size - LIGHT))
        yield from (1e3 * (light - each * calls * LIGHT) / SECONDS, 1e6 * each)


def _cpu_seconds(postmaster: psutil.Process) -> float:
    """With the backends that have ended."""
    return sum(sum(each.cpu_times()[:4]) for each in (postmaster, *postmaster.children()))


if __name__ == "__main__":
    cyclopts.run(main)
