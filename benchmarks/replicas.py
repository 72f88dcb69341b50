"""PostgreSQL's work for each list and each event, behind one, two and four replicas.

    python benchmarks/replicas.py EMPTY_DATABASE_URL

The database must run on this machine, since its CPU time is read from its processes.
"""

import itertools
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

from thawline.client import Client, Event
from thawline.runtime.child import THAWLINE, ChildServer, environment

USERS, EVENTS_A_CALL = 2_000, 10
LISTS_A_SECOND, EVENTS_A_SECOND = 100, 200
IDLE_SECONDS = 10


def main(url: str) -> None:
    """The whole load is the same in each row, and the replicas take its calls in turn."""
    with psycopg.connect(url) as connection:
        (backend,) = connection.execute("SELECT pg_backend_pid()").fetchone()
        postmaster = psutil.Process(backend).parent()
    with tempfile.TemporaryDirectory() as name:
        folder, env = Path(name), {"THAWLINE_DATABASE_URL": url}
        items, events = generated.write(folder, 4_000, 20_000, 400_000)
        (folder / "thawline.toml").write_text("[training]\nauto = false\n")
        for words in ("import", "items", items), ("import", "events", events), ("train",):
            command = [*THAWLINE, *words, *(["--budget", "20"] if "train" in words else [])]
            subprocess.run(command, cwd=folder, env=environment(env), stdout=sys.stderr, check=True)
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("VACUUM ANALYZE")  # or autovacuum would do it during the first row
        print("| Replicas | Idle, ms a second | A list, µs | Its user's first | An event | First |")
        print("|---:|---:|---:|---:|---:|---:|")
        for row, replicas in enumerate((1, 2, 4)):
            with ExitStack() as stack:
                servers = [ChildServer(folder, "--workers=1", env=env) for _ in range(replicas)]
                addresses = [stack.enter_context(server).address for server in servers]
                clients = [stack.enter_context(Client(address)) for address in addresses]
                costs = _costs(clients, postmaster, row)
                print(f"| {replicas} |", *(f"{cost:,.0f} |" for cost in costs), flush=True)


def _costs(clients: Sequence[Client], postmaster: psutil.Process, row: int) -> Iterator[float]:
    """Each is less the idle cost. A user's first call finds them in no replica's memory."""
    readers, writers = ([f"u{6 * n + 2 * row + odd}" for n in range(USERS)] for odd in (0, 1))

    def ask(client: Client, number: int) -> None:
        assert len(client.recommend(readers[number]).items) == 10

    def record(client: Client, number: int) -> None:
        some = writers[number * EVENTS_A_CALL : (number + 1) * EVENTS_A_CALL]
        events = [Event(user_id=user_id, item_id=f"i{number}") for user_id in some]
        assert client.record_events(events).accepted == EVENTS_A_CALL

    def spent(call: Callable[[Client, int], None], calls: int, rate: float) -> float:
        started, cpu = time.monotonic(), _cpu_seconds(postmaster)
        for number, client in zip(range(calls), itertools.cycle(clients)):
            time.sleep(max(0, started + number / rate - time.monotonic()))
            call(client, number)
        time.sleep(2)  # for the exposures, and the other replicas' reads
        return _cpu_seconds(postmaster) - cpu - idle * (time.monotonic() - started)

    time.sleep(IDLE_SECONDS)  # the last row's lists are rolled up meanwhile
    before = _cpu_seconds(postmaster)
    time.sleep(IDLE_SECONDS)
    idle = (_cpu_seconds(postmaster) - before) / IDLE_SECONDS
    yield 1e3 * idle
    for load in (
        (ask, USERS, LISTS_A_SECOND),
        (record, USERS // EVENTS_A_CALL, EVENTS_A_SECOND / EVENTS_A_CALL),
    ):
        first, again = spent(*load), spent(*load)
        yield from (1e6 * again / USERS, 1e6 * first / USERS)


def _cpu_seconds(postmaster: psutil.Process) -> float:
    """With the backends that have ended."""
    return sum(sum(each.cpu_times()[:4]) for each in (postmaster, *postmaster.children()))


if __name__ == "__main__":
    cyclopts.run(main)
