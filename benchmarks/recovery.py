"""The faults whose outcome is a time or a size. They need an idle Linux machine.

    python benchmarks/recovery.py [--url EMPTY_DATABASE] [--scale 1.0] [crowd heavy upsert restart]

It runs the default config, with a model trained on a synthetic log.
"""

import argparse
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event as Flag

import numpy as np
import psutil

from thawline.client import Client, Event, RecommendRequest, User
from thawline.config.storage import StorageSettings
from thawline.domain import clock, records
from thawline.domain.writes import RecordEvents
from thawline.runtime.child import THAWLINE, ChildServer, environment
from thawline.store import Store

ITEMS, USERS, ASKED = 20_000, 100_000, 500
draw = random.Random(0)


class Site:
    def __init__(self, folder: Path, url: str, scale: float) -> None:
        self.folder, self.url, self.scale = folder, url, scale
        self.env = {"THAWLINE_DATABASE_URL": url}
        self._time = clock.now() - 30 * clock.DAY
        (folder / "thawline.toml").write_text("[training]\nauto = false")
        self.fill(20_000, lambda: f"u{draw.randrange(ASKED)}")
        train = [*THAWLINE, "train", "--budget", "20"]
        subprocess.run(
            train, cwd=folder, env=environment(self.env), check=True, stdout=subprocess.DEVNULL
        )

    def fill(self, count: int, user: Callable[[], str]) -> None:
        with Store.open(StorageSettings().at(self.url)) as store:
            for first in range(0, count, 10_000):
                times = range(self._time, self._time + min(10_000, count - first) * 1000, 1000)
                events = [records.Event(f"{t:x}", user(), item(), "click", t) for t in times]
                store.write([RecordEvents(events)])
                self._time = times.stop

    @contextmanager
    def serving(self) -> Iterator[Client]:
        with (
            ChildServer(self.folder, env=self.env) as server,
            Client(server.address, timeout=120) as client,
        ):
            yield client


def item() -> str:
    return str(int(ITEMS * draw.random() ** 3))


def megabytes(client: Client) -> int:
    status = Path(f"/proc/{client.status().process_id}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) // 1024


def latency(client: Client, calls: int = 2_000) -> str:
    """One caller, pausing 5 ms between calls."""
    seconds, degraded = [], 0
    for _ in range(calls):
        time.sleep(0.005)
        started = time.perf_counter()
        degraded += bool(client.recommend(f"u{draw.randrange(ASKED)}").degraded)
        seconds.append(time.perf_counter() - started)
    p50, p99, worst = 1000 * np.percentile(seconds, [50, 99, 100])
    return f"p50 {p50:.1f} ms, p99 {p99:.1f} ms, worst {worst:.0f} ms, {degraded} degraded"


def catch_up(client: Client) -> None:
    while client.status().lag:
        time.sleep(0.2)


def crowd(site: Site) -> None:
    """Distinct users, one in ten of whom also clicks."""
    tenth = max(round(200 * site.scale), 1) * 500
    with site.serving() as client:
        print(f"before the crowd: {megabytes(client)} MB; {latency(client)}")
        for first in range(0, 10 * tenth, 500):
            users = [f"visitor {n}" for n in range(first, first + 500)]
            client.batch_recommend(RecommendRequest(user_id=each) for each in users)
            client.record_events(Event(user_id=each, item_id=item()) for each in users[::10])
            if (first + 500) % tenth == 0:
                print(f"  {first + 500:9,} users: {megabytes(client)} MB", flush=True)
        print(f"after the crowd: {latency(client)}")


def heavy(site: Site) -> None:
    """One user with a huge history, who asks and clicks ten times a second."""
    site.fill(count := round(100_000 * site.scale), lambda: "heavy")
    with site.serving() as client, ThreadPoolExecutor() as threads:
        catch_up(client)
        print(f"without the heavy user: {latency(client)}")
        done = Flag()

        def browse() -> None:
            while not done.wait(0.1):
                client.recommend("heavy")
                client.record_events([Event(user_id="heavy", item_id=item())])

        browsing = threads.submit(browse)
        try:
            print(f"beside a user with {count:,} events: {latency(client)}")
        finally:
            done.set()
        browsing.result()


def upsert(site: Site) -> None:
    """A profile upsert and then a list, for a user with a long history, on each of two workers."""
    site.fill(count := round(50_000 * site.scale), lambda: "regular")
    with ChildServer(site.folder, "--workers", "2", env=site.env) as server:
        clients: dict[int, Client] = {}
        while len(clients) < 2:
            client = Client(server.address, timeout=120)
            clients.setdefault(client.status().process_id, client)
        workers, writer = list(map(psutil.Process, clients)), next(iter(clients.values()))

        def clocks() -> np.ndarray:
            return np.array([time.perf_counter(), sum(sum(w.cpu_times()[:2]) for w in workers)])

        for client in clients.values():
            catch_up(client)
            client.recommend("regular")
        for name, reader in zip(("the same", "another"), clients.values(), strict=True):
            started = clocks()
            for visit in range(100):
                writer.upsert_users([User(user_id="regular", profile={"visit": visit})])
                reader.recommend("regular")
            wall, cpu = 1000 * (clocks() - started) / 100
            print(f"{count:,} events, a list on {name} worker: {wall:.1f} ms, CPU {cpu:.1f} ms")


def restart(site: Site) -> None:
    """The worst case first: the events came while the server was down, so no snapshot has them."""
    site.fill(count := round(5_000_000 * site.scale), lambda: f"u{draw.randrange(USERS)}")
    for case in (f"{count:,} events that it has never seen", "the same, from its snapshot"):
        started = time.perf_counter()
        with site.serving() as client:
            assert len(client.recommend("u1").items) == 10
            print(f"restart with {case}: first list after {time.perf_counter() - started:.1f} s")
            print(f"  {client.status().lag:,} changes behind; {latency(client, 500)}", flush=True)
            catch_up(client)
            print(f"  caught up after {time.perf_counter() - started:.0f} s", flush=True)


def main() -> None:
    rows = {row.__name__: row for row in (crowd, heavy, upsert, restart)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(rows), help=", ".join(rows))
    parser.add_argument("--url", help="an empty database; by default a temporary SQLite one")
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the full sizes")
    arguments = parser.parse_args()
    chosen = [rows[name] for name in arguments.rows]
    with tempfile.TemporaryDirectory() as folder:
        url = arguments.url or f"sqlite:///{folder}/thawline.db"
        site = Site(Path(folder), url, arguments.scale)
        for row in chosen:
            row(site)


if __name__ == "__main__":
    main()
