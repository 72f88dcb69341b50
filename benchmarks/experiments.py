"""Checks the experiment reports: their error rates by simulation, their figures against
tea-tasting, and their speed.

    python benchmarks/experiments.py simulate [--only WORD]
    python benchmarks/experiments.py interleaving
    python benchmarks/experiments.py agree
    python benchmarks/experiments.py speed [--url postgresql://...]
"""

import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from cyclopts import App

from thawline import config, experiments
from thawline.config.experiments import Experiment
from thawline.domain import clock
from thawline.domain.log import Exposure
from thawline.domain.records import Event, ItemPatch
from thawline.domain.writes import RecordEvents, UpsertItems
from thawline.experiments.cohort import Cohort, Measure
from thawline.experiments.reporting import analyse
from thawline.experiments.statistics import Sample, compare
from thawline.pipeline.assignment import INTERLEAVED
from thawline.pipeline.interleaving import CONTROL, OTHER, team_draft
from thawline.store import Store

app = App(help=__doc__)

DAYS = 28
SLOTS = 10


class Scenario(NamedTuple):
    title: str
    metric: str
    users: int
    weights: tuple[float, ...] = (1, 1)
    lift: float = 0.0
    """Of the last variant."""
    arrival_days: int = DAYS
    cohorts: Callable | None = None
    kind: str = "ab"


def cohort_of(variants, **measures):
    return Cohort(variants, *[np.zeros(len(variants))] * 4, measures)


def arms_of(scenario, rng):
    """Each user's variant, day of arrival, and factor of improvement."""
    shares = np.divide(scenario.weights, sum(scenario.weights))
    arms = rng.choice(len(shares), scenario.users, p=shares)
    arrivals = np.sort(rng.integers(scenario.arrival_days, size=scenario.users))
    return np.array(list("abcd"))[arms], arrivals, 1 + scenario.lift * (arms == len(shares) - 1)


def daily_cohorts(scenario, rng):
    """Users keep arriving, and the outcomes of earlier ones keep growing."""
    size, (names, arrivals, boost) = scenario.users, arms_of(scenario, rng)
    converts = rng.random(size) < 0.05 * boost
    converts_on = np.minimum(arrivals + rng.geometric(0.6, size) - 1, DAYS - 1)
    amounts = rng.lognormal(3, 1.5, size)
    visits, keenness = rng.lognormal(-0.5, 1.2, size), rng.beta(1, 19, size)
    top, bottom = np.zeros(size), np.ones(size)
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
        measure = Measure(top[here], bottom[here], np.zeros(here.stop))
        yield cohort_of(names[here], **{scenario.metric: measure})


def regular_customers(scenario, rng):
    """Each has a lasting rate of orders and a usual size, with very heavy tails, and four weeks of
    history. One order in 500 is a hundred times larger. Conversion is the guardrail."""
    size, (names, arrivals, boost) = scenario.users, arms_of(scenario, rng)
    rate, usual = rng.lognormal(-4.5, 1.5, size), rng.lognormal(3.5, 1, size)

    def spend(rates):
        buyers = np.repeat(np.arange(len(rates)), rng.poisson(rates))
        amounts = usual[buyers] * rng.lognormal(0, 0.5, len(buyers))
        amounts *= np.where(rng.random(len(buyers)) < 0.002, 100, 1)
        return np.bincount(buyers, amounts, len(rates))

    before, value, ones = spend(rate * DAYS), np.zeros(size), np.ones(size)
    for day in range(DAYS):
        here = slice(np.searchsorted(arrivals, day, "right"))
        value[here] += spend((rate * boost)[here])
        yield cohort_of(
            names[here],
            value=Measure(value[here], ones[here], before[here]),
            conversion=Measure(np.sign(value[here]), ones[here], np.sign(before[here])),
        )


