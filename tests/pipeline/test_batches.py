"""Requests that are answered together get what they would get alone."""

import asyncio
import inspect
import threading

from support.servers import ids, stock, worker
from thawline import config as configs
from thawline.client import RecommendRequest
from thawline.domain.batcher import Batcher
from thawline.domain.records import ItemPatch
from thawline.pipeline import Request, RequestContext, recommend
from thawline.pipeline.answering import answer_for
from thawline.service import Service
from thawline.testing import Sandbox
from thawline.testing.contract import populate


def routed(plugin, placement="default"):
    return f"""
        [strategies.mine]
        plugin = "support.plugins:{plugin}"
        timeout = 60
        [placements.{placement}]
        routes = [{{ name = "all", use = "mine" }}]
        fallback = ["popular"]
    """


def test_a_route_is_asked_once_and_a_bad_query_fails_alone():
    with Sandbox(routed("Together")) as sandbox:
        populate(sandbox)
        sandbox.recommend_many([Request("a"), Request("b"), Request("c")])
        assert sandbox.engine.plugins["mine"].plugin.batches == [3]
        answers = sandbox.recommend_many([Request("a"), Request("bad"), Request("c")])
    assert [answer.reasons[0] for answer in answers[::2]] == ["a", "c"]
    assert [answer.degraded[:1] for answer in answers] == [[], ["mine raised KeyError"], []]
    assert len(answers[1].item_ids) == 10


def test_a_subclass_that_overrides_the_single_form_is_not_bypassed():
    with Sandbox(routed("Overriding")) as sandbox:
        populate(sandbox)
        answers = sandbox.recommend_many([Request("a"), Request("b")])
    assert {reason for answer in answers for reason in answer.reasons} == {"overridden"}


async def test_concurrent_requests_reach_a_thread_as_one_batch():
    sandbox = Sandbox(routed("TogetherOnAThread"))
    populate(sandbox)
    contexts = [
        RequestContext(sandbox.engine, Request(name), sandbox.user(name), sandbox.now)
        for name in "abc"
    ]
    answers = await asyncio.gather(*(recommend([context]) for context in contexts))
    sandbox.engine.close()
    assert [answer.reasons[0] for (answer,) in answers] == ["a", "b", "c"]
    assert sandbox.engine.plugins["mine"].plugin.batches == [3]


def test_a_waiting_plugin_holds_up_no_other_route(sqlite_url):
    with worker(sqlite_url, routed("Gated", "slow")) as client:
        stock(client)
        waiting = threading.Thread(target=client.recommend, kwargs={"placement": "slow"})
        waiting.start()
        plugin = client.service.engine.plugins["mine"].plugin
        assert plugin.entered.wait(60)
        assert len(client.recommend("u1").items) == 10
        assert waiting.is_alive()
        plugin.gate.set()
        waiting.join()


def test_a_batch_gets_the_lists_that_its_users_get_alone(sqlite_url):
    with worker(sqlite_url, "[placements.default]\nfatigue = 0") as client:
        stock(client)
        users = [f"u{number}" for number in range(20)]
        alone = [client.recommend(user_id).items for user_id in users]
        requests = [RecommendRequest(user_id=user_id) for user_id in users * 4]
        batch = client.batch_recommend(requests).responses
    assert [response.items for response in batch] == alone * 4
    assert len({tuple(ids(response)) for response in batch}) > 10


def batcher(batches, **options):
    async def run(jobs):
        batches.append(jobs)
        if "cancel" in jobs:
            raise asyncio.CancelledError
        return jobs

    return Batcher(run, **options)


async def test_jobs_that_follow_closely_share_a_batch_up_to_its_capacity():
    batches, futures = [], []
    together = batcher(batches, capacity=20, linger=3)
    for job in range(30):
        futures.append(together.submit(job))
        await asyncio.sleep(0)
    assert await asyncio.gather(*futures) == list(range(30))
    assert list(map(len, batches)) == [20, 10]


async def test_an_endless_stream_of_jobs_still_moves():
    together = batcher([], linger=3)
    first = together.submit(0)
    for job in range(100):
        last = together.submit(job)
        await asyncio.sleep(0)
    assert first.done()
    await last


async def test_a_cancelled_job_or_batch_leaves_the_others_alone():
    batches = []
    together = batcher(batches, capacity=1)
    together.submit("dropped").cancel()
    cancelled, kept = together.submit("cancel"), together.submit("kept")
    assert await kept == "kept"
    assert cancelled.cancelled() and batches == [["cancel"], ["kept"]]


async def test_jobs_that_were_given_up_on_do_not_pile_up_behind_a_stuck_batch():
    together = Batcher(lambda jobs: asyncio.Event().wait())
    together.submit("stuck")
    await asyncio.sleep(0)
    for job in range(100):
        together.submit(job).cancel()
    assert len(together._waiting) == 1
    together._task.cancel()


async def test_a_fault_of_the_host_fails_only_the_call_that_met_it(sqlite_url, monkeypatch):
    def answer(context, usual=answer_for):
        return 1 / 0 if context.request.user_id == "bad" else usual(context)

    config = configs.parse("")
    async with Service(
        config.model_copy(update={"storage": config.storage.at(sqlite_url)})
    ) as site:
        await site.writer.upsert_items([ItemPatch("a")])
        await asyncio.gather(*map(site.recommender.user, ("good", "bad")))
        monkeypatch.setattr(inspect.getmodule(recommend), "answer_for", answer)
        calls = (site.recommender.recommend(Request(name)) for name in ("good", "bad"))
        good, bad = await asyncio.gather(*calls, return_exceptions=True)
    assert good.item_ids == ["a"] and isinstance(bad, ZeroDivisionError)
