"""What a language model's notes are worth to newcomers, from day zero on.

    python benchmarks/cold_start.py DATA_FOLDER [--parts day-zero curves genres]

The folder holds the data sets, and `llm-notes` with a CSV file of item_id, appeal and keywords for
each. A stand-in server answers the real prompts from those, unless --base-url names a model's.
Each user's first k items are `recent_item_ids`, and their next 20 are relevant. A figure is the
mean NDCG@10 over k = 0, 1, 3, 5 and 9, under the default config.
"""

import asyncio
import tempfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated

import numpy as np
from cold_start_data import SITES, Click, Site, stand_in
from cyclopts import Parameter, run
from scipy.stats import spearmanr

from thawline.config.llm import LlmSettings
from thawline.config.storage import StorageSettings
from thawline.domain.log import Item
from thawline.domain.writes import UpsertItems
from thawline.enrichment.enricher import Enricher
from thawline.pipeline import Request
from thawline.pipeline.host import LocalHost
from thawline.store import Store
from thawline.testing import Sandbox

KNOWN, RELEVANT, FEWEST_USERS = (0, 1, 3, 5, 9), 20, 30
USERS_A_SPLIT = 250
DISCOUNTS = 1 / np.log2(np.arange(2, 12))
# No request here has ten interactions, so the other route's slow models need not be trained.
CONFIG = """
[placements.default]
routes = [{ name = "cold", below = 10, use = "bandit" }, { name = "mature", use = "popular" }]
"""
Words = Annotated[tuple[str, ...], Parameter(consume_multiple=True, negative=())]
Counts = Annotated[tuple[int, ...], Parameter(consume_multiple=True, negative=())]


def main(
    data: Path,
    *,
    parts: Words = ("day-zero", "curves", "genres"),
    sites: Words = tuple(SITES),
    events: Counts = (0, 100, 1_000, 10_000),
    base_url: str = "",
    model: str = "stand-in",
    sample: int | None = None,
) -> None:
    """Print Markdown tables.

    Args:
        data: Where the data sets are.
        parts: What to measure. `day-zero` and `genres` are of the films.
        sites: Which curves to draw.
        events: The points of each curve.
        base_url: A real model's server, to ask in place of the stand-in.
        model: Its name there.
        sample: Keep only so many random items, for a slow model.
    """
    for name in sites:
        site = _sampled(SITES[name](data), sample)
        noted = enriched(site, base_url, model)
        variants = {"No LLM": with_notes(noted, [None] * len(noted)), "Notes": noted}
        order = np.random.default_rng(0).permutation(len(noted))
        if name == "films":
            variants["Shuffled notes"] = with_notes(noted, [noted[at].notes for at in order])
        users = Counter(click.item for click in site.clicks)
        pairs = [(i.notes.appeal, users[i.item_id]) for i in noted if i.notes.appeal is not None]
        print(f"\n### {name}: {len(noted):,} items\n")
        print(f"Appeal's rank correlation with popularity: {spearmanr(pairs).statistic:.2f}\n")
        if name == "films" and "day-zero" in parts:
            for label, items in variants.items():
                with serving(items, [], site.clicks[-1].time) as box:
                    print(f"Day zero, all users, {label}: {mean(gains(box, site.clicks)):.3f}")
        if name == "films" and "genres" in parts:
            for label in ("No LLM", "Notes"):
                print(f"Titles only, {label}: {genre_shares(variants[label])}")
        if "curves" in parts:
            print_curves(site, variants, events)


def enriched(site: Site, base_url: str = "", model: str = "stand-in") -> list[Item]:
    with (
        nullcontext((base_url, [])) if base_url else stand_in(site.notes) as (url, _),
        tempfile.TemporaryDirectory() as folder,
        Store.open(StorageSettings().at(f"sqlite:///{folder}/notes.db")) as store,
    ):
        # Without categories, so that keywords cannot merely repeat the genres.
        store.write([UpsertItems([item._replace(categories=None) for item in site.items])])
        limits = {"concurrency": 3, "call_timeout": 3_600}
        settings = LlmSettings(model=model, base_url=url, about=site.about, **limits)
        progress = asyncio.run(Enricher(store, settings, host := LocalHost()).run())
        print(f"\n{progress}, {dict(host.counts)}")
        pairs = zip(store.items(), site.items, strict=True)
        return [item._replace(categories=tuple(given.categories or ())) for item, given in pairs]


def with_notes(items: Sequence[Item], notes: Sequence[object]) -> list[Item]:
    return [item._replace(notes=each) for item, each in zip(items, notes, strict=True)]


