import asyncio

from thawline.rpc.convoy import Convoy


async def test_calls_that_follow_closely_set_off_together():
    convoy, departures = Convoy(), []
    for _ in range(20):
        departures.append(convoy.join())
        await asyncio.sleep(0)
    assert not any(departure.done() for departure in departures)
    departures[3].cancel()
    await departures[0]
    assert all(departure.done() for departure in departures)


async def test_an_endless_queue_still_moves():
    convoy = Convoy()
    first = convoy.join()
    for _ in range(100):
        convoy.join()
        await asyncio.sleep(0)
    assert first.done()


async def test_lone_calls_seldom_wait():
    convoy, waits = Convoy(), 0
    for _ in range(80):
        if departure := convoy.join():
            await departure
            waits += 1
    assert waits == 10
