from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from support.stores import open_store
from support.trials import T0, Trial
from thawline import config, experiments
from thawline.domain.clock import DAY, SECOND
from thawline.domain.writes import DeleteUser, MergeUsers
from thawline.experiments import registry
from thawline.experiments.totals import ListCounts
from thawline.store import schema
from thawline.store.experiments import credits, totals

A_DAY = DAY // SECOND


@pytest.fixture
def trial(store):
    return Trial(store)


def rows(store, table):
    with store.database.reading() as session:
        return session.rows(select(table))


def test_an_item_is_clicked_once_a_list_and_only_by_signs_of_interest(trial):
    request = trial.serve("ann", "control")
    for item, kind in (0, "click"), (0, "like"), (1, "dislike"), (2, "impression"):
        trial.act("ann", item, request=request, type=kind)
    assert trial.values("click_through") == [1 / 4, None]


def test_an_imported_past_is_not_searched_for_clicks(trial):
    request = trial.serve("ann", "control")
    trial.act("ann", 0, at=-A_DAY)
    trial.act("ann", 1, at=-A_DAY, request=request)
    trial.act("ann", 2)
    found = credits.events_of(trial.store, list(trial.config.experiments), 0, trial.store.head())
    assert [event.item for event in found] == [1, 2]


def test_a_request_id_that_does_not_fit_is_credited_to_nobody(trial):
    anns, bobs = trial.serve("ann", "control"), trial.serve("bob", "new")
    trial.act("ann", 0, request="unknown")
    trial.act("ann", 1, request=bobs)
    trial.act("ann", 9, request=anns)
    assert trial.values("click_through") == [0, 0]


def test_a_request_id_holds_after_the_window_and_against_a_slow_clock(trial):
    request = trial.serve("ann", "control")
    trial.act("ann", 0, at=3 * A_DAY, request=request)
    trial.act("ann", 1, at=-20, request=request)
    assert trial.values("click_through", at=4 * A_DAY) == [2 / 4, None]


@pytest.mark.parametrize("scan_from", [0, 100])
def test_without_a_request_id_the_latest_list_in_the_window_counts(trial, monkeypatch, scan_from):
    monkeypatch.setattr(credits, "_SCAN_FROM", scan_from)
    trial.serve("ann", "control", at=10)
    trial.serve("ann", "", at=20, items=[1], enrols=False, placement="similar")
    trial.act("ann", 0, at=30)
    trial.act("ann", 1, at=30)  # shown since on another placement
    trial.act("ann", 2, at=5)
    trial.act("ann", 3, at=A_DAY + 11)
    assert trial.values("click_through", at=2 * A_DAY) == [1 / 4, None]


def test_an_event_that_is_stored_before_its_list_is_credited(trial):
    late = trial.exposure("ann", "new")
    trial.act("ann", 0, request=late.request_id)
    assert trial.values("click_through", at=1) == trial.values("click_through", at=2) == [None] * 2
    trial.append([late])
    assert trial.values("click_through", at=60) == [None, 1 / 4]


def test_lists_count_from_enrolment_on_and_forced_ones_never(trial):
    trial.serve("ann", "new", at=0, enrols=False)
    trial.serve("ann", "new", at=10)
    matured = trial.serve("ann", "new", at=20, enrols=False)
    forced = trial.serve("ann", "", at=30, enrols=False)
    trial.serve("bob", "new", enrols=False)
    trial.act("ann", 0, at=40, request=matured)
    trial.act("ann", 1, at=40, request=forced)
    new = trial.report().variants[1]
    assert (new.users, new.lists, new.metrics["click_through"].value) == (1, 2, 1 / 8)


@pytest.mark.parametrize(("extra", "value"), [("", 15), ("attributed_only = true", 5)])
def test_outcomes_count_between_enrolment_and_the_end(store, extra, value):
    trial = Trial(store, f"end = 2024-10-14\n{extra}")  # ten days after T0
    trial.serve("ann", "control")
    trial.serve("bob", "control")
    for item, at, amount in (9, -5, 1000), (0, 5, 10), (9, 7.5 * A_DAY, 20), (9, 11 * A_DAY, 1000):
        trial.act("ann", item, at=at, type="purchase", value=amount)
    trial.act("bob", 0, type="impression")
    report = trial.report(at=20 * A_DAY)
    assert report.state == "ended"
    assert {name: each.value for name, each in report.variants[0].metrics.items()} == pytest.approx(
        {
            "click_through": 1 / 8,
            "conversion": 0.5,
            "value": value,
            "interactions_per_day": 0.1,
            "retention": 0.5,
        }
    )


