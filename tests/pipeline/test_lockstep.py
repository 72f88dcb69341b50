import asyncio
from contextvars import ContextVar

import pytest

from support.servers import ids, stock, worker
from thawline.client import RecommendRequest
from thawline.pipeline import lockstep
from thawline.pipeline.lockstep import Lockstep, give_way


async def steps(name, taken, count=2, error=None):
    for step in range(count):
        taken.append(f"{name}{step}")
        await give_way()
    if error:
        raise error
    return name


async def test_work_that_joins_together_takes_each_step_in_turn():
    together, taken = Lockstep(), []
    results = await asyncio.gather(
        together.run(steps("a", taken, 3)), together.run(steps("b", taken))
    )
    assert [result for result, _ in results] == ["a", "b"]
    assert taken == ["a0", "b0", "a1", "b1", "a2"]


async def test_a_crowd_goes_a_few_at_a_time():
    together, taken = Lockstep(), []
    await asyncio.gather(*(together.run(steps(f"{name}:", taken)) for name in range(500)))
    assert len(taken) == 1_000
    assert taken.index("0:1") <= 64


def test_work_on_its_own_never_pauses():
    with pytest.raises(StopIteration):
        steps("a", []).send(None)


@pytest.mark.parametrize("error", [KeyError, asyncio.CancelledError])
async def test_one_that_fails_or_is_cancelled_leaves_the_others_alone(error):
    together, taken = Lockstep(), []
    failing = together.run(steps("a", taken, 1, error))
    together.run(steps("b", taken)).cancel()
    assert (await together.run(steps("c", taken)))[0] == "c"
    assert taken == ["a0", "c0", "c1"]
    with pytest.raises(error):
        await failing


async def test_each_keeps_its_own_context_and_time(monkeypatch):
    clock, owner = [0.0], ContextVar("owner")
    monkeypatch.setattr(lockstep.time, "perf_counter", lambda: clock[0])

    async def work(seconds):
        clock[0] += seconds
        await give_way()
        clock[0] += seconds
        return owner.get()

    together, running = Lockstep(), []
    for name, seconds in ("quick", 1), ("slow", 50):
        owner.set(name)
        running.append(together.run(work(seconds)))
    assert await asyncio.gather(*running) == [("quick", 2), ("slow", 100)]


def test_a_batch_gets_the_lists_that_its_users_get_alone(sqlite_url):
    with worker(sqlite_url, "[placements.default]\nfatigue = 0") as client:
        stock(client)
        users = [f"u{number}" for number in range(20)]
        alone = [client.recommend(user_id).items for user_id in users]
        requests = [RecommendRequest(user_id=user_id) for user_id in users]
        batch = client.batch_recommend(requests).responses
    assert [response.items for response in batch] == alone
    assert len({tuple(ids(response)) for response in batch}) > 10
