import pytest

from support.logs import fill, walks
from support.stores import write
from support.trainees import Follower, spec
from thawline.domain import clock
from thawline.domain.clock import DAY, MINUTE
from thawline.domain.errors import ThawlineError
from thawline.domain.writes import DeleteUser
from thawline.training import schedule

pytestmark = pytest.mark.usefixtures("in_process")


def due(site, later=0):
    return schedule.due(site.config, site.store, site.models, clock.now() + later)


def test_the_first_training_waits_for_events_for_permission_and_for_its_turn(site):
    assert "no model" in due(site)
    with site.store.lease(schedule.LEASE):
        assert due(site) is None
    for setting in ("min_events = 1801", "auto = false"):
        site.configure(extra=f"[training]\n{setting}")
        assert due(site) is None


def test_a_serving_only_install_never_trains(site, monkeypatch):
    monkeypatch.setattr(schedule, "is_serving_only", lambda: True)
    assert due(site) is None
    with pytest.raises(ThawlineError, match="only serves"):
        site.train()


def test_new_events_daily_and_as_they_build_up(site):
    site.train()
    assert due(site, 30 * DAY) is None
    fill(site.store, walks(449, first=1_800))
    assert due(site) is None and "renewal" in due(site, DAY)
    fill(site.store, walks(1, first=2_249))
    assert "built up" in due(site)


def test_changed_options(site):
    site.train()
    site.configure(next=spec("Follower", reach=2))
    assert due(site).endswith("of next")


def test_a_plugin_with_a_new_state_version(site, monkeypatch):
    site.train()
    monkeypatch.setattr(Follower, "state_version", 1)
    assert due(site).endswith("of next")


@pytest.mark.parametrize("order", ["raise", "nonsense"])
def test_a_failed_or_refused_training_is_retried_a_day_later(site, order):
    if order == "nonsense":
        site.train()
    fill(site.store, walks(600, first=1_800))
    site.orders.write_text(order)
    site.train()
    assert due(site, DAY // 2) is None and due(site, DAY)


def test_each_crash_doubles_the_pause(site):
    for minutes in (2, 4, 8):
        schedule.note_start(site.store, clock.now())
        assert due(site, (minutes - 1) * MINUTE) is None and due(site, minutes * MINUTE)


def test_an_erasure_is_due_in_half_its_period(site):
    site.configure(extra='[training]\nforget_within = "20m"')
    site.train()
    write(site.store, DeleteUser("u3"))
    assert due(site, 9 * MINUTE) is None and "erased" in due(site, 10 * MINUTE)
