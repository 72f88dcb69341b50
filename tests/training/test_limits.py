"""A training on a long log, in little memory, or past its budget."""

import numpy as np
import pytest

from support.logs import START, fill, walks
from support.stores import open_store
from thawline import config as configs
from thawline.domain.clock import MINUTE
from thawline.evaluation import replay
from thawline.evaluation.splits import Protocol
from thawline.notebook import Workspace
from thawline.store import window
from thawline.training import fitting, reading, resources

pytestmark = pytest.mark.usefixtures("in_process")

DEFAULTS = configs.parse("")


@pytest.mark.parametrize("order", ["in time", "backfilled", "shuffled", "all at once"])
@pytest.mark.parametrize("probes", [20_000, 300])
def test_the_window_is_the_newest_events_however_they_were_stored(
    database_url, monkeypatch, order, probes
):
    monkeypatch.setattr(window, "_PROBES", probes)
    rows = walks(1_200)
    stored = {
        "in time": rows,
        "backfilled": rows[600:] + rows[:600],
        "shuffled": [rows[at] for at in np.random.default_rng(0).permutation(1_200)],
        "all at once": [(*row[:2], START) for row in rows],
    }
    with open_store(database_url) as store:
        fill(store, stored[order])
        whole, log = (reading.read_log(store, DEFAULTS.events, most) for most in (1_200 + 60, 400))
    assert (len(whole), whole.since, log.since) == (1_200, None, log.events.times[0])
    assert len(log) == pytest.approx(400, rel=0.2 if probes < 1_200 else 0)
    assert log.positions.tolist() == whole.positions[-len(log) :].tolist()


def test_items_from_before_the_window_do_not_look_new(site):
    past = Protocol().split(reading.read_log(site.store, DEFAULTS.events, 500)).past
    assert max(item.first_event_time for item in past.items) < START + 1_000 * MINUTE


def test_a_user_from_before_the_window_still_gets_the_right_list(site):
    site.configure(extra="[training]\nmax_events = 1_000")
    version = site.train()
    assert (version.report["events"], version.report["since"]) == (1_000, START + 800 * MINUTE)
    assert "u3" not in site.state(version)["readers"]
    own = [item for user, item, _ in walks(1_800) if user == "u3"]
    with Workspace(".") as served:
        listed = [each.item_id for each in served.recommend("u3")]
    assert listed[0] == f"i{(int(own[-1][1:]) + 1) % 60}" and not set(listed) & set(own)


def test_a_memory_limit_or_a_cpu_quota_shortens_the_window(site, monkeypatch):
    def events_read():
        return len(reading.read_affordable(site.store, site.config, 10))

    for name, value in ("ALWAYS_IN_TIME", 1), ("ALWAYS_IN_MEMORY", 1), ("EVENTS_PER_SECOND", 200):
        monkeypatch.setattr(reading, f"_{name}", value)
    monkeypatch.setattr(resources, "cpu_quota", lambda: 4)
    monkeypatch.setattr(resources, "free_memory", lambda: 1 << 40)
    assert events_read() == 1_800
    monkeypatch.setattr(resources, "cpu_quota", lambda: 0.5)
    assert events_read() == 1_000
    room = reading._BASE_BYTES + 60 * reading._ITEM_BYTES + 300 * reading._EVENT_BYTES
    monkeypatch.setattr(resources, "free_memory", lambda: room)
    assert events_read() == 300


def test_an_overdue_training_cuts_its_replays_short_and_fits_a_blend_once(site, monkeypatch):
    site.configure("top", top='plugin = "blend", sources = ["next", "latest"]')
    monkeypatch.setattr(fitting, "_SLACK", -1e6)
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
