"""Every call, command and console page, on a generated shop and on one ten times as large.

python benchmarks/features.py
"""

import itertools
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import duckdb
import generated
import jwt
from google.protobuf import json_format

from thawline.client import Client, Event, Item, RecommendRequest, Rule, User
from thawline.notebook import Workspace
from thawline.runtime.child import THAWLINE, ChildServer, environment

KEY, SECRET = "k" * 32, "s" * 32
STRATEGIES = ("popular", "newest", "content", "item_cf", "ease", "sequential", "bandit", "personal")
CONFIG = """
[training]
auto = false
[experiments.test]
placement = "default"
variants = [{ name = "a", weight = 1 }, { name = "b", weight = 1, use = { cold = "popular" } }]
[placements.interleaved]
routes = [{ name = "all", use = "personal" }]
[experiments.interleaved]
kind = "interleaving"
placement = "interleaved"
variants = [{ name = "a" }, { name = "b", use = { all = "item_cf" } }]
""" + "".join(
    f'[placements.{name}]\nroutes = [{{ name = "all", use = "{name}" }}]\n' for name in STRATEGIES
)
PAGES = ("/", "/playground?user=u1", "/items?q=n1", "/item?id=i1", "/experiments", "/models")
REPEATS = 100

Call = Callable[[int], object]
Timings = Iterator[tuple[tuple[str, str], float]]
"""((a feature, its interface), milliseconds)"""


def main() -> None:
    small, large = (dict(_times(scale)) for scale in (1, 10))

    def cell(key: tuple[str, str]) -> str:
        digits = int(small.get(key, 0) < 100)
        return f"{small[key]:,.{digits}f} → {large[key]:,.{digits}f}" if key in small else ""

    print("| Call | gRPC, ms | HTTP, ms |\n|---|---:|---:|")
    for name in (name for name, interface in small if interface == "HTTP"):
        print(f"| {name} | {cell((name, 'gRPC'))} | {cell((name, 'HTTP'))} |")
    print("\n| Command | ms |\n|---|---:|")
    for key in (key for key in small if not key[1]):
        print(f"| {key[0]} | {cell(key)} |")


class _HttpClient(Client):
    """The client's calls as JSON, on one connection."""

    def __init__(self, url: str, key: str) -> None:
        self._connection, self._key = HTTPConnection(url.removeprefix("http://")), key

    def fetch(self, path: str, body: str | None = None) -> bytes:
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self._key}"}
        self._connection.request("POST" if body else "GET", path, body and body.encode(), headers)
        response = self._connection.getresponse()
        answer = response.read()
        assert response.status == 200, answer
        return answer

    def _send(self, call: Any) -> Any:
        body = json_format.MessageToJson(call.request, indent=None)
        return json.loads(self.fetch(f"/thawline.v1.{call.method}", body))


def _times(scale: int) -> Timings:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _write_shop(folder, scale)
        yield from _commands(
            folder,
            "--help",
            "import items items.csv",
            "import events interactions.csv",
            "import events orders.csv",
            "train --budget 20",
        )
        started = time.perf_counter()
        secrets = {"THAWLINE_ADMIN_KEYS": KEY, "THAWLINE_TOKEN_SECRETS": SECRET}
        with ChildServer(folder, env=secrets) as server:
            yield ("`thawline serve`, until ready", ""), 1000 * (time.perf_counter() - started)
            yield from _served(server)
        with (folder / "thawline.toml").open("a") as config:
            config.write('[llm]\nmodel = "unused"\nbase_url = "http://127.0.0.1:9/v1"\n')
        yield from _commands(
            folder,
            "recommend u1",
            "lists lists.csv",
            "audience i1 audience.csv",
            "enrich --dry-run",
            "experiments report test",
            "experiments export",
            "doctor",
            "export exported",
            "evaluate --strategy item_cf --sample 2000 --budget 10",
        )
        site = Workspace(folder)
        yield ("A notebook's `recommend`", ""), _median(lambda n: site.recommend(f"u{n}"))
        site.close()


def _write_shop(folder: Path, scale: int) -> None:
    """A quarter of the events are also order lines, with an order for each user and week."""
    _, events = generated.write(folder, 4_000 * scale, 2_000 * scale, 40_000 * scale)
    duckdb.read_csv(events).filter("hash(timestamp, item_id) % 4 = 0").project(
        "*, user_id || '-' || timestamp // 604800 AS order_id"
    ).write_csv(str(folder / "orders.csv"))
    list(_commands(folder, "init --for shop"))
    with (folder / "thawline.toml").open("a") as config:
        config.write(CONFIG)


