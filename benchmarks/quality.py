"""The quality table: NDCG@10 on public data sets, with implicit beside it.

    python benchmarks/quality.py DATA_FOLDER... [--rows caixin beauty-last] [--optional]

A folder is one data set or holds several; each is known by its file names. Every row is imported
as a plain click, and every strategy has the default config.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from cyclopts import Parameter, run
from quality_peers import peer_ndcg

from thawline import config as configs
from thawline import files
from thawline.domain.clock import DAY
from thawline.evaluation import metrics
from thawline.evaluation.log import Log
from thawline.evaluation.replay import alone
from thawline.evaluation.splits import Protocol
from thawline.store import Store
from thawline.training import trial
from thawline.training.reading import read_log


class DataSet(NamedTuple):
    folder: str
    events: str
    items: str | None = None
    category_col: str | None = None


class Row(NamedTuple):
    data: DataSet
    split: str
    budget: float
    refit: int = DAY
    """How often implicit is refitted in a replay."""


ML_1M = DataSet("ml-1m", "interactions.csv", "items.csv")
BEAUTY = DataSet("amazon-beauty", "interactions.csv", "items.csv", "attributes")
ROWS = {
    "ml-1m-last": Row(ML_1M, "last", 600),
    "beauty-last": Row(BEAUTY, "last", 180),
    "caixin": Row(DataSet("caixin-news", "clicks.csv", "articles.csv"), "replay", 600),
    "deskdrop": Row(DataSet("deskdrop", "users_interactions.csv.gz"), "replay", 600),
    "ml-small": Row(
        DataSet("ml-latest-small", "ratings.csv", "movies.csv"), "replay", 600, 30 * DAY
    ),
    "ml-1m-users": Row(ML_1M, "users", 600),
    "beauty-users": Row(BEAUTY, "users", 180),
}
COLUMNS = {
    "last": {"all": (0, np.inf)},
    "replay": {"cold": (0, 9), "mature": (10, np.inf)},
    "users": {f"k = {k}": (k, k) for k in (1, 3, 5, 9)},
}
LEAVES = "popular", "content", "item_cf"
STRATEGIES = {
    "last": (*LEAVES, "sequential", "personal"),
    "replay": (*LEAVES, "sequential", "first_clicks", "bandit", "personal"),
    "users": (*LEAVES, "first_clicks"),
}
OPTIONAL = """
[strategies]
user_cf = { plugin = "user_cf" }
matrix_factorization = { plugin = "matrix_factorization" }
maml = { plugin = "maml" }
maml_unadapted = { plugin = "maml", steps = 0 }
sequential_masked = { plugin = "sequential", objective = "masked" }
ftrl = { plugin = "ftrl", sources = ["popular", "item_cf", "content"] }
"""
Names = Annotated[tuple[str, ...], Parameter(consume_multiple=True, negative=())]


def main(
    *folders: Path,
    rows: Names = tuple(ROWS),
    strategies: Names = (),
    optional: bool = False,
    peers: bool = True,
    validation: bool = False,
    budget: float | None = None,
    config: Path | None = None,
    output: Path | None = None,
) -> None:
    """Print one Markdown table for each row.

    Args:
        folders: Where the data sets are. Rows without their data are skipped.
        rows: Any of ml-1m-last, beauty-last, caixin, deskdrop, ml-small, ml-1m-users, beauty-users.
        strategies: Score only these.
        optional: Add the strategies that the default config does not use, each trained on its own.
        peers: Score implicit too.
        validation: Score the events before the test events, as when choosing between designs.
        budget: Seconds for each training, in place of the row's own.
        config: Options to lay over the defaults.
        output: A JSON file for every metric of every row.
    """
    if unknown := set(rows) - set(ROWS):
        sys.exit(f"--rows: {', '.join(unknown)} is not one of {', '.join(ROWS)}")
    settings = configs.load(config) if config else configs.parse(OPTIONAL if optional else "")
    extras = sorted(configs.parse(OPTIONAL).strategies.keys() - configs.parse("").strategies.keys())
    reports: dict[str, Any] = {}
    for name in rows:
        row = ROWS[name]
        if not (folder := find(row.data, folders)):
            print(f"{name}: skipped, as there is no {row.data.folder} folder", file=sys.stderr)
            continue
        log = imported(row.data, folder, settings)
        protocol = Protocol(row.split, same_time=True, validation=validation)
        groups = [strategies or STRATEGIES[row.split], *([each] for each in extras if optional)]
        print(f"\n### {name}\n\n| | {' | '.join(COLUMNS[row.split])} |")
        print("|---" * (1 + len(COLUMNS[row.split])) + "|")
        results = []
        for names in groups:
            placements = dict(_placements(settings, names))
            results.append(trial.run(settings, log, protocol, placements, budget or row.budget))
            lists = results[-1].lists
            for label in placements:
                _print_line(label, lists.ndcg(label), lists, row)
        for label, ndcg in peer_ndcg(protocol.test(log), lists.rows, row.refit) if peers else ():
            _print_line(label, ndcg, lists, row)
        _print_notes(results[0], row)
        reports[name] = [result.report() for result in results]
        if output:
            output.write_text(json.dumps(reports, indent=1))


def find(data: DataSet, folders: tuple[Path, ...]) -> Path | None:
    places = [place for folder in folders for place in (folder, folder / data.folder)]
    return next((p for p in places if p.name == data.folder and (p / data.events).exists()), None)


def imported(data: DataSet, folder: Path, settings: configs.Config) -> Log:
    with (
        tempfile.TemporaryDirectory() as scratch,
        Store.open(settings.storage.at(f"sqlite:///{scratch}/log.db")) as store,
    ):
        if data.items:
            options = files.ItemOptions(category_col=data.category_col)
            files.import_items(store, [folder / data.items], options)
        files.import_events(store, [folder / data.events], files.EventOptions(no_values=True))
        return read_log(store, settings.events)


def _placements(settings: configs.Config, names: Any) -> Iterator[tuple[str, configs.Placement]]:
    default = settings.placements["default"]
    for name in names:
        yield name, alone(default, name)
        if name == "personal":
            yield "personal, diversified", alone(default, name, rerank=True)


def _print_line(label: str, ndcg: np.ndarray, lists: Any, row: Row) -> None:
    cells = []
    for least, most in COLUMNS[row.split].values():
        chosen = (least <= lists.lengths) & (lists.lengths <= most)
        mean = metrics.mean(ndcg[chosen], lists.users[chosen])
        known = mean and mean["high"] is not None
        cells.append(f"{mean['value']:.4f} ± {mean['high'] - mean['value']:.4f}" if known else "")
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def _print_notes(result: trial.Result, row: Row) -> None:
    lists = result.lists
    sizes = [
        ((a <= lists.lengths) & (lists.lengths <= b)).sum() for a, b in COLUMNS[row.split].values()
    ]
    print(f"| events scored | {' | '.join(f'{size:,}' for size in sizes)} |\n")
    print(
        f"Training took {result.training_seconds:.0f} s and scoring {result.replay_seconds:.0f} s."
    )
    if "personal" in lists.shown and not np.isnan(lists.diversity["personal"]).all():
        plain, varied = (
            np.nanmean(lists.diversity[n]) for n in ("personal", "personal, diversified")
        )
        print(f"The reranker takes intra-list diversity from {plain:.3f} to {varied:.3f}.")
    for name, failures in lists.failures.items():
        print(f"{name} raised or timed out {failures:,} times.")


if __name__ == "__main__":
    run(main)
