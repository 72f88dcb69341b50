"""A disk that is really full: a small tmpfs, which takes root to mount."""

import errno
import os
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc
import psycopg
import pytest

from support.servers import eventually, stock, thawline
from support.sites import BY_HAND, Site, attempt, check_ids
from thawline.client import Event

pytestmark = pytest.mark.slow


@pytest.fixture
def disk():
    with tempfile.TemporaryDirectory(prefix="thawline-disk-") as folder:
        mount = ["mount", "-t", "tmpfs", "-o", "size=40m,mode=777", "tmpfs", folder]
        if subprocess.run(mount, capture_output=True, check=False).returncode:
            pytest.skip("mounting a tmpfs is not allowed")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", folder], check=True)


@contextmanager
def filled(disk):
    with (disk / "filler").open("wb", buffering=0) as filler, pytest.raises(OSError) as full:
        while True:
            filler.write(bytes(1 << 16))
    assert full.value.errno == errno.ENOSPC
    yield
    (disk / "filler").unlink()


@contextmanager
def postgresql_on(disk, server):
    (disk / "tables").mkdir()
    if os.geteuid() == 0:
        subprocess.run(["chown", "nobody", disk / "tables"], check=True)
    with psycopg.connect(server.url("postgres"), autocommit=True) as admin:
        admin.execute(f"CREATE TABLESPACE small LOCATION '{disk}/tables'")
        admin.execute("CREATE DATABASE cramped TABLESPACE small")
        try:
            yield server.url("cramped")
        finally:
            admin.execute("DROP DATABASE cramped WITH (FORCE)")
            admin.execute("DROP TABLESPACE small")


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_writes_and_training_say_so_and_the_model_serves(request, tmp_path, disk, kind):
    with ExitStack() as stack:
        url = f"sqlite:///{disk}/thawline.db"
        if kind == "postgresql":
            url = stack.enter_context(postgresql_on(disk, request.getfixturevalue(kind)))
        config = BY_HAND + f'[storage]\nmodels = "{disk}/models"'
        site = stack.enter_context(Site(tmp_path, url, config))
        stock(site.client)
        site.await_model(version := site.publish())
        events = [Event(event_id=f"e{n}", user_id="late", item_id="i1") for n in range(10_000)]
        with filled(disk):
            with pytest.raises(grpc.RpcError, match="is full; free some space") as refusal:
                site.client.record_events(events)
            assert refusal.value.code() is grpc.StatusCode.UNAVAILABLE
            training = thawline(tmp_path, "train", env=site.env | {"THAWLINE_DATABASE_URL": url})
            assert training.returncode == 1
            assert "is full; free some space" in training.stderr.splitlines()[-1]
            check_ids(response := site.client.recommend("u1"))
            assert response.items[0].source == "default"
            assert site.client.status().model_version == version
        again = eventually(lambda: attempt(site.client.record_events, events))
        assert again.accepted + again.duplicates == 10_000  # the first parts may have fitted
        assert site.client.get_user("late").interaction_count == 10_000
