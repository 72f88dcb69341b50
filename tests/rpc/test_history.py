"""Listing a user's events and deleting one, on SQLite and PostgreSQL."""

from datetime import UTC, datetime

import grpc
import pytest

from support.servers import eventually, ids, refusal, stock, worker
from support.sites import LIGHT
from thawline.client import Event

CONFIG = LIGHT.replace("probes:Naming", "probes:Obedient")
TYPES = "view", "transaction", "impression", "view", "my own"


@pytest.fixture
def client(database_url):
    with worker(database_url, CONFIG) as client:
        stock(client, items=20, users=0)
        client.sent = [
            Event(
                event_id=f"e{n}",
                user_id="visitor" if n == 0 else "ann",
                item_id=f"i{n}",
                type=kind,
                event_time=datetime(2024, 1, 1 + n // 2, tzinfo=UTC),
                value=n or None,
                context={"device": "phone"},
            )
            for n, kind in enumerate(TYPES)
        ]
        client.record_events([*client.sent, Event(event_id="bobs", user_id="bob", item_id="i9")])
        client.merge_users("visitor", "ann")
        yield client


def listed(client, user_id="ann", **options):
    return [event.event_id for event in client.list_events(user_id, **options).events]


def test_a_history_comes_newest_first_by_type_and_page(client):
    assert listed(client) == listed(client, "visitor") == ["e4", "e3", "e1", "e0"]
    assert listed(client, types=["Buy", "impression", "My Own"]) == ["e4", "e2", "e1"]
    assert listed(client, "nobody") == []
    first = client.list_events("ann", count=3, fields=["title"])
    assert list(first.events[:2]) == client.sent[:2:-1]
    assert {key: value["title"] for key, value in first.fields.items()} == {
        f"i{n}": f"Item {n}" for n in (4, 3, 1)
    }
    last = client.list_events("ann", count=1, page_token=first.next_page_token)
    assert ([each.event_id for each in last.events], last.next_page_token) == (["e0"], "")
    for bad in {"page_token": "x"}, {"page_token": "f" * 20 + ".1"}, {"count": 501}:
        assert next(iter(bad)) in refusal(lambda bad=bad: client.list_events("ann", **bad))


def test_a_deleted_event_is_gone_for_every_worker_and_for_training(client, database_url):
    with worker(database_url, CONFIG) as other:
        assert "i1" not in ids(client.recommend("ann")) + ids(other.recommend("visitor"))
        store = client.service.store
        before = store.head()
        for _ in range(2):
            client.delete_event("visitor", "e1")
        assert ids(client.recommend("ann", dry_run=True, count=20)).count("i1") == 1
        eventually(lambda: other.get_user("visitor").interaction_count == 3)
    assert listed(client) == ["e4", "e3", "e0"]
    assert 1 not in store.event_columns().items
    assert store.last_erasure_position().position > before  # which rules out a warm start
    (rejection,) = client.record_events(client.sent).rejected
    assert (rejection.index, rejection.reason[:21]) == (1, "the event was deleted")
    for event_id in "bobs", "never":
        refusal(lambda each=event_id: client.delete_event("ann", each), grpc.StatusCode.NOT_FOUND)
    assert listed(client, "bob") == ["bobs"]


def test_untimed_clicks_keep_their_order_and_untimed_picks_share_a_time(client):
    kinds = ["click", "view", "click", "like", "like", "like"]
    client.record_events(
        [Event(user_id="pat", item_id=f"i{5 - n}", type=k) for n, k in enumerate(kinds)]
    )
    events = client.list_events("pat").events[::-1]
    times = [each.event_time.ToMicroseconds() for each in events]
    assert [time - times[0] for time in times] == [0, 1, 2, 3, 3, 3]
