"""Sudden shifts on spliced histories: how many are found, and what responding to them gains.

    python benchmarks/drift.py detection DATA_FOLDER
    python benchmarks/drift.py response DATA_FOLDER

Half of the users with 30 events or more are cut at a random event, at least 20 in, and nothing
after a cut is trained on. Such a user then goes on with their own next 10 events, or with those
of another, from the more different half of pairs. The times stay their own in both cases.
"""

import asyncio
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cyclopts import App
from scipy.spatial.distance import jensenshannon

from thawline import config as configs
from thawline import files
from thawline.domain.model import Part
from thawline.evaluation import metrics, splits
from thawline.evaluation.lists import collect
from thawline.evaluation.log import Log
from thawline.evaluation.splits import Protocol
from thawline.pipeline import Engine, Request, RequestContext, recommend
from thawline.plugin import Floats, History, Ints
from thawline.state import Catalogue, User
from thawline.state.content import ContentIndex
from thawline.state.interests import Interests
from thawline.state.interests.detector import LOOKBACK
from thawline.store import Store
from thawline.training import trial
from thawline.training.reading import read_log

DATA_SETS = {
    "amazon-beauty": ("interactions.csv", "items.csv", "attributes"),
    "ml-latest-small": ("ratings.csv", "movies.csv", None),
}
REPLAYED_ONLY = {"caixin-news": ("clicks.csv", "articles.csv", None)}
CALIBRATED = """
[rerankers]
calibration = { plugin = "calibration" }
[placements.default]
routes = [{ name = "all", use = "personal" }]
rerank = ["calibration"]
fatigue = 0
"""
RESPONSES = {"`follow_shifts`": (True, ()), "And `calibration`": (True, ("calibration",))}
BEFORE, AFTER = 20, 10
FALSE_ALARMS = 0.05

app = App()


class Case(NamedTuple):
    user: int
    items: Ints
    times: Ints

    def history(self, after: int = AFTER) -> History:
        end = len(self.items) - AFTER + after
        steps = zip(self.items[:end].tolist(), self.times[:end].tolist(), strict=True)
        return History.of((item, time, 1.0, np.nan, True) for item, time in steps)


class Cases(NamedTuple):
    past: Log
    own: list[Case]
    spliced: list[Case]


@app.command
def detection(folder: Path, seeds: int = 10, first_seed: int = 0) -> None:
    """Print the share of splices that are found, beside a plain Jensen-Shannon detector."""
    config = configs.parse("")
    for name in DATA_SETS:
        log = _imported(folder, name, config)
        catalogue = Catalogue(
            log.items, config.content, ContentIndex.fit(config.content, log.items)
        )
        untrained = Interests(config.interests, catalogue)
        own, spliced = [], []
        for seed in range(first_seed, first_seed + seeds):
            cases = _cases(log, untrained, seed)
            state = Interests.fit(cases.past.events, catalogue)
            trained = Interests(config.interests, catalogue, state)
            own += [_verdicts(case, trained, untrained) for case in cases.own]
            spliced += [_verdicts(case, trained, untrained) for case in cases.spliced]
        print(f"\n### {name}: {len(spliced):,} splices, {len(own):,} own continuations\n")
        print("| Detector | Found | False alarms |\n|---|---|---|")
        for label in own[0]:
            usual, turned = (np.array([row[label] for row in rows]) for rows in (own, spliced))
            bar = 0 if usual.dtype == bool else np.quantile(usual, 1 - FALSE_ALARMS)
            print(f"| {label} | {(turned > bar).mean():.1%} | {(usual > bar).mean():.1%} |")


@app.command
def response(folder: Path, budget: float = 40, seed: int = 0, sample: int = 10_000) -> None:
    """Print what each response adds to the NDCG@10 of `personal`, with 95% intervals over users.

    Args:
        folder: Holds the data sets.
        budget: Seconds for each training.
        seed: For the cuts and the pairs.
        sample: How many requests of the unspliced replay are scored.
    """
    config = configs.parse(CALIBRATED)
    protocol = Protocol("replay", same_time=True)
    placements = {"personal": config.placements["default"]}
    print(f"| Data | Events | Without | {' | '.join(RESPONSES)} |\n|---|---|---|---|---|")
    for name in (*DATA_SETS, *REPLAYED_ONLY):
        log = _imported(folder, name, config)
        split = protocol.test(log)
        if name in DATA_SETS:
            catalogue = Catalogue(log.items, config.content)
            cases = _cases(log, Interests(config.interests, catalogue), seed)
            cut = replace(split, past=cases.past.timeless())
            parts = trial.fit_past(config, cut, protocol, placements, budget).parts
            for label, chosen in ("after a splice", cases.spliced), ("own next 10", cases.own):
                runs = [asyncio.run(_follow(each, cut.past, parts, chosen)) for each in _configs()]
                _print_gains(name, label, runs)
        parts = trial.fit_past(config, split, protocol, placements, budget).parts
        rows = split.asked(False)
        rows = splits.sample(rows[split.lengths[rows] >= AFTER], sample)
        replays = [collect(each, split, parts, each.placements, rows) for each in _configs()]
        _print_gains(name, "replay", [(each.ndcg("default"), each.users) for each in replays])