@cache
def ranked_lists(errors, shared, requests=20_000):
    """The chance of a click in each slot of the lists of ranker a, ranker b and their interleaving,
    for a keen user, and the slots' teams.

    A ranker sees the appeal of 50 items through noise, of which a part is `shared` by both. An item
    is clicked if it appeals and is looked at, and slot k is looked at once in k times.
    """
    rng = np.random.default_rng(0)
    quality, common, *own = rng.normal(size=(4, requests, 50))
    noises = [np.sqrt(shared) * common + np.sqrt(1 - shared) * each for each in own]
    if errors[0] == errors[1]:  # each request comes twice, so that chance favours neither ranker
        quality, noises = np.vstack([quality] * 2), [np.vstack(noises), np.vstack(noises[::-1])]
    a, b = (
        np.argsort(-quality - error * noise)[:, :SLOTS]
        for error, noise in zip(errors, noises, strict=True)
    )
    drafts = [team_draft(*pair, rng) for pair in zip(a.tolist(), b.tolist(), strict=True)]
    merged = np.array([list(draft)[:SLOTS] for draft in drafts])
    appeal = 1 / (1 + np.exp(2 - quality))
    chances = (np.take_along_axis(appeal, e, 1) / np.arange(1, SLOTS + 1) for e in (a, b, merged))
    return *chances, np.array([list(draft.values())[:SLOTS] for draft in drafts])


def readers(size, days, rng):
    """How many lists each sees in so many days, and how keen they are. Both differ widely."""
    return days * rng.lognormal(-0.5, 1.2, size), rng.beta(1, 3, size)


def browse(chances, lists, keenness, rng):
    """For each click: its user, its list and its slot."""
    users = np.repeat(np.arange(len(lists)), lists)
    shown = rng.integers(len(chances), size=len(users))
    rows, slots = np.nonzero(
        rng.random((len(users), SLOTS)) < chances[shown] * keenness[users, None]
    )
    return users[rows], shown[rows], slots


def team_clicks(chances, teams, lists, keenness, rng):
    users, shown, slots = browse(chances, lists, keenness, rng)
    return np.array(
        [np.bincount(users, teams[shown, slots] == team, len(lists)) for team in (CONTROL, OTHER)]
    )


def interleaved_cohort(clicks):
    measure = Measure(clicks[1], clicks.sum(axis=0), np.zeros(clicks.shape[1]))
    return cohort_of(np.full(clicks.shape[1], INTERLEAVED), click_through=measure)


def equal_rankers(scenario, rng):
    """They make different lists of the same quality."""
    (*_, chances, teams), (_, arrivals, _) = ranked_lists((1, 1), 0.5), arms_of(scenario, rng)
    (visits, keenness), clicks = readers(scenario.users, 1, rng), np.zeros((2, scenario.users))
    for day in range(DAYS):
        here = slice(np.searchsorted(arrivals, day, "right"))
        lists = rng.poisson(visits[here]) + (arrivals[here] == day)
        clicks[:, here] += team_clicks(chances, teams, lists, keenness[here], rng)
        yield interleaved_cohort(clicks[:, here])


INTERLEAVING = {"cohorts": equal_rankers, "kind": "interleaving"}
SCENARIOS = [
    Scenario("A/A, 5% conversion", "conversion", 40_000),
    Scenario("20% lift on 5% conversion", "conversion", 40_000, lift=0.2),
    Scenario("A/A/A/A, 5% conversion", "conversion", 40_000, (1, 1, 1, 1)),
    Scenario("A/A, heavy-tailed value, split 90:10", "value", 20_000, (9, 1)),
    Scenario("A/A, click-through of unequal users", "click_through", 5_000),
    Scenario("A/A, the same users all along", "click_through", 5_000, arrival_days=1),
    Scenario("A/A, CUPED with capping", "value", 10_000, cohorts=regular_customers),
    Scenario("A/A, CUPED with capping, 90:10", "value", 10_000, (9, 1), cohorts=regular_customers),
    Scenario("A/A, interleaving", "click_through", 2_000, **INTERLEAVING),
]


def experiment_of(metric, weights=(1, 1), **settings):
    variants = [{"name": "abcd"[n], "weight": weight} for n, weight in enumerate(weights)]
    return Experiment(variants=variants, primary=metric, **settings)


def finding(decision):
    if decision.verdict == "not enough data":
        return ""
    return f"{decision.winner} wins" if decision.winner else decision.verdict


