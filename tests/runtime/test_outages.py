"""A worker whose model store or database does not answer."""

import asyncio
import threading

import pytest

from support.probes import Tally
from support.s3 import silent_s3
from support.servers import eventually, stock, worker
from support.sites import BY_HAND, Site, check_ids
from support.stores import exposure, open_store
from thawline import config
from thawline.domain.errors import Unavailable
from thawline.domain.shared_state import SharedBytes
from thawline.service import loader
from thawline.service.config_file import ConfigFile
from thawline.service.exposures import ExposureLog
from thawline.store.model_backends import LocalBackend


def refuse(*_):
    raise Unavailable("no answer")


def test_serving_starts_and_goes_on_without_the_model_store(tmp_path, monkeypatch):
    site = Site(tmp_path)
    with worker(site.url, BY_HAND) as client:
        stock(client)
    version = site.publish()
    monkeypatch.setattr(LocalBackend, "names", refuse)
    with worker(site.url, BY_HAND) as client:
        check_ids(client.recommend("u1"))
        assert (client.status().model_version, client.status().problems) == ("", ["no answer"])
        monkeypatch.undo()
        eventually(lambda: client.status().model_version == version)
        assert not client.status().problems
        monkeypatch.setattr(LocalBackend, "names", refuse)
        eventually(lambda: client.status().problems)
        assert client.recommend("u1").items[0].source == "default"
        monkeypatch.undo()

        # A model that is retired, unlike one that is lost, must stop serving.
        client.service.models.retire_before(10**9)
        eventually(lambda: not client.status().model_version)


def test_a_silent_s3_endpoint_holds_a_start_only_for_the_timeout(sqlite_url):
    with (
        silent_s3() as url,
        worker(sqlite_url, BY_HAND + f'[storage]\nmodels = "{url}"\ntimeout = 1') as client,
    ):
        stock(client)
        check_ids(client.recommend("u1"))
        assert client.status().problems == [
            "cannot use the model store models: it did not answer in time"
        ]


def test_exposures_wait_for_the_database(sqlite_url):
    with worker(sqlite_url, BY_HAND) as client:
        exposures, tries = client.service.store.exposures, []
        exposures.append = lambda *_: refuse(tries.append(1))
        request_id = client.recommend("ann").request_id
        eventually(lambda: tries)
        del exposures.append
        (kept,) = eventually(lambda: exposures.recent(0, 0, "", 10)[1])
        assert kept.request_id == request_id


@pytest.mark.parametrize("commits", [False, True])
def test_a_write_of_exposures_that_hangs_and_fails_stores_each_once(database_url, commits):
    async def check():
        log, append, given_up = ExposureLog(store), store.exposures.append, threading.Event()

        def hang(*arguments):
            given_up.wait()
            refuse(commits and append(*arguments))

        store.exposures.append = hang
        log.add(exposure(request_id="first"))
        with pytest.raises(TimeoutError):  # as a merge does, which flushes within its deadline
            await asyncio.wait_for(log.flush(), 0.05)
        given_up.set()
        del store.exposures.append
        log.add(exposure(request_id="second"))
        await log.flush()

    with open_store(database_url) as store:
        asyncio.run(check())
        stored = store.exposures.recent(0, 0, "", 10)[1]
    assert [each.request_id for each in stored] == ["first", "second"]


def test_a_load_that_hangs_names_its_plugin(sqlite_url, monkeypatch, caplog):
    def is_named():  # other tests may have left plugins stuck on their threads
        return any("still loading" in line and "tally" in line for line in caplog.messages)

    def setup(self):
        eventually(is_named)

    monkeypatch.setattr(loader, "_SLOW_LOAD", 0.05)
    monkeypatch.setattr(Tally, "setup", setup)
    with caplog.at_level("INFO", "thawline"), worker(sqlite_url, BY_HAND):
        assert is_named()


def test_an_edit_is_judged_again_although_another_worker_has_accepted_it(tmp_path):
    path, accepted, running = tmp_path / "edited", SharedBytes(b"", 100), config.parse("")
    quick, hindered = ConfigFile(path, accepted), ConfigFile(path, accepted)
    path.write_text("[training]\nkeep = 2")
    for file in (quick, hindered):
        assert not file.edit(running) and file.edit(running)
    quick.accept(0)
    hindered.retry_edit()
    assert hindered.edit(running).training.keep == 2
