"""NDCG@10 on jobs other than the next click, where each list is judged by a set of items.

    python benchmarks/lasting.py DATA_FOLDER [--rows films shop] [--validation]

The folder holds `ml-latest-small` and `online-retail`. Every strategy has the default config.
"""

import csv
import gzip
import tempfile
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from cyclopts import run
from quality import Names

from thawline import config as configs
from thawline import files
from thawline.domain.clock import DAY, SECOND
from thawline.evaluation import metrics, splits
from thawline.evaluation.lists import collect
from thawline.evaluation.log import Log
from thawline.evaluation.splits import Protocol, Split
from thawline.store import Store
from thawline.training import trial
from thawline.training.reading import read_log

SETTINGS = configs.parse("")
SHOP_CUT = int(datetime(2011, 11, 9, tzinfo=UTC).timestamp()) * SECOND
DRAWS = 3
WHOLE = "placement:default"


def main(
    folder: Path, *, rows: Names = ("films", "shop"), validation: bool = False, budget: float = 120
) -> None:
    """Print one Markdown table for each job.

    Args:
        folder: Where the data sets are.
        rows: Any of films and shop.
        validation: Split the training log in the same way, as when choosing between designs.
        budget: Seconds for each training.
    """
    placements = trial.placements_to_score(SETTINGS, "default", (), rerank=False, slow=False)
    for row in rows:
        jobs = {"films": films, "shop": shop}[row](folder, validation)
        (first, *_), *_ = jobs.values()  # all of a row's splits have the same past
        parts = trial.fit_past(SETTINGS, first, Protocol(), placements, budget).parts
        for job, draws in jobs.items():
            lists = [collect(SETTINGS, s, parts, placements, s.asked(False)) for s in draws]
            users = np.concatenate([each.users for each in lists])
            ndcg = {n: np.concatenate([each.ndcg(n) for each in lists]) for n in placements}
            print(f"\n| {job}, {len(set(users)):,} users | NDCG@10 | The placement's lead |")
            print("|---|---|---|")
            for name, own in ndcg.items():
                print(f"| {name} | {_cell(own, users)} | {_cell(ndcg[WHOLE] - own, users)} |")


def films(folder: Path, validation: bool) -> dict[str, list[Split]]:
    """A fifth of the users are held out, by id. The others' first 80% of ratings are the past."""
    data = folder / "ml-latest-small"
    log = _imported(data / "movies.csv", data / "ratings.csv")
    for fold in range(1 + validation):
        events, (rows, starts) = log.events, log.events.by_user
        unseen = (np.array(events.user_ids, np.int64) % 5 == fold)[events.users]
        steps = rows.argsort() - starts[events.users]
        later = ~unseen & (steps >= (0.8 * np.diff(starts)).astype(np.int64)[events.users])
        jobs = {
            "Later likes": [splits.sets(log.only(~unseen), later[~unseen])],
            "Five picks": [splits.picks(log.only(~later), unseen[~later], n) for n in range(DRAWS)],
        }
        log = log.only(~unseen & ~later)
    return jobs


def shop(folder: Path, validation: bool) -> dict[str, list[Split]]:
    """Sales of products to known customers, whose last month is held out."""
    with gzip.open(folder / "online-retail" / "invoices.csv.gz", "rt") as file:
        lines = [
            line
            for line in csv.DictReader(file)
            if line["CustomerID"] and int(line["Quantity"]) > 0 and line["StockCode"][0].isdigit()
        ]
    products: dict[str, tuple[str, ...]] = {}
    for line in lines:
        products.setdefault(
            line["StockCode"], (line["StockCode"], line["Description"], line["UnitPrice"])
        )
    sales = ((e["CustomerID"][:-2], e["StockCode"], e["InvoiceDate"], "purchase") for e in lines)
    with tempfile.TemporaryDirectory() as scratch:
        log = _imported(
            _written(Path(scratch, "items.csv"), "item_id,title,price", products.values()),
            _written(Path(scratch, "events.csv"), "user_id,item_id,time,type", sales),
        )
    if validation:
        log = log.only(log.events.times < SHOP_CUT)
    held = log.events.times >= SHOP_CUT - validation * 30 * DAY
    return {"Next month's new products": [splits.sets(log, held)]}


def _written(file: Path, header: str, rows: Iterable[tuple[str, ...]]) -> Path:
    with file.open("w", newline="") as out:
        csv.writer(out).writerows([header.split(","), *rows])
    return file


def _imported(items: Path, events: Path) -> Log:
    with (
        tempfile.TemporaryDirectory() as scratch,
        Store.open(SETTINGS.storage.at(f"sqlite:///{scratch}/log.db")) as store,
    ):
        files.import_items(store, [items], files.ItemOptions())
        files.import_events(store, [events], files.EventOptions())
        return read_log(store, SETTINGS.events)


def _cell(values: np.ndarray, users: np.ndarray) -> str:
    mean = metrics.mean(values, users)
    return f"{mean['value']:.4f} ± {mean['high'] - mean['value']:.4f}"


if __name__ == "__main__":
    run(main)