@contextmanager
def serving(items: Sequence[Item], log: Sequence[Click], now: int) -> Iterator[Sandbox]:
    """A site that imported its catalogue just before its first event."""
    with Sandbox(CONFIG) as box:
        opened = log[0].time if log else now
        box.items = {item.item_id: item._replace(added_time=opened, position=0) for item in items}
        box.restart()
        for click in log:
            box.event(click.user, click.item, time=click.time)
        box.now = now
        yield box


def gains(box: Sandbox, clicks: Sequence[Click]) -> np.ndarray:
    """Users × k: NDCG@10, or NaN where the user has no further item."""
    chosen = defaultdict(list)
    for click in clicks:
        chosen[click.user].append(click.item)
    table = np.full((len(chosen), len(KNOWN)), np.nan)
    for row, items in enumerate(chosen.values()):
        requests = [Request(recent_item_ids=items[:k]) for k in KNOWN if k < len(items)]
        for column, answer in enumerate(box.recommend_many(requests)):
            relevant = items[KNOWN[column] :][:RELEVANT]
            hits = [item in relevant for item in answer.item_ids]
            table[row, column] = DISCOUNTS[: len(hits)] @ hits / DISCOUNTS[: len(relevant)].sum()
    return table


def mean(table: np.ndarray) -> float:
    counts = np.isfinite(table).sum(axis=0)
    return float(np.nanmean(table[:, counts >= FEWEST_USERS], axis=0).mean())


def splits(site: Site) -> Iterator[tuple[list[Click], list[Click], int]]:
    """The events that a site may have logged, the clicks to predict, and the time of asking."""
    if not site.cuts:
        parts: tuple[list[Click], list[Click]] = [], []
        for click in site.clicks:
            parts[zlib.crc32(click.user.encode()) % 3 == 0].append(click)
        yield *parts, site.clicks[-1].time
    published = {item.item_id: item.publish_time or 0 for item in site.items}
    for cut in site.cuts:
        later = [c for c in site.clicks if published[c.item] < cut <= c.time < cut + site.horizon]
        yield [click for click in site.clicks if click.time < cut], later, cut


def point(site: Site, items: Sequence[Item], events: int) -> tuple[np.ndarray, np.ndarray]:
    """The gains with the latest `events` logged: before a training, and after it."""
    untrained, trained = [], []
    for logged, later, now in splits(site):
        users = sorted({click.user for click in later})
        asked = set(users[:: len(users) // USERS_A_SPLIT + 1])
        later = [click for click in later if click.user in asked]
        with serving(items, logged[-events:] if events else [], now) as box:
            untrained.append(gains(box, later))
            if events:
                box.fit()
                box.now = now
            trained.append(gains(box, later) if events else untrained[-1])
    return np.concatenate(untrained), np.concatenate(trained)


def print_curves(site: Site, variants: dict[str, list[Item]], events: Sequence[int]) -> None:
    print(f"\n| Events | {' | '.join(f'{count:,}' for count in events)} |")
    print("|---" * (1 + len(events)) + "|")
    for label, items in variants.items():
        counts = [n for n in events if n <= 1_000 or label != "Shuffled notes"]
        points = [point(site, items, count) for count in counts]
        for stage, tables in zip(("untrained", "trained"), zip(*points, strict=True), strict=True):
            print(
                f"| {label}, {stage} | {' | '.join(f'{mean(t):.3f}' for t in tables)} |", flush=True
            )


def genre_shares(items: Sequence[Item]) -> str:
    """Of each genre in the top 10 for that genre as the interest, where titles are all there is."""
    genres = {item.item_id: item.categories for item in items}
    sizes = Counter(genre for each in genres.values() for genre in each)
    shares = {}
    with serving([item._replace(categories=()) for item in items], [], 0) as box:
        for genre in sorted(
            g for g in sizes if sizes[g] >= 10 and g not in ("IMAX", "(no genres listed)")
        ):
            answers = box.recommend_many([Request(interests=[genre.lower()])] * 20)
            shares[genre] = np.mean([genre in genres[i] for a in answers for i in a.item_ids])
    each = ", ".join(f"{genre} {share:.0%}" for genre, share in shares.items())
    return f"{np.mean(list(shares.values())):.0%} ({each})"


def _sampled(site: Site, count: int | None) -> Site:
    if not count:
        return site
    rows = np.sort(np.random.default_rng(0).permutation(len(site.items))[:count])
    items = [site.items[row] for row in rows]
    kept = {item.item_id for item in items}
    return site._replace(items=items, clicks=[click for click in site.clicks if click.item in kept])


if __name__ == "__main__":
    run(main)