def run(scenario, rng, **settings):
    """What someone concludes who looks daily and stops at the first finding, by our verdict and
    by a plain t-test."""
    experiment = experiment_of(scenario.metric, scenario.weights, kind=scenario.kind, **settings)
    ours, naive = "", False
    for cohort in (scenario.cohorts or daily_cohorts)(scenario, rng):
        analysis = analyse(experiment, cohort)
        ours = ours or finding(analysis.decision)
        comparisons = (each.metrics[scenario.metric].comparison for each in analysis.variants)
        naive |= any(each.fixed_p_value < 0.05 for each in comparisons if each)
    return ours or "not enough data", naive


@app.command
def simulate(runs: int = 1000, only: str = ""):
    """Count the verdicts of simulated experiments that are looked at daily for four weeks."""
    for seed, scenario in enumerate(SCENARIOS):
        if only in scenario.title:
            rng = np.random.default_rng(seed)
            verdicts, naive = zip(*(run(scenario, rng) for _ in range(runs)), strict=True)
            counts = dict(Counter(verdicts).most_common())
            print(f"{scenario.title}: {counts}; a daily t-test fires in {sum(naive)}", flush=True)


@app.command
def power(runs: int = 200):
    """How often a 30% rise in orders is found in value, with and without capping and CUPED."""
    scenario = Scenario("", "value", 20_000, lift=0.3, cohorts=regular_customers)
    for settings in {"cap": 100, "cuped": False}, {"cuped": False}, {}:
        rng = np.random.default_rng(0)
        verdicts = Counter(run(scenario, rng, **settings)[0] for _ in range(runs))
        print(f"{settings or 'the defaults'}: {dict(verdicts)}", flush=True)


def ab_batch(lists, days, size, rng):
    """New users' variants, clicks, slots, and clicks in as many days before."""
    (visits, keenness), is_b = readers(size, days, rng), rng.random(size) < 0.5

    def clicks(chances, counts):
        return np.bincount(browse(chances, counts, keenness, rng)[0], minlength=size)

    counts = 1 + rng.poisson(visits)
    after = clicks(lists[0], counts * ~is_b) + clicks(lists[1], counts * is_b)
    return np.array([is_b, after, SLOTS * counts, clicks(lists[0], rng.poisson(visits))], float)


def ab_cohort(columns):
    return cohort_of(np.where(columns[0], "b", "a"), click_through=Measure(*columns[1:]))


def interleaved_batch(lists, days, size, rng):
    visits, keenness = readers(size, days, rng)
    return team_clicks(*lists[2:], 1 + rng.poisson(visits), keenness, rng)


def users_needed(kind, lists, days, rng):
    """Until there is a winner, for someone who looks whenever there are a tenth more users."""
    batch, cohort = (
        (ab_batch, ab_cohort) if kind == "ab" else (interleaved_batch, interleaved_cohort)
    )
    experiment, columns = experiment_of("click_through", kind=kind), batch(lists, days, 50, rng)
    while not (winner := analyse(experiment, cohort(columns)).decision.winner):
        columns = np.hstack([columns, batch(lists, days, columns.shape[1] // 10, rng)])
    return columns.shape[1], winner


@app.command
def interleaving(runs: int = 100):
    """Count the users that an A/B test and interleaving need to find the better of two rankers."""
    for error, shared, days in (
        (1.25, 0.5, 14),
        (1.1, 0.5, 14),
        (1.25, 0.8, 14),
        (1.25, 0, 14),
        (1.25, 0.5, 2),
    ):
        lists, needed = ranked_lists((error, 1), shared), {}
        lift = lists[1].mean() / lists[0].mean() - 1
        print(f"b has {lift:.1%} more clicks, shares {shared:.0%} of a's error; {days} days a user")
        for kind in "ab", "interleaving":
            rng = np.random.default_rng(1)
            users, winners = zip(
                *(users_needed(kind, lists, days, rng) for _ in range(runs)), strict=True
            )
            needed[kind] = np.quantile(users, 0.8, method="inverted_cdf")
            print(f"  {kind}: {needed[kind]:,} users in 80% of runs, {winners.count('b')} right")
        print(f"  {needed['ab'] / needed['interleaving']:.1f} times fewer", flush=True)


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
