"""Every call, command and console page, on a generated shop and on one ten times as large.

python benchmarks/features.py
"""

import itertools
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import generated

from thawline.client import Client, Event, Item, User
from thawline.runtime.child import THAWLINE, ChildServer, environment

STRATEGIES = ("popular", "newest", "content", "item_cf", "sequential", "bandit", "personal")
CONFIG = """
[training]
auto = false
[experiments.test]
placement = "default"
variants = [{ name = "a", weight = 1 }, { name = "b", weight = 1, use = { cold = "popular" } }]
""" + "".join(
    f'[placements.{name}]\nroutes = [{{ name = "all", use = "{name}" }}]\n' for name in STRATEGIES
)


def main() -> None:
    small, large = (dict(_times(scale)) for scale in (1, 10))
    print("| Feature | Small, ms | 10×, ms | Growth |\n|---|---:|---:|---:|")
    for name, first in small.items():
        print(f"| {name} | {first:,.1f} | {large[name]:,.1f} | {large[name] / first:.1f}× |")


def _times(scale: int) -> Iterator[tuple[str, float]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        generated.write(folder, 4_000 * scale, 2_000 * scale, 40_000 * scale)
        (folder / "thawline.toml").write_text(CONFIG)
        yield from _commands(
            folder,
            "--help",
            "import items items.csv",
            "import events interactions.csv",
            "train --budget 20",
        )
        started = time.perf_counter()
        with ChildServer(folder) as server, Client(server.address) as client:
            yield "`thawline serve`, until ready", 1000 * (time.perf_counter() - started)
            for label, call in _calls(client).items():
                yield label, _median(call, 100)
            for page in ("/", "/playground?user=u1", "/experiments", "/models", "/metrics"):
                yield f"Page `{page}`", _median(partial(_read, server.console + page), 5)
        yield from _commands(
            folder,
            "recommend u1",
            "experiments report test",
            "doctor",
            "export exported",
            "evaluate --strategy item_cf --sample 2000 --budget 10",
        )


def _calls(client: Client) -> dict[str, Callable[[int], object]]:
    serial, hundred = itertools.count(), range(100)
    token = client.recommend("u0", count=500).next_page_token
    candidates = [f"i{number}" for number in range(500)]

    def recommend(**fields: object) -> Callable[[int], object]:
        return lambda n: client.recommend(f"u{n}", **fields)

    return {
        **{f"Recommend, `{name}`": recommend(placement=name) for name in STRATEGIES},
        "Recommend, default": recommend(),
        "Recommend, after 500 items of a feed": recommend(page_token=token),
        "Recommend, 500 candidates": recommend(candidate_ids=candidates),
        "Recommend, a new filter": lambda n: client.recommend(f"u{n}", filter=f"price < {n + 5}"),
        "Recommend, explained": recommend(explain=True),
        "Recommend, a session": lambda n: client.recommend(recent_item_ids=candidates[n : n + 5]),
        "Recommend, stated interests": lambda n: client.recommend(interests=[f"w{n}"]),
        "SimilarItems": lambda n: client.similar_items(f"i{n}"),
        "GetUser": lambda n: client.get_user(f"u{n}"),
        "RecordEvents of 1": lambda n: client.record_events([Event(user_id=f"u{n}", item_id="i1")]),
        "UpsertItems of 100": lambda _: client.upsert_items(
            Item(item_id=f"i{k}", title=f"w{next(serial)} w{k}") for k in hundred
        ),
        "UpsertUsers of 100": lambda n: client.upsert_users(
            User(user_id=f"u{k}", profile={"age": n}) for k in hundred
        ),
        "DeleteItems of 1": lambda n: client.delete_items([f"i{n + 1_000}"]),
        "MergeUsers": lambda n: client.merge_users(f"u{n + 200}", f"u{n + 300}"),
        "DeleteUser": lambda n: client.delete_user(f"u{n + 400}"),
    }


def _commands(folder: Path, *commands: str) -> Iterator[tuple[str, float]]:
    for command in commands:
        started = time.perf_counter()
        words = [*THAWLINE, *command.split()]
        subprocess.run(words, cwd=folder, env=environment(), stdout=subprocess.DEVNULL, check=True)
        yield f"`thawline {command}`", 1000 * (time.perf_counter() - started)


def _read(url: str, _: int) -> None:
    with urlopen(url) as page:
        page.read()


def _median(call: Callable[[int], object], times: int) -> float:
    seconds = []
    for number in range(times):
        started = time.perf_counter()
        call(number)
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds)


if __name__ == "__main__":
    main()
