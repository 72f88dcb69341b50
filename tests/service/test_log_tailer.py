from support.stores import click, open_store, record
from thawline import config as configs
from thawline.domain.records import UserPatch
from thawline.domain.shared_state import SharedWorkerState
from thawline.service import Service


def config_at(url):
    config = configs.parse("")
    return config.model_copy(update={"storage": config.storage.at(url)})


async def test_a_write_does_not_skip_what_another_process_wrote_just_before(sqlite_url):
    async with Service(config_at(sqlite_url)) as service:
        await service.writer.record_events([click("1")])
        await service.writer.record_events([click("2")])
        with open_store(sqlite_url) as other:
            record(other, click("3", item="b"))
        await service.writer.record_events([click("4")])
        assert (await service.recommender.user("ann")).history.count == 4
        assert (await service.recommender.item("b")).bare


async def test_every_worker_gets_a_new_profile_and_keeps_the_history(database_url):
    config, shared = config_at(database_url), SharedWorkerState(2)
    async with (
        Service(config, shared=shared) as writing,
        Service(config, shared=shared, worker=1) as other,
    ):
        await writing.writer.record_events([click("1"), click("2", "visitor")])
        await writing.writer.merge_users("visitor", "ann")
        before = [await each.recommender.user("visitor") for each in (writing, other)]
        await writing.writer.upsert_users([UserPatch("visitor", {"city": "Oslo"}, ["jazz"])])
        for service, old in zip((writing, other), before, strict=True):
            for user_id in "ann", "visitor":
                new = await service.recommender.user(user_id)
                assert (new.profile, new.interests) == ({"city": "Oslo"}, ("jazz",))
                assert new.history is old.history and new.history.count == 2
