"""Catalogues with recorded notes, and a stand-in LLM server that answers from those notes."""

import csv
import gzip
import json
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

from thawline.domain.clock import DAY, SECOND
from thawline.domain.records import ItemPatch


class Click(NamedTuple):
    time: int
    user: str
    item: str


class Site(NamedTuple):
    about: str
    items: list[ItemPatch]
    clicks: list[Click]
    """In time order, and only a user's first on each item."""
    notes: dict[str, dict[str, Any]]
    """By title."""
    cuts: tuple[int, ...] = ()
    """Times at which lists are asked for. Without any, a third of the users is held out."""
    horizon: int = 0


def films(data: Path) -> Site:
    folder = data / "ml-latest-small"
    items = [
        ItemPatch(row["movieId"], row["title"], categories=row["genres"].split("|"))
        for row in _rows(folder / "movies.csv")
    ]
    clicks = [
        Click(int(row["timestamp"]) * SECOND, row["userId"], row["movieId"])
        for row in _rows(folder / "ratings.csv")
    ]
    return _noted(folder, "A film streaming service", items, clicks)


def shop(data: Path) -> Site:
    folder = data / "online-retail"
    rows = [
        r for r in _rows(folder / "invoices.csv.gz") if r["CustomerID"] and int(r["Quantity"]) > 0
    ]
    titles = {row["StockCode"]: row["Description"].strip() for row in rows}
    clicks = [Click(_time(row["InvoiceDate"]), row["CustomerID"], row["StockCode"]) for row in rows]
    site = _noted(folder, "A gift shop", [ItemPatch(*pair) for pair in titles.items()], clicks)
    cuts = tuple(_time(f"2011-11-{day:02}") for day in (9, 23))
    return site._replace(cuts=cuts, horizon=30 * DAY)


def news(data: Path) -> Site:
    """An article is taken to be published at its first click, since the file has only the day."""
    folder = data / "caixin-news"
    clicks = sorted(
        Click(int(row["timestamp"]) * SECOND, row["user_id"], row["news_id"])
        for row in _rows(folder / "clicks.csv")
    )
    firsts = {click.item: click.time for click in reversed(clicks)}
    items = [
        ItemPatch(row["news_id"], row["title"], publish_time=firsts[row["news_id"]])
        for row in _rows(folder / "articles.csv")
        if row["news_id"] in firsts
    ]
    cuts = tuple(_time(f"2014-03-{day} 04:00") for day in (18, 25))
    return _noted(folder, "A Chinese news site", items, clicks)._replace(cuts=cuts, horizon=DAY)


SITES: dict[str, Callable[[Path], Site]] = {"films": films, "shop": shop, "news": news}


@contextmanager
def stand_in(
    notes: Mapping[str, Mapping[str, Any]], interest_seconds: float = 0.0
) -> Iterator[tuple[str, list[str]]]:
    """Gives its URL and the prompts that it has had. It adds nothing to an interest."""
    prompts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            prompts.append(prompt := body["messages"][-1]["content"])
            lines = re.findall(r'^(\d+)\. ("(?:[^"\\]|\\.)*")', prompt, re.MULTILINE)
            if '"appeal"' in prompt:
                items = [{"number": int(n), **notes[json.loads(title)]} for n, title in lines]
                answer: dict[str, Any] = {"items": items}
            else:
                time.sleep(interest_seconds)
                answer = {"seek": [], "avoid": []}
            reply = json.dumps({"choices": [{"message": {"content": json.dumps(answer)}}]}).encode()
            with suppress(ConnectionError):  # the server under test has stopped
                self.send_response(200)
                self.send_header("Content-Length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", prompts
        finally:
            server.shutdown()


def _noted(folder: Path, about: str, items: list[ItemPatch], clicks: list[Click]) -> Site:
    """The part of a data set that has notes."""
    noted = {
        row["item_id"]: {"appeal": int(row["appeal"]), "keywords": row["keywords"].split("|")}
        for row in _rows(folder.parent / "llm-notes" / f"{folder.name}.csv")
    }
    items = [item for item in items if item.item_id in noted]
    firsts: dict[tuple[str, str], Click] = {}
    for click in sorted((c for c in clicks if c.item in noted), key=lambda click: click.time):
        firsts.setdefault(click[1:], click)
    notes = {" ".join((item.title or "").split()): noted[item.item_id] for item in items}
    return Site(about, items, list(firsts.values()), notes)


def _rows(path: Path) -> list[dict[str, str]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _time(text: str) -> int:
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()) * SECOND
