"""`kill -9` under write load."""

import os
import random
import signal
import time
from collections import Counter
from functools import partial

import pytest

from support.servers import eventually
from support.sites import Site, attempt, meanwhile, tally
from support.stores import open_store
from thawline.client import Event


@pytest.mark.parametrize("kills", [2, pytest.param(50, marks=pytest.mark.slow)])
def test_no_acknowledged_event_is_lost_or_doubled(tmp_path, database_url, kills):
    acknowledged, draw = [], random.Random(0)

    def write(writer, client, turn):
        events = [
            Event(event_id=f"{writer}-{turn}-{n}", user_id=f"u{(turn + n) % 50}", item_id=f"i{n}")
            for n in range(10)
        ]
        # Only a batch that was not acknowledged is sent again.
        response = eventually(lambda: attempt(client.record_events, events), 600)
        assert (response.accepted, response.duplicates) in ((10, 0), (0, 10))
        acknowledged.extend(events)

    def await_progress():
        enough = len(acknowledged) + 100
        eventually(lambda: len(acknowledged) >= enough, 600)

    with Site(tmp_path, database_url) as site:
        with meanwhile(*(partial(write, writer, site.connect()) for writer in range(4)), pause=0):
            for kill in range(kills):
                await_progress()
                (worker,) = site.each_worker()
                time.sleep(draw.random() / 20)
                if kill % 2:
                    site.kill()
                    site.start()
                else:
                    os.kill(worker, signal.SIGKILL)
            await_progress()
        (client,) = site.each_worker().values()
        for user_id, count in Counter(event.user_id for event in acknowledged).items():
            assert client.get_user(user_id).interaction_count == count
        eventually(lambda: not client.status().lag)
        assert tally(client)["events"] == len(acknowledged)
    with open_store(database_url) as store:
        stored = sorted(event.event_id for event in store.iter_events())
    assert stored == sorted(event.event_id for event in acknowledged)
