import math

import pytest

from support.servers import eventually
from support.sites import BY_HAND, Site
from support.stores import click, open_store, record, write
from support.trials import T0, Trial, configured
from thawline import config as configs
from thawline import experiments
from thawline.domain import clock
from thawline.domain.clock import DAY
from thawline.domain.errors import InvalidInput
from thawline.domain.records import UserPatch
from thawline.domain.writes import MergeUsers, UpsertUsers
from thawline.pipeline import Request
from thawline.runtime.retention import drop_old_events
from thawline.service import Service
from thawline.store import retention
from thawline.training.reading import read_log

MONTH = '[storage]\nevent_retention = "30d"\n'
CONFIG = configs.parse(MONTH)
NOW = clock.now()
A_DAY = 86_400
ROUTES = '{ name = "cold", below = 10, use = "plain" }, { name = "mature", use = "plain" }'


def aged(days, event_id, user="ann", item="a"):
    return click(event_id, user, item, NOW - days * DAY)


def kept(store):
    return [event.event_id for event in store.iter_events()]


def sweep(store, config=CONFIG, now=NOW):
    assert not drop_old_events(config, store, now, math.inf)


def test_nothing_is_dropped_unless_asked_for(store):
    record(store, aged(9_000, "old"))
    sweep(store, configs.parse(""))
    store.prune(NOW)
    assert kept(store) == ["old"]
    with pytest.raises(InvalidInput, match="minutes"):
        configs.parse('[storage]\nevent_retention = "12m"')


def test_old_events_go_in_small_steps_wherever_they_are_in_the_log(store, monkeypatch):
    monkeypatch.setattr(retention, "_EVENTS_A_STEP", 3)
    monkeypatch.setattr(retention, "_POSITIONS_A_STEP", 7)
    record(store, *(aged(40 if n % 3 else 29, str(n), item=f"i{n % 2}") for n in range(30)))
    store.write([MergeUsers("visitor", "ann"), UpsertUsers([UserPatch("ann", {"city": "Oslo"})])])
    others, counts = (store.items(), store.profiles(), list(store.iter_aliases())), [30]
    while drop_old_events(CONFIG, store, NOW, 0):
        counts.append(store.count_events())
        assert counts[-2] - counts[-1] <= 3
    assert kept(store) == [str(n) for n in range(0, 30, 3)]
    assert (store.items(), store.profiles(), list(store.iter_aliases())) == others
    assert len(read_log(store, CONFIG.events)) == 10
    assert store.last_erasure_position().position == 0, "models would be removed"
    sweep(store, now=NOW + 2 * DAY)
    assert kept(store) == []


def test_a_longer_period_holds_at_once_in_a_sweep_that_has_begun(store, monkeypatch):
    monkeypatch.setattr(retention, "_EVENTS_A_STEP", 1)
    record(store, aged(40, "1"), aged(40, "2"), aged(400, "3"))
    assert drop_old_events(CONFIG, store, NOW, 0)
    sweep(store, configs.parse(MONTH.replace("30d", "300d")))
    assert kept(store) == ["2"]


def test_dropped_events_come_back_only_once_the_period_is_lifted(store, database_url):
    events = aged(40, "old"), aged(1, "new")
    record(store, *events)
    sweep(store)
    with open_store(database_url, event_retention="30d") as limited:
        outcome = record(limited, *events)
    assert (outcome.accepted, outcome.duplicates) == (0, 1)
    assert outcome.rejected == ((0, "the event is older than storage.event_retention"),)
    assert record(store, *events).accepted == 1


async def test_a_running_worker_routes_and_hides_by_the_events_that_are_left(store, database_url):
    record(store, *(aged(40, f"old {n}", item=f"i{n}") for n in range(20)), aged(1, "new"))
    write(store, MergeUsers("visitor", "ann"))
    config = configs.parse(BY_HAND.replace('{ name = "all", use = "default" }', ROUTES))
    config = config.model_copy(update={"storage": config.storage.at(database_url)})
    async with Service(config) as service:
        request = Request("visitor", count=30, dry_run=True)
        before = await service.recommender.recommend(request)
        sweep(store)
        await service.reloader.tailer.catch_up(60)
        after = await service.recommender.recommend(request)
    assert (before.route, before.interactions, len(before.items)) == ("mature", 21, 0)
    assert (after.route, after.interactions, len(after.items)) == ("cold", 1, 20)


def test_an_experiment_keeps_its_events_while_it_runs_and_its_results_for_good(store):
    trial = Trial(store, MONTH)
    for number in range(12):
        user, variant = f"u{number}", ("control", "new")[number % 2]
        trial.act(user, 0, request=trial.serve(user, variant), type="purchase", value=number)
        trial.act(user, 1, at=-A_DAY)
    needed = kept(store)
    trial.act("u0", 2, at=-29 * A_DAY)
    trial.act("not enrolled", 0)
    running = trial.report(at=100 * A_DAY)
    sweep(store, trial.config, T0 + 100 * DAY)
    assert (kept(store), trial.report(at=100 * A_DAY)) == (needed, running)

    trial.config = CONFIG
    experiments.register(CONFIG, store, T0 + 101 * DAY)
    sweep(store, now=T0 + 107 * DAY)
    assert kept(store) == needed, "late events may still come"
    ended = trial.report(at=109 * A_DAY)
    sweep(store, now=T0 + 109 * DAY)
    assert kept(store) == []
    trial.config = configured(MONTH)  # too late to take it up again
    experiments.register(trial.config, store, T0 + 110 * DAY)
    final = trial.report(at=111 * A_DAY)
    assert "event_retention" in final.note
    assert final.model_copy(update={"note": ""}) == ended
    assert trial.values("value") == [5, 6]


@pytest.mark.slow
def test_the_server_drops_old_events_by_itself(store, database_url, tmp_path):
    record(store, *(aged(40, str(n)) for n in range(2_000)), aged(1, "new"))
    with Site(tmp_path, database_url, BY_HAND + MONTH) as site:
        eventually(lambda: site.client.get_user("ann").interaction_count == 1)
    assert kept(store) == ["new"]
