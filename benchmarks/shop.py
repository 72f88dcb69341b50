"""The shop's placements on Online Retail: NDCG@10 against what was bought in the next month.

    python benchmarks/shop.py ONLINE_RETAIL_FOLDER [--validation] [--no-order-ids]

It uses the rows with a customer, a positive quantity and a stock code that starts with a digit.
Those before 9 November 2011 are imported, and each list is a request to the recipe's placement.
"""

import random
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
from cyclopts import run

from thawline.config import recipe_text
from thawline.notebook import Workspace
from thawline.pipeline import Request
from thawline.service.embedded import EmbeddedService

CUT, MONTH = date(2011, 11, 9), timedelta(31)
SALES = """SELECT * FROM file
WHERE CustomerID IS NOT NULL AND Quantity::INTEGER > 0 AND regexp_matches(StockCode, '^[0-9]')"""
DISCOUNTS = 1 / np.log2(np.arange(10) + 2)

Task = list[tuple[Request, set[str]]]


class Order(NamedTuple):
    customer: str
    day: date
    products: list[str]


def main(folder: Path, *, validation: bool = False, order_ids: bool = True) -> None:
    """Print a Markdown table.

    Args:
        folder: Where invoices.csv.gz is.
        validation: Cut a month earlier, as when choosing between designs.
        order_ids: Import the invoice numbers. Without them, a time and a customer make an order.
    """
    path, cut = folder / "invoices.csv.gz", CUT - MONTH * validation
    tasks = shop_tasks(path, cut)
    with Workspace(config=recipe_text("shop")) as site:
        used = {name: site.config.placements[name] for name in ("basket", "again", "email")}
        site.config = site.config.model_copy(update={"placements": used})
        import_sales(site, path, cut, order_ids)
        untrained = scores(site, tasks)
        site.train()
        trained = scores(site, tasks)
    print("| | Lists | Untrained | Trained | CPU a list |\n|---|---|---|---|---|")
    for name, (ndcg, seconds) in trained.items():
        cells = f"{len(tasks[name]):,}", f"{untrained[name][0]:.3f}", f"{ndcg:.3f}"
        print(f"| {name} | {' | '.join(cells)} | {seconds * 1e3:.1f} ms |")


def import_sales(site: Workspace, path: Path, cut: date, order_ids: bool = True) -> None:
    past = f"{SALES} AND InvoiceDate < '{cut}'"
    site.import_items(path, sql=past, attribute_col=("UnitPrice",))
    site.import_events(path, sql=past, float_ids="integer", order_col=None if order_ids else "")


def shop_tasks(path: Path, cut: date) -> dict[str, Task]:
    bought, later, baskets = defaultdict(set), defaultdict(list), []
    for order in _orders(path):
        if order.day < cut:
            bought[order.customer].update(order.products)
        elif order.day < cut + MONTH:
            later[order.customer].append(set(order.products))
    known, chance = set().union(*bought.values()), random.Random(0)
    for customer, orders in later.items():
        for products in (sorted(each & known) for each in orders):
            if len(products) >= 5:
                given = chance.sample(products, 3)
                baskets.append((customer, given, set(products) - set(given)))
    returning = {customer: orders for customer, orders in later.items() if customer in bought}
    tasks = {
        "Rest of the basket, not signed in": [
            (Request(placement="basket", recent_item_ids=given), rest) for _, given, rest in baskets
        ],
        "Rest of the basket, signed in": [
            (Request(customer, placement="basket", recent_item_ids=given), rest)
            for customer, given, rest in baskets
        ],
        "Buy again": [
            (Request(customer, placement="again"), bought[customer] & set().union(*orders))
            for customer, orders in returning.items()
        ],
        "Next order": [
            (Request(customer, placement="email"), orders[0] & known)
            for customer, orders in returning.items()
        ],
    }
    return {name: [case for case in task if case[1]] for name, task in tasks.items()}


def scores(site: Workspace, tasks: dict[str, Task]) -> dict[str, tuple[float, float]]:
    """Each task's NDCG, and the CPU seconds of a list, with the loading of its user."""
    with EmbeddedService(site.config) as service:
        return {name: score(service, task) for name, task in tasks.items()}


def score(service: EmbeddedService, task: Task) -> tuple[float, float]:
    started = time.process_time()
    answers = list(service.answers(request for request, _ in task))
    seconds = (time.process_time() - started) / len(task)
    gains = [
        sum(DISCOUNTS[slot] for slot, item in enumerate(answer.item_ids) if item in relevant)
        / DISCOUNTS[: len(relevant)].sum()
        for (_, answer), (_, relevant) in zip(answers, task, strict=True)
    ]
    return float(np.mean(gains)), seconds


def _orders(path: Path) -> Iterator[Order]:
    file = duckdb.read_csv(str(path), all_varchar=True)
    query = f"""SELECT CustomerID::INTEGER::VARCHAR, min(InvoiceDate)::DATE, list(StockCode)
        FROM ({SALES}) GROUP BY InvoiceNo, CustomerID ORDER BY min(InvoiceDate), InvoiceNo"""
    return map(Order._make, file.query("file", query).fetchall())


if __name__ == "__main__":
    run(main)
