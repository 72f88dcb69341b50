import pytest

from support.stores import open_store
from thawline.domain import clock
from thawline.domain import writes as ops
from thawline.domain.readings import Reading

READING = Reading(("blankets", "体育"), ("horror",))


@pytest.fixture
def now(store):
    """When `ada` claimed the interest `cosy` for the model `m`."""
    now = clock.now()
    assert store.readings.claim("cosy", "m", "ada", now, now + clock.HOUR)
    return now


def test_one_worker_reads_an_interest_for_each_model(store, now):
    assert store.readings.find(["cosy", "other"], "m") == {"cosy": None}
    assert not store.readings.claim("cosy", "m", "bo", now, now + clock.HOUR)
    store.readings.settle("cosy", READING, now + clock.DAY)
    assert store.readings.find(["cosy"], "m") == {"cosy": READING}
    assert not store.readings.find(["cosy"], "another model")
    assert store.readings.claim("cosy", "another model", "bo", now, now + clock.HOUR)


def test_a_reading_is_copied_and_expires(store, now, tmp_path):
    store.readings.settle("cosy", READING, now + clock.DAY)
    with open_store(f"sqlite:///{tmp_path}/copy.db") as copy:
        store.copy_to(copy)
        assert copy.readings.find(["cosy"], "m") == {"cosy": READING}
    store.prune(now + 2 * clock.DAY)
    assert not store.readings.find(["cosy"], "m")


def test_a_reading_under_way_or_queued_does_not_outlive_its_user(store, now):
    store.write([ops.DeleteUser("ada")])
    store.readings.settle("cosy", READING, now + clock.DAY)
    assert not store.readings.find(["cosy"], "m")
    assert not store.readings.claim("queued", "m", "ada", now, now + clock.HOUR)
