import asyncio
from types import SimpleNamespace

from support.stores import exposure, open_store
from thawline.domain import clock
from thawline.service.exposures import ExposureLog


async def test_a_new_worker_reads_each_recent_list_once_and_serves_in_between(sqlite_url):
    with open_store(sqlite_url) as store:
        users = [f"u{number}" for number in range(6_000)]
        store.exposures.append([exposure(user, time=clock.now()) for user in users], "other")
        log, shown = ExposureLog(store), []
        engine = SimpleNamespace(recently_shown=SimpleNamespace(add=shown.append))
        sharing = asyncio.create_task(log.share(engine))
        while not sharing.done():
            before = len(shown)
            await asyncio.sleep(0)
            assert len(shown) - before <= 1_000
        await log.share(engine)
        assert [each.user_id for each in shown] == users