def test_retention_waits_until_the_day_is_over(trial):
    trial.serve("ann", "control")
    trial.act("ann", 0, at=7.1 * A_DAY)
    assert trial.values("retention", at=7.9 * A_DAY) == [None, None]
    assert trial.values("retention", at=8.1 * A_DAY) == [1, None]


def test_absurd_amounts_do_not_break_the_report(trial):
    trial.serve("ann", "control")
    for amount in 1e308, 1e308, 3.0:
        trial.act("ann", 0, type="purchase", value=amount)
    assert trial.values("value") == [3, None]


def test_results_outlive_exposures_and_the_config(trial):
    trial.act("ann", 0, request=trial.serve("ann", "new"))
    experiments.roll_up(trial.config, trial.store, T0 + 5 * SECOND)
    trial.store.prune(T0 + 30 * DAY)
    assert not trial.store.exposures.latest(1)
    trial.serve("ann", "new", at=30 * A_DAY)
    trial.config = config.parse("")
    experiments.register(trial.config, trial.store, T0 + 31 * DAY)
    assert trial.values("click_through", at=40 * A_DAY) == [None, 1 / 8]
    assert trial.report(at=40 * A_DAY).state == "ended"


def test_a_merged_visitor_is_one_user_with_all_their_lists(trial):
    trial.act("visitor", 0, request=trial.serve("visitor", "new"))
    trial.report()
    trial.store.write([MergeUsers("visitor", "ann")])
    trial.serve("ann", "new", at=10)
    new = trial.report().variants[1]
    assert (new.users, new.lists, new.metrics["click_through"].value) == (1, 2, 1 / 8)


def test_a_merge_across_variants_credits_neither_with_the_others_list(trial):
    trial.serve("ann", "control", items=[7])
    trial.act("visitor", 0, at=6, request=trial.serve("visitor", "new", at=5), type="purchase")
    trial.store.write([MergeUsers("visitor", "ann")])
    control, new = trial.report().variants
    assert (control.users, control.crossed_users, control.lists, new.users) == (1, 1, 1, 0)
    assert control.metrics["click_through"].value == control.metrics["conversion"].value == 0


def test_an_erased_user_leaves_nothing_behind(trial):
    trial.act("visitor", 0, request=trial.serve("visitor", "new"))
    trial.report()
    assert rows(trial.store, schema.list_totals) and rows(trial.store, schema.credits)
    trial.store.write([MergeUsers("visitor", "ann"), DeleteUser("ann")])
    assert trial.report().variants[1].users == 0
    assert rows(trial.store, schema.list_totals) == rows(trial.store, schema.credits) == []


def test_an_erasure_during_a_roll_up_is_not_undone(trial, monkeypatch):
    trial.serve("ann", "new")
    add = ListCounts.add

    def add_then_erase(batch, lists):
        add(batch, lists)
        trial.store.write([DeleteUser("ann")])

    monkeypatch.setattr(ListCounts, "add", add_then_erase)
    trial.report()
    assert rows(trial.store, schema.list_totals) == []


def test_erasing_the_last_counted_list_neither_repeats_nor_skips_others(trial):
    trial.serve("ann", "new", at=3)  # workers write their lists out of order
    trial.serve("bob", "new", at=2)
    trial.report()
    trial.store.write([DeleteUser("bob")])
    assert trial.report().variants[1].lists == 1
    trial.serve("ann", "new", at=1)
    assert trial.report().variants[1].lists == 2


def test_a_roll_up_ends_though_the_last_list_is_erased_as_it_starts(trial):
    trial.serve("ann", "new")
    trial.serve("bob", "new")
    trial.store.write([DeleteUser("bob")])
    records = registry.known(trial.config, trial.store)
    assert [
        totals._add_batch(trial.store, ListCounts(trial.store, records), last=2) for _ in range(2)
    ] == [True, False]


def test_lists_count_once_however_many_roll_up_at_a_time(trial, monkeypatch):
    monkeypatch.setattr(totals, "_PAGE", 7)
    monkeypatch.setattr(totals, "_MAX_USERS", 5)
    trial.append([trial.exposure(f"user {n % 30}", "new", at=n) for n in range(90)])
    with ThreadPoolExecutor(3) as pool:
        reports = list(pool.map(trial.report, [100] * 3))
    assert [report.variants[1].lists for report in reports] == [90] * 3


def test_a_copy_carries_on_where_the_original_left_off(trial, tmp_path):
    trial.serve("old", "control", at=-20 * A_DAY)
    trial.serve("ann", "new")
    trial.report()
    trial.store.prune(T0)
    trial.serve("ann", "new", at=-1)
    with open_store(f"sqlite:///{tmp_path}/copy.db") as copy:
        trial.store.copy_to(copy)
        trial.store = copy
        assert [variant.lists for variant in trial.report().variants] == [1, 2]