def _configs() -> Iterator[configs.Config]:
    for follow, rerank in (False, ()), *RESPONSES.values():
        config = configs.parse(f"{CALIBRATED}[interests]\nfollow_shifts = {str(follow).lower()}")
        placement = config.placements["default"].model_copy(update={"rerank": rerank})
        yield config.model_copy(update={"placements": {"default": placement}})


async def _follow(
    config: configs.Config, past: Log, parts: Mapping[str, Part], cases: list[Case]
) -> tuple[Floats, Ints]:
    """The NDCG of each of the last ten events that is new to its user, and that user."""
    gains, users = [], []
    with closing(Engine(config, past.items, parts)) as engine:
        now = engine.state.clock = int(past.events.times[-1])
        for case, after in product(cases, range(AFTER)):
            history, chosen = case.history(after), case.items[after - AFTER]
            if chosen not in history.seen:
                user = User("", "", history=history)
                (answer,) = await recommend([RequestContext(engine, Request(), user, now)])
                gains.append((1 / np.log2(np.flatnonzero(answer.items == chosen) + 2)).sum())
                users.append(case.user)
    return np.array(gains), np.array(users)


def _print_gains(name: str, label: str, runs: list[tuple[Floats, Ints]]) -> None:
    (without, users), *others = runs
    gains = [metrics.mean(ndcg - without, users) for ndcg, _ in others]
    cells = [f"{gain['value']:+.4f} ± {gain['high'] - gain['value']:.4f}" for gain in gains]
    print(f"| {name} | {label} | {without.mean():.4f} | {' | '.join(cells)} |", flush=True)


def _verdicts(case: Case, trained: Interests, untrained: Interests) -> dict[str, float | bool]:
    histories = [case.history(after) for after in range(1, AFTER + 1)]
    evidence = [trained.detector.evidence(trained.views(h.items[-LOOKBACK:])) for h in histories]
    plain = [_plain(trained, history.items) for history in histories]

    def sudden(interests: Interests) -> bool:
        shift = interests.taste(histories[-1]).shift
        return shift is not None and shift.kind == "sudden"

    return {
        "As shipped, at the 10th event": sudden(trained),
        "Before any training, at the 10th event": sudden(untrained),
        "Threshold at 5%, at the 10th event": evidence[-1],
        "Plain, at the 10th event": plain[-1],
        "Threshold at 5%, at any of the 10": max(evidence),
        "Plain, at any of the 10": max(plain),
    }


def _plain(interests: Interests, items: Ints) -> float:
    shares = np.square(interests.topics.of(items)[0], dtype=np.float64)
    return float(jensenshannon(shares[:-AFTER].sum(axis=0), shares[-AFTER:].sum(axis=0)))


def _cases(log: Log, interests: Interests, seed: int) -> Cases:
    rng, events = np.random.default_rng(seed), log.events
    rows, starts = events.by_user
    users = rng.permutation(np.flatnonzero(np.diff(starts) >= BEFORE + AFTER))[::2]
    kept, own = np.ones(len(log), np.bool_), []
    wholes = [rows[starts[user] : starts[user + 1]] for user in users]
    for user, whole in zip(users.tolist(), wholes, strict=True):
        cut = rng.integers(BEFORE, len(whole) - AFTER + 1)
        kept[whole[cut:]] = False
        own.append(
            Case(user, events.items[whole[: cut + AFTER]], events.times[whole[: cut + AFTER]])
        )
    topics, _ = interests.topics.of(events.items[np.concatenate(wholes)])
    firsts = np.cumsum([0, *map(len, wholes[:-1])])
    profiles = np.add.reduceat(np.square(topics, dtype=np.float64), firsts)
    first = np.repeat(np.arange(len(own)), 4)
    second = (first + rng.integers(1, len(own), len(first))) % len(own)
    distances = jensenshannon(profiles[first], profiles[second], axis=1)
    spliced = [
        own[a]._replace(items=np.concatenate((own[a].items[:-AFTER], own[b].items[-AFTER:])))
        for a, b in np.stack((first, second), axis=1)[distances > np.median(distances)]
    ]
    return Cases(log.only(kept), own, spliced)


def _imported(folder: Path, name: str, config: configs.Config) -> Log:
    events, items, category_col = (DATA_SETS | REPLAYED_ONLY)[name]
    with (
        tempfile.TemporaryDirectory() as scratch,
        Store.open(config.storage.at(f"sqlite:///{scratch}/log.db")) as store,
    ):
        options = files.ItemOptions(category_col=category_col)
        files.import_items(store, [folder / name / items], options)
        files.import_events(store, [folder / name / events], files.EventOptions(no_values=True))
        return read_log(store, config.events)


if __name__ == "__main__":
    app()