def _served(server: ChildServer) -> Timings:
    web = _HttpClient(server.console, KEY)
    with Client(server.address, api_key=KEY) as client:
        for first, (interface, each) in enumerate({"gRPC": client, "HTTP": web}.items()):
            for label, call in _calls(each, client).items():
                yield (label, interface), _median(call, range(first, 2 * REPEATS, 2))
    claims = {"sub": "u1", "exp": int(time.time()) + 900}
    token = jwt.encode(claims, jwt.Key.from_secret(SECRET, "HS256"))
    with Client(server.address, api_key=token) as client:
        for interface, each in {"gRPC": client, "HTTP": _HttpClient(server.console, token)}.items():
            yield ("Recommend, a token", interface), _median(lambda _, c=each: c.recommend())
    yield ("Segment, a batch of 100", "HTTP"), _median(partial(_track, web))
    for page in PAGES:
        yield (f"Page `{page}`", "HTTP"), _median(lambda _, at=page: web.fetch(at), range(5))


def _calls(client: Client, helper: Client) -> dict[str, Call]:
    """`helper` prepares what the calls need."""
    serial, hundred = itertools.count(), range(100)
    token = helper.recommend("u0", count=500).next_page_token
    candidates = [f"i{number}" for number in range(500)]
    latest = [helper.list_events(f"u{n}", count=1).events[0].event_id for n in range(2 * REPEATS)]
    rules = [Rule(filter="price < 10", boost=10), Rule(filter='category = "c3"', pin=[2])]
    rows = [{}, {"recent_item": 1}, {"top_category": 1}]

    def recommend(**fields: Any) -> Call:
        return lambda n: client.recommend(f"u{n}", **fields)

    return {
        **{f"Recommend, `{name}`": recommend(placement=name) for name in STRATEGIES},
        "Recommend, the shop's feed": recommend(),
        "Recommend, interleaved": recommend(placement="interleaved"),
        "Recommend, `basket`": recommend(placement="basket", recent_item_ids=candidates[:3]),
        "Recommend, `again`": recommend(placement="again"),
        "Recommend, `email`": recommend(placement="email"),
        "Recommend, `search` of 500": recommend(placement="search", candidate_ids=candidates),
        "Recommend, after 500 items of a feed": recommend(page_token=token),
        "Recommend, a new filter": lambda n: client.recommend(f"u{n}", filter=f"price < {n + 5}"),
        "Recommend, a filter on the user's events": recommend(filter="category IN $events.click"),
        "Recommend, a boost and a pin": recommend(rules=rules),
        "Recommend, with fields": recommend(fields=["title", "price"]),
        "Recommend, explained": recommend(explain=True),
        "Recommend, a session": lambda n: client.recommend(recent_item_ids=candidates[n : n + 5]),
        "Recommend, stated interests": lambda n: client.recommend(interests=[f"w{n}"]),
        "BatchRecommend, 3 distinct rows": lambda n: client.batch_recommend(
            [RecommendRequest(user_id=f"u{n}", **row) for row in rows], distinct=True
        ),
        "SimilarItems": lambda n: client.similar_items(f"i{n}"),
        "GetUser": lambda n: client.get_user(f"u{n}"),
        "ListEvents": lambda n: client.list_events(f"u{n}", fields=["title"]),
        "DeleteEvent": lambda n: client.delete_event(f"u{n}", latest[n]),
        "RecordEvents of 1": lambda n: client.record_events([Event(user_id=f"u{n}", item_id="i1")]),
        "RecordEvents of 100": lambda n: client.record_events(
            Event(user_id=f"u{1_000 + k}", item_id=f"i{n + k}") for k in hundred
        ),
        "UpsertItems of 100": lambda _: client.upsert_items(
            Item(item_id=f"i{k}", title=f"w{next(serial)} w{k}") for k in hundred
        ),
        "UpsertUsers of 100": lambda n: client.upsert_users(
            User(user_id=f"u{k}", profile={"age": n}) for k in hundred
        ),
        "DeleteItems of 1": lambda n: client.delete_items([f"i{n + 1_000}"]),
        "MergeUsers": lambda n: client.merge_users(f"u{n + 200}", f"u{n + 400}"),
        "DeleteUser": lambda n: client.delete_user(f"u{n + 600}"),
    }


def _track(web: _HttpClient, number: int) -> None:
    viewed = {"type": "track", "event": "Product Viewed"}
    batch = [
        viewed | {"userId": f"u{1_000 + k}", "properties": {"product_id": f"i{number + k}"}}
        for k in range(100)
    ]
    web.fetch("/v1/batch", json.dumps({"batch": batch}))


def _commands(folder: Path, *commands: str) -> Timings:
    for command in commands:
        started = time.perf_counter()
        words = [*THAWLINE, *command.split()]
        subprocess.run(words, cwd=folder, env=environment(), stdout=subprocess.DEVNULL, check=True)
        yield (f"`thawline {command}`", ""), 1000 * (time.perf_counter() - started)


def _median(call: Call, numbers: range = range(REPEATS)) -> float:
    seconds = []
    for number in numbers:
        started = time.perf_counter()
        call(number)
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds)


if __name__ == "__main__":
    main()
