import asyncio
import os
import sys
import threading

import pytest

from thawline.rpc import rush

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="this scheduling is Linux's")


async def test_threads_wait_their_turn_only_while_the_loop_fills_a_core(monkeypatch):
    leave = threading.Event()
    (other := threading.Thread(target=leave.wait)).start()
    clocks, shares = [0.0, 0.0, 0.0], []

    def advance():
        clocks[:] = (now + share for now, share in zip(clocks, shares, strict=True))
        return tuple(clocks)

    async def policy_at(worker, loop):
        shares[:] = 1, worker, loop
        for _ in range(5):
            await asyncio.sleep(0)
        assert os.sched_getscheduler(0) == os.SCHED_OTHER
        return os.sched_getscheduler(other.native_id)

    monkeypatch.setattr(rush, "_LOOK_EVERY", 0)
    monkeypatch.setattr(rush, "_clocks", advance)
    watching = asyncio.create_task(rush.Rush().watch())
    try:
        assert await policy_at(0.3, 0.2) == os.SCHED_OTHER
        assert await policy_at(1.0, 0.8) == os.SCHED_BATCH
        assert await policy_at(0.9, 0.7) == os.SCHED_OTHER  # beside a trainer
        assert await policy_at(1.0, 0.4) == os.SCHED_OTHER  # while a model loads
        assert await policy_at(1.0, 0.8) == os.SCHED_BATCH
        watching.cancel()
        assert await policy_at(1.0, 0.8) == os.SCHED_OTHER
    finally:
        watching.cancel()
        leave.set()
