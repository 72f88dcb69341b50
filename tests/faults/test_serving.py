"""Faults that a server must serve through. They share one server for each kind of database."""

import os
import resource
import shutil
import signal
from contextlib import ExitStack, contextmanager

import grpc
import pytest

from support.servers import eventually, ids, stock
from support.sites import BY_HAND, Site, attempt, check_ids, meanwhile, placement
from support.stores import open_store
from thawline.client import Event, Item
from thawline.store import schema

FAULTS = ("raise", "hang", "junk", "none", "ragged")
CONFIG = (
    BY_HAND
    + "".join(placement(fault, "plugins:Faulty", fault=fault) for fault in FAULTS)
    + placement("tested", "probes:Obedient")
    + """
[storage]
timeout = 5

[experiments.trial]
placement = "tested"
variants = [{ name = "a", weight = 50 }, { name = "b", weight = 50, use = { all = "plain" } }]
"""
)


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def site(request, tmp_path_factory):
    with ExitStack() as stack:
        server = request.getfixturevalue("postgresql") if request.param == "postgresql" else None
        url = server and stack.enter_context(server.database())
        folder = tmp_path_factory.mktemp("site")
        site = stack.enter_context(Site(folder, url, CONFIG, env={"FIT_WAITS_FOR": "go"}))
        site.postgresql = server
        stock(site.client)
        site.await_model(site.publish())
        yield site


def serves_its_model(site):
    response = site.client.recommend("u1")
    check_ids(response)
    return {item.source for item in response.items} == {"default"}


def write_is_refused(client, event):
    with pytest.raises(grpc.RpcError) as refusal:
        client.record_events([event])
    assert refusal.value.code() is grpc.StatusCode.UNAVAILABLE
    return refusal.value.details()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_plugin_costs_neither_a_full_list_nor_other_routes(site, fault):
    for _ in range(2):  # the second call finds a hung plugin's thread still busy
        response = site.client.recommend("u1", placement=fault)
        check_ids(response)
        assert fault in response.degraded
        assert set(ids(response)) <= {f"i{n}" for n in range(60)}
    assert not site.client.recommend("u1").degraded


def test_the_supervisor_checkpoints_what_workers_write(site):
    if site.postgresql:
        pytest.skip("PostgreSQL does so itself")
    site.client.record_events(Event(user_id="checkpointed", item_id="i1") for _ in range(300))
    eventually(lambda: b"checkpointed" in (site.folder / ".thawline/thawline.db").read_bytes(), 30)


@pytest.mark.parametrize(("fail", "recover"), [("stop", "start"), ("freeze", "thaw")])
def test_postgresql_goes_away_and_comes_back(site, fail, recover):
    if not site.postgresql:
        pytest.skip("SQLite has no server; a held lock is its like")
    client, worker = site.connect(timeout=15), site.client.status().process_id
    event = Event(event_id=fail, user_id=fail, item_id="i1")
    seen = {f"i{n}" for n in range(3, 15)}
    assert client.get_user("u1").interaction_count == 12
    getattr(site.postgresql, fail)()
    try:
        check_ids(client.recommend("a stranger"))
        eventually(lambda: not client.status().database_reachable)
        response = client.recommend("u1", placement="obedient", count=48)
        assert len(response.items) == 48 and not seen & set(ids(response))
        assert "database" in response.degraded
        unsound = client.recommend(f"during {fail}", placement="tested")
        write_is_refused(client, event)
    finally:
        getattr(site.postgresql, recover)()
    assert eventually(lambda: attempt(client.record_events, [event])).accepted == 1
    assert not client.recommend(f"after {fail}", placement="tested").degraded
    assert client.status().process_id == worker
    with open_store(site.url) as store:

        def enrolled():
            with store.database.reading() as session:
                return {row[1] for row in session.rows(schema.enrolments.select())}

        def exposures():
            return store.exposures.recent(0, 0, "", 100_000)[1]

        # Exposures are written in order, each a moment after its enrolment.
        eventually(lambda: f"after {fail}" in {each.user_id for each in exposures()})
        assert f"after {fail}" in enrolled() and f"during {fail}" not in enrolled()
        (kept,) = [each for each in exposures() if each.request_id == unsound.request_id]
    assert (kept.degraded, kept.experiment, kept.variant) == (True, "", "")


