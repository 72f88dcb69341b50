"""Overload, and calls that are tried again."""

import time
from collections import Counter
from contextlib import ExitStack

import grpc
import pytest

from support.servers import eventually, stock, worker
from support.sites import BY_HAND
from thawline.client import Event, RecommendRequest
from thawline.domain.errors import Unavailable
from thawline.rpc import admission

RECOMMEND = "/thawline.v1.RecommendationService/Recommend"


def bare(channel):
    """Calls without the client's retries."""
    return channel.unary_unary(RECOMMEND, RecommendRequest.SerializeToString)


def slow_down(client):
    stock(client)
    plugin = client.service.engine.plugins["obedient"].plugin
    recommend = plugin.recommend
    plugin.recommend = lambda query: time.sleep(0.01) or recommend(query)


@pytest.mark.parametrize(("calls", "excluded"), [(3, 0), (1, 1_000)], ids=["many", "large"])
def test_calls_beyond_those_in_progress_are_refused(sqlite_url, tmp_path, calls, excluded):
    request = {
        "context": {"until": str(tmp_path / "go")},
        "exclude_item_ids": ["x" * 200] * excluded,
    }
    with (
        worker(sqlite_url, BY_HAND + "[server]\nmax_calls = 3") as client,
        grpc.insecure_channel(client.address) as channel,
    ):
        held = [
            bare(channel).future(RecommendRequest(user_id=str(n), placement="patient", **request))
            for n in range(calls)
        ]
        eventually(lambda: len(list(tmp_path.glob("go.entered-*"))) == calls)
        refused = bare(channel).future(RecommendRequest()).code()
        (tmp_path / "go").touch()
        assert refused is grpc.StatusCode.RESOURCE_EXHAUSTED
        assert {call.code() for call in held} == {grpc.StatusCode.OK}
        assert bare(channel).future(RecommendRequest()).code() is grpc.StatusCode.OK


async def test_calls_that_queue_for_the_cpu_are_refused_and_none_is_cancelled(sqlite_url):
    """3,500 is more than gRPC would queue by itself."""
    with worker(sqlite_url, BY_HAND + "[server]\nmax_calls = 50\nmax_connection_age = 1") as client:
        slow_down(client)
        time.sleep(1.5)  # the worker's connection to itself must be renewable too
        async with grpc.aio.insecure_channel(client.address) as channel:
            send, request = bare(channel), RecommendRequest(placement="obedient")
            calls = [send(request) for _ in range(3_500)]
            codes = Counter([(await call.code()).name for call in calls])
        assert codes.keys() == {"OK", "RESOURCE_EXHAUSTED"}
        assert codes["OK"] < 1_750
        assert len(client.recommend().items) == 10


def test_calls_that_are_queued_at_a_stop_are_served(sqlite_url, monkeypatch):
    monkeypatch.setattr(admission, "_DRAIN_SECONDS", 600)
    monkeypatch.setattr(admission, "_MAX_QUEUE_SECONDS", 600)
    with ExitStack() as channels:
        with worker(sqlite_url, BY_HAND) as client:
            slow_down(client)
            send = bare(channels.enter_context(grpc.insecure_channel(client.address)))
            calls = [send.future(RecommendRequest(placement="obedient")) for _ in range(100)]
            calls[20].result()
        codes = Counter(call.code().name for call in calls)
    assert codes["OK"] > 20 and codes.keys() <= {"OK", "UNAVAILABLE"}


def test_a_write_whose_answer_was_lost_is_retried_and_stored_once(sqlite_url):
    with worker(sqlite_url, BY_HAND) as client:
        store, failures = client.service.store, [Unavailable("the answer was lost")]
        commit = store.commit

        def forgetful(writes):
            committed = commit(writes)
            if failures:
                raise failures.pop()
            return committed

        store.commit = forgetful
        response = client.record_events(Event(user_id="ann", item_id="a") for _ in range(3))
        assert (response.accepted, response.duplicates) == (0, 3)
        assert client.get_user("ann").interaction_count == 3
