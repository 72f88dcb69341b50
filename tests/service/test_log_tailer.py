from support.stores import click, open_store, record
from thawline import config as configs
from thawline.service import Service


async def test_a_write_does_not_skip_what_another_process_wrote_just_before(sqlite_url):
    config = configs.parse("")
    config = config.model_copy(update={"storage": config.storage.at(sqlite_url)})
    async with Service(config) as service:
        await service.writer.record_events([click("1")])
        await service.writer.record_events([click("2")])
        with open_store(sqlite_url) as other:
            record(other, click("3", item="b"))
        await service.writer.record_events([click("4")])
        assert (await service.recommender.user("ann")).history.count == 4
        assert (await service.recommender.item("b")).bare