@pytest.mark.slow
def test_a_frozen_writer_stops_writes_but_no_lists(site):
    event = Event(event_id="held", user_id="held", item_id="i1")
    with open_store(site.url) as store, store.database.writing(no_timeout=True):
        write_is_refused(site.connect(timeout=120), event)
        assert serves_its_model(site)
    assert site.client.record_events([event]).accepted == 1


@contextmanager
def files_cannot_grow(pid, size):
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


def test_sqlite_cannot_write(site):
    if site.postgresql or not hasattr(resource, "prlimit"):
        pytest.skip("needs SQLite on Linux; test_disk.py fills a real disk")
    event = Event(event_id="no room", user_id="no room", item_id="i1")
    with files_cannot_grow(site.client.status().process_id, 1):
        assert "thawline.db" in write_is_refused(site.client, event)
        assert serves_its_model(site)
    assert site.client.record_events([event]).accepted == 1


def test_a_model_file_cut_short_is_passed_over(site):
    def cut(staging):
        (file,) = staging.rglob("*.bin")
        os.truncate(file, 10)

    good, bad = site.client.status().model_version, site.publish(cut)
    (problem,) = eventually(lambda: site.client.status().problems)
    assert f"model version {bad} is refused" in problem and ".bin" in problem
    assert site.client.status().model_version == good
    assert serves_its_model(site)
    site.await_model(site.publish())
    assert not site.client.status().problems


def test_the_model_serves_on_when_its_folder_goes(site):
    folder = site.folder / ".thawline/models"
    version = site.client.status().model_version
    shutil.move(folder, site.folder / "elsewhere")
    try:
        (problem,) = eventually(lambda: site.client.status().problems)
        assert f"model {version} has gone" in problem
        assert serves_its_model(site)
    finally:
        shutil.copytree(site.folder / "elsewhere", folder, dirs_exist_ok=True)
    eventually(lambda: not site.client.status().problems)


@pytest.mark.slow
def test_a_killed_trainer_leaves_the_last_model_and_the_way_free(site):
    version, pids = site.client.status().model_version, site.folder / "go.pids"
    site.client.train()
    _fit, trainer = eventually(lambda: pids.exists() and pids.read_text().split(), 600)
    os.kill(int(trainer), signal.SIGKILL)
    eventually(lambda: site.logged("the trainer ended with exit status -9"))
    assert site.client.status().model_version == version
    assert serves_its_model(site)
    (site.folder / "go").touch()
    site.client.train()
    eventually(lambda: site.client.status().model_version != version, 600)
    assert serves_its_model(site)


@pytest.mark.parametrize("swaps", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_swaps_and_reloads_fail_no_call_and_confuse_no_id(site, swaps):
    gone = set()
    # A bare channel, since the client's retries would hide a failed call.
    client = site.connect()
    client.channel.close()
    client.channel = grpc.insecure_channel(site.address)

    def churn(turn):
        client.upsert_items([Item(item_id=f"passing {swaps}-{turn}")])
        if turn >= 20:
            client.delete_items([item_id := f"passing {swaps}-{turn - 20}"])
            gone.add(item_id)

    def ask(turn):
        deleted = set(gone)
        response = client.recommend(f"u{turn % 20}")
        check_ids(response)
        assert not deleted & set(ids(response))

    with meanwhile(churn, ask, ask):
        for swap in range(swaps):
            version, route = site.publish(), f"route{swaps}_{swap}"
            site.configure(CONFIG.replace('"all", use = "default"', f'"{route}", use = "default"'))
            site.await_model(version)
            eventually(lambda route=route: client.recommend("u1").route == route)
    assert serves_its_model(site)
