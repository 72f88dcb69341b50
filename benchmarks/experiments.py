"""Checks the experiment reports: their error rates by simulation, their figures against
tea-tasting, and their speed.

    python benchmarks/experiments.py simulate
    python benchmarks/experiments.py agree
    python benchmarks/experiments.py speed [--url postgresql://...]
"""

import tempfile
import time
from collections import Counter
from typing import NamedTuple

import numpy as np
from cyclopts import App

from thawline import config, experiments
from thawline.config.experiments import Experiment
from thawline.domain import clock
from thawline.domain.log import Exposure
from thawline.domain.records import Event, ItemPatch
from thawline.domain.writes import RecordEvents, UpsertItems
from thawline.experiments.cohort import Cohort
from thawline.experiments.reporting import variant_results
from thawline.experiments.statistics import Sample, compare, split_p_value
from thawline.experiments.verdict import decide
from thawline.store import Store

app = App(help=__doc__)

DAYS = 28


class Scenario(NamedTuple):
    title: str
    metric: str
    users: int
    weights: tuple[float, ...] = (1, 1)
    lift: float = 0.0
    """Of the last variant."""
    arrival_days: int = DAYS


SCENARIOS = [
    Scenario("A/A, 5% conversion", "conversion", 40_000),
    Scenario("20% lift on 5% conversion", "conversion", 40_000, lift=0.2),
    Scenario("A/A/A/A, 5% conversion", "conversion", 40_000, (1, 1, 1, 1)),
    Scenario("A/A, heavy-tailed value, split 90:10", "value", 20_000, (9, 1)),
    Scenario("A/A, click-through of unequal users", "click_through", 5_000),
    Scenario("A/A, the same users all along", "click_through", 5_000, arrival_days=1),
]


def daily_cohorts(scenario, rng):
    """Users keep arriving, and the outcomes of earlier ones keep growing."""
    size, shares = scenario.users, np.divide(scenario.weights, sum(scenario.weights))
    arms = rng.choice(len(shares), size, p=shares)
    arrivals = np.sort(rng.integers(scenario.arrival_days, size=size))
    boost = 1 + scenario.lift * (arms == len(shares) - 1)
    converts = rng.random(size) < 0.05 * boost
    converts_on = np.minimum(arrivals + rng.geometric(0.6, size) - 1, DAYS - 1)
    amounts = rng.lognormal(3, 1.5, size)
    visits, keenness = rng.lognormal(-0.5, 1.2, size), rng.beta(1, 19, size)
    top, bottom = np.zeros(size), np.ones(size)
    names = np.array(list("abcd"))[arms]
    for day in range(DAYS):
        here = slice(np.searchsorted(arrivals, day, "right"))
        if scenario.metric == "click_through":
            shown = 10 * rng.poisson(visits[here])
            bottom[here] += shown
            top[here] += rng.binomial(shown, keenness[here])
        else:
            top = (converts & (converts_on <= day)) * (
                amounts if scenario.metric == "value" else 1.0
            )
        unused = np.zeros(here.stop)
        yield Cohort(names[here], *[unused] * 4, {scenario.metric: (top[here], bottom[here])})


def run(scenario, rng):
    """What someone concludes who looks daily and stops at the first finding, by our verdict and
    by a plain t-test."""
    variants = [{"name": "abcd"[n], "weight": weight} for n, weight in enumerate(scenario.weights)]
    experiment = Experiment(variants=variants, primary=scenario.metric)
    ours, naive = "", False
    for cohort in daily_cohorts(scenario, rng):
        results = variant_results(experiment, cohort)
        split = split_p_value([each.users for each in results], experiment.shares)
        decision = decide(experiment, results, split, ended=False)
        if not ours and decision.verdict != "not enough data":
            ours = f"{decision.winner} wins" if decision.winner else decision.verdict
        comparisons = (each.metrics[scenario.metric].comparison for each in results)
        naive |= any(each.fixed_p_value < 0.05 for each in comparisons if each)
    return ours or "not enough data", naive


@app.command
def simulate(runs: int = 1000):
    """Count the verdicts of simulated experiments that are looked at daily for four weeks."""
    for seed, scenario in enumerate(SCENARIOS):
        rng = np.random.default_rng(seed)
        verdicts, naive = zip(*(run(scenario, rng) for _ in range(runs)), strict=True)
        counts = dict(Counter(verdicts).most_common())
        print(f"{scenario.title}: {counts}; a daily t-test fires in {sum(naive)}", flush=True)


@app.command
def agree():
    """Print the largest relative gap between our fixed-horizon figures and tea-tasting's."""
    import tea_tasting as tt

    data = tt.make_users_data(rng=42)
    theirs = tt.Experiment(
        revenue=tt.Mean("revenue"), orders=tt.RatioOfMeans("orders", "sessions")
    ).analyze(data)
    columns = {name: data[name].to_numpy().astype(float) for name in data.column_names}
    for name, bottom in ("revenue", np.ones(len(data))), ("orders", columns["sessions"]):
        groups = (columns["variant"] == variant for variant in (0, 1))
        ours = compare(*(Sample.of(columns[name][group], bottom[group]) for group in groups))
        peer = theirs[name]
        ratios = np.divide(
            [
                ours.difference,
                ours.fixed_interval.low,
                ours.fixed_interval.high,
                ours.fixed_p_value,
            ],
            [peer.effect_size, peer.effect_size_ci_lower, peer.effect_size_ci_upper, peer.pvalue],
        )
        print(f"{name}: {np.abs(ratios - 1).max():.1e}")


def fill(store, exposures, users, now):
    """Two weeks of lists of 10. One in five is clicked, half of those without a request id."""
    rng = np.random.default_rng(0)
    store.write([UpsertItems([ItemPatch(str(number)) for number in range(1000)])])
    for first in range(0, exposures, 50_000):
        lists, events = [], []
        for number in range(first, min(first + 50_000, exposures)):
            user, items = int(rng.integers(users)), rng.integers(1000, size=10)
            at = now - 13 * clock.DAY * (exposures - number) // exposures
            request, user_id, variant = rng.bytes(16).hex(), f"user-{user}", "ab"[user % 2]
            served = "default", "cold", "bandit", "1", False, rng.lognormal(-7, 0.5), 0
            lists.append(Exposure(request, at, user_id, items, *served, "test", variant))
            if number % 5 == 0:
                named = request if number % 2 else ""
                events.append(Event(request, user_id, str(items[0]), "click", at + 1, None, named))
        store.exposures.append(lists, "benchmark")
        store.write([RecordEvents(events)])


@app.command
def speed(exposures: int = 1_000_000, users: int = 100_000, url: str = ""):
    """Time a report. `url` names an empty database; by default it is a temporary SQLite file."""
    settings = config.parse('[experiments.test]\nvariants = [{ name = "a" }, { name = "b" }]')
    with (
        tempfile.TemporaryDirectory() as folder,
        Store.open(settings.storage.at(url or f"sqlite:///{folder}/thawline.db")) as store,
    ):
        if store.head():
            raise SystemExit(f"{store.database.name} is not empty")
        now = clock.now()
        fill(store, exposures, users, now)
        for title in "nothing rolled up yet", "rolled up, as beside a running server":
            wall, cpu = time.perf_counter(), time.process_time()
            report = experiments.report(settings, store, "test", now)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            lists = sum(variant.lists for variant in report.variants)
            print(f"{title}: {lists:,} lists in {wall:.1f} s ({cpu:.1f} s of CPU)", flush=True)
            now += clock.MINUTE
            experiments.roll_up(settings, store, now)


if __name__ == "__main__":
    app()
