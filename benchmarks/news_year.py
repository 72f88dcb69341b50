"""A worker's memory and the database's size over a year of news, with no restart.

    python benchmarks/news_year.py [--ending delete|expire] [--train-every DAYS]

Each day brings 150 articles of 5 KB, which end after a week, and readers who ask for lists and
click. A day lasts `pace` seconds, or as long as its calls take.
"""

import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import cyclopts
import numpy as np
import psutil

from thawline.client import Client, Event, Item
from thawline.runtime.child import THAWLINE, ChildServer, environment

_ARTICLES, _WORDS, _LIFE = 150, 700, 7
_VISITS, _READERS = 40, 2_000
_REPORTED = 30, 90, 180, 365
_SWAP_SECONDS = 8  # after which the old engine has been freed


def main(
    ending: Literal["delete", "expire"] = "delete",
    train_every: int = 0,
    days: int = 365,
    pace: float = 0.5,
) -> None:
    rng = np.random.default_rng(0)
    print("| Day | Own, MB | With mapped files, MB | Database, MB |\n|---:|---:|---:|---:|")
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "thawline.toml").write_text("[training]\nauto = false\n")
        with ChildServer(folder) as server, Client(server.address, timeout=60) as client:
            worker = psutil.Process(client.status().process_id)
            for day in range(1, days + 1):
                started = time.monotonic()
                if train_every and day % train_every == 0:
                    _train(folder, client)
                life = _LIFE * pace if ending == "expire" else None
                client.upsert_items(_article(rng, item_id, life) for item_id in _ids(day))
                if ending == "delete" and day > _LIFE:
                    client.delete_items(_ids(day - _LIFE))
                for reader in rng.integers(_READERS, size=_VISITS):
                    _visit(rng, client, f"reader-{reader}")
                time.sleep(max(started + pace - time.monotonic(), 0))
                if day in (*_REPORTED, days):
                    _report(day, worker, folder)


def _ids(day: int) -> list[str]:
    return [f"article-{day}-{number}" for number in range(_ARTICLES)]


def _article(rng: np.random.Generator, item_id: str, life: float | None) -> Item:
    """Words follow Zipf's law, so the vocabulary never stops growing."""
    words = [f"word{rank:x}" for rank in rng.zipf(1.3, _WORDS).tolist()]
    article = Item(
        item_id=item_id,
        title=" ".join(words[:8]),
        text=" ".join(words),
        categories=[f"section-{rng.integers(12)}"],
        attributes={"author": f"author-{rng.integers(200)}"},
    )
    article.publish_time.GetCurrentTime()
    if life:
        article.expire_time.FromNanoseconds(time.time_ns() + int(life * 1e9))
    return article


def _visit(rng: np.random.Generator, client: Client, reader: str) -> None:
    shown = [each.item_id for each in client.recommend(reader).items]
    clicked = [item_id for item_id in shown if rng.random() < 0.3]
    if clicked:
        client.record_events(Event(user_id=reader, item_id=each, type="click") for each in clicked)


def _train(folder: Path, client: Client) -> None:
    before = client.status().model_version
    command = *THAWLINE, "train", "--budget", "20"
    done = subprocess.run(command, cwd=folder, env=environment(), capture_output=True)
    while not done.returncode and client.status().model_version == before:
        time.sleep(0.5)
    time.sleep(_SWAP_SECONDS)


def _report(day: int, worker: psutil.Process, folder: Path) -> None:
    memory, database = worker.memory_info(), folder / ".thawline/thawline.db"
    sizes = (
        memory.rss - memory.shared,
        memory.rss,
        database.stat().st_size,
    )
    print(f"| {day} |", *(f"{size / 2**20:,.0f} |" for size in sizes), flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
