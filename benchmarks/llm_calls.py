"""What `[llm]` costs a real server: calls for a catalogue and for newcomers, and latency.

    python benchmarks/llm_calls.py

The model is a stand-in on loopback, which takes 1.5 s to read an interest. The ranker is off.
"""

import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import psutil
from cold_start_data import stand_in
from cyclopts import run

from thawline.client import Client, Item
from thawline.runtime.child import ChildServer

TOPICS = ["comedy", "horror", "romance", "war", "travel", "food", "sport", "art", "jazz", "cars"]


def main(items: int = 10_000, newcomers: int = 500) -> None:
    rng = np.random.default_rng(0)
    notes = {
        f"Story {n}": {"appeal": int(rng.integers(10)), "keywords": [TOPICS[n % len(TOPICS)]]}
        for n in range(items)
    }
    catalogue = [
        Item(item_id=str(n), title=title, categories=[TOPICS[n // 10 % len(TOPICS)]])
        for n, title in enumerate(notes)
    ]
    with (
        stand_in(notes, interest_seconds=1.5) as (url, prompts),
        tempfile.TemporaryDirectory() as folder,
    ):
        config = Path(folder, "thawline.toml")
        for label, table in ("No LLM", ""), ("[llm]", f'[llm]\nmodel = "m"\nbase_url = "{url}"'):
            config.write_text(table)
            with (
                ChildServer(Path(folder), "--workers", "1") as server,
                Client(server.address, timeout=600) as client,
            ):
                client.upsert_items(catalogue)
                if table:
                    _wait(lambda: "wrote notes" in server.log.read_text())
                    print(f"Calls for {items:,} items: {len(prompts)}")
                before = len(prompts)
                print(f"{label}, common interests: {_first_lists(client, TOPICS * 5)}")
                time.sleep(5)  # for the readings to arrive
                first = len(prompts)
                common = TOPICS * (newcomers // len(TOPICS))
                print(f"{label}, the same again: {_first_lists(client, common)}")
                print(f"Calls: {first - before} for the first 50, {len(prompts) - first} after")
                unheard = [f"{topic} {n}" for n, topic in enumerate(TOPICS * 10)]
                print(f"{label}, interests never heard before: {_first_lists(client, unheard)}")


def _first_lists(client: Client, interests: Sequence[str]) -> str:
    worker, seconds = psutil.Process(client.status().process_id), []
    cpu = sum(worker.cpu_times()[:2])
    for interest in interests:
        started = time.perf_counter()
        client.recommend(f"newcomer-{time.time_ns()}", interests=[interest])
        seconds.append(time.perf_counter() - started)
    cpu = (sum(worker.cpu_times()[:2]) - cpu) / len(interests)
    median, worst = 1_000 * np.quantile(seconds, [0.5, 0.99])
    return f"median {median:.1f} ms, p99 {worst:.1f} ms, {1_000 * cpu:.1f} ms of CPU a list"


def _wait(condition: Callable[[], bool]) -> None:
    while not condition():
        time.sleep(0.2)


if __name__ == "__main__":
    run(main)
