"""Latency, memory and start-up on a large generated shop, beside a small data set.

    python benchmarks/scale.py SMALL_DATA FOLDER [--items N --users N --events N]

FOLDER keeps the imported and trained state of both, so a second run only measures.
"""

import time
from dataclasses import replace
from pathlib import Path

import cyclopts
import generated
import psutil
from load import Workload, measure
from serving import CONFIG, column, prepare, serving

_RATE = 100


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
    _measure(folder / "large", [f"u{number}" for number in range(users)], filters)


def _measure(folder: Path, users: list[str], filters: dict[str, list[str]]) -> None:
    started = time.perf_counter()
    with serving(folder) as (address, pid):
        ready = time.perf_counter() - started
        for name, texts in filters.items():
            workload = replace(Workload(users, ()), filters=texts, rate=_RATE)
            result = measure(address, pid, workload, 9)
            times = f"{result.percentile_ms(50):.1f} | {result.percentile_ms(99):.1f}"
            print(f"| {folder.name} | {name} | {times} | {result.bad} |", flush=True)
        memory = psutil.Process(pid).memory_info()
        own, mapped = (memory.rss - memory.shared) / 2**20, memory.shared / 2**20
        size = f"{own:,.0f} MB own, {mapped:,.0f} MB mapped"
        print(f"| {folder.name} | ready in {ready:.1f} s; {size} |")


if __name__ == "__main__":
    cyclopts.run(main)
