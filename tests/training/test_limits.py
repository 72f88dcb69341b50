"""A training on a long log, in little memory, or past its budget."""

from contextlib import closing
from functools import partial

import numpy as np
import pytest

from support.logs import START, fill, walks
from support.stores import open_store
from thawline import config as configs
from thawline.evaluation import replay
from thawline.evaluation.splits import Protocol
from thawline.notebook import Workspace
from thawline.store import sampling
from thawline.training import fitting, reading, resources
from thawline.training.fit_worker import Job
from thawline.training.process import Process

pytestmark = pytest.mark.usefixtures("in_process")

DEFAULTS = configs.parse("")


@pytest.mark.parametrize("order", ["in time", "backfilled", "shuffled", "all at once"])
@pytest.mark.parametrize("probes", [20_000, 300])
def test_a_sample_is_some_users_newest_events_however_they_were_stored(
    database_url, monkeypatch, order, probes
):
    monkeypatch.setattr(sampling, "_PROBES", probes)
    rows = walks(1_200)
    stored = {
        "in time": rows,
        "backfilled": rows[600:] + rows[:600],
        "shuffled": [rows[at] for at in np.random.default_rng(0).permutation(1_200)],
        "all at once": [(*row[:2], START) for row in rows],
    }
    with open_store(database_url) as store:
        fill(store, stored[order])
        whole, log = (reading.read_log(store, DEFAULTS.events, most) for most in (None, 200))
    assert (len(log), log.user_share) == pytest.approx((200, 0.25), rel=0.3)
    users = np.array(whole.events.user_ids)[whole.events.users]
    first = whole.positions.tolist().index(log.positions[0])
    own = np.isin(users[first:], log.events.user_ids)
    assert first > 300 and log.positions.tolist() == whole.positions[first:][own].tolist()


def test_items_from_before_a_sample_do_not_look_new(site):
    whole, sampled = (
        Protocol().split(reading.read_log(site.store, DEFAULTS.events, most)).past
        for most in (None, 200)
    )
    assert [each.shown_from for each in sampled.items] == [each.shown_from for each in whole.items]


def test_a_user_who_is_not_in_the_sample_still_gets_the_right_list(site):
    site.configure(extra="[training]\nmax_events = 1_000")
    version = site.train()
    assert version.report["events"] == pytest.approx(1_000, abs=15)
    assert version.report["sample"]["user_share"] == version.report["events"] / 1_800
    rows = walks(1_800)
    left_out = min({user for user, _, _ in rows} - set(site.state(version)["readers"]))
    own = [item for user, item, _ in rows if user == left_out]
    with Workspace(".") as served:
        listed = [each.item_id for each in served.recommend(left_out)]
    assert listed[0] == f"i{(int(own[-1][1:]) + 1) % 60}" and not set(listed) & set(own)


def test_a_memory_limit_or_a_cpu_quota_shrinks_the_sample(site, monkeypatch):
    def events_read():
        return len(reading.read_affordable(site.store, site.config, 10))

    for name, value in ("ALWAYS_IN_TIME", 1), ("ALWAYS_IN_MEMORY", 1), ("EVENTS_PER_SECOND", 200):
        monkeypatch.setattr(reading, f"_{name}", value)
    monkeypatch.setattr(reading, "_ITEM_SECONDS", 0)
    monkeypatch.setattr(resources, "cpu_quota", lambda: 4)
    monkeypatch.setattr(resources, "free_memory", lambda: 1 << 40)
    assert events_read() == 1_800
    monkeypatch.setattr(resources, "cpu_quota", lambda: 0.5)
    assert events_read() == pytest.approx(1_000, abs=15)
    room = reading._BASE_BYTES + 60 * reading._ITEM_BYTES + 300 * reading._EVENT_BYTES
    monkeypatch.setattr(resources, "free_memory", lambda: room)
    assert events_read() == pytest.approx(300, abs=15)


def test_an_overdue_training_cuts_its_replays_short_and_fits_a_blend_once(site, monkeypatch):
    site.configure("top", top='plugin = "blend", sources = ["next", "latest"]')
    for name in "_SLACK", "_SLACK_SHARE":
        monkeypatch.setattr(fitting, name, -1e6)
    monkeypatch.setattr(replay, "_ENOUGH", 50)
    kept, keep = [], fitting.Fitter._keep
    monkeypatch.setattr(
        fitting.Fitter, "_keep", lambda *call: kept.append(call[1:3]) or keep(*call)
    )
    version = site.train()
    before, after = (state for name, state in kept if name == "top")
    assert version.live and version.report["requests"] == 50
    assert np.array_equal(before["next_linear"], after["next_linear"])
    assert after["audiences"].sum() > before["audiences"].sum()


@pytest.mark.parametrize(("left", "is_overdue"), [(11, False), (9, True)])
def test_a_second_fit_is_overdue_if_the_first_took_longer_than_is_left(site, left, is_overdue):
    log = reading.read_log(site.store, site.config.events)
    with fitting.Fitter(site.config, log, None, left, print) as fitter:
        assert not fitter._is_overdue(Job("next", False, 1, None))
        fitter.fitted.seconds["next"] = 10
        assert fitter._is_overdue(Job("next", True, 1, None)) == is_overdue


def test_compiling_is_timed_so_that_it_costs_no_budget():
    compile_and_run = partial(eval, "__import__('numba').njit(lambda: 1)()", {})
    with closing(Process(compile_and_run)) as process:
        process.call(60, "__repr__")
        assert process.compiling == 0
        assert process.call(60, "__call__") == 1 and process.compiling > 0


@pytest.mark.parametrize(("budget", "fits"), [(600, 2), (1e-6, 1)])
def test_short_of_time_a_long_log_is_fitted_again_only_for_what_follows_events(
    site, monkeypatch, budget, fits
):
    monkeypatch.setattr(fitting, "_NEGLIGIBLE_SHARE", 0.25)
    site.configure(fallback=("popular",))
    version = site.train(budget)
    assert version.live and site.state(version)["fits"] == fits
    assert {version.parts[name].position for name in ("next", "popular")} == {site.store.head()}
