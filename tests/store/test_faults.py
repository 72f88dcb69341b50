import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

from support.databases import PostgresqlServer, free_port, pgbouncer
from support.servers import eventually
from support.stores import click, exposure, open_store, record
from thawline.domain.errors import Unavailable


@contextmanager
def killed_at_the_end(script, url):
    opening = """
import sys
from thawline.config.storage import StorageSettings
from thawline.domain.records import Event
from thawline.domain.writes import RecordEvents
from thawline.store import Store
store = Store.open(StorageSettings(url=sys.argv[1]))
"""
    command = [sys.executable, "-u", "-c", opening + script, url]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            yield child
        finally:
            child.kill()


def test_a_reader_sees_every_event_of_concurrent_writers_once(store, database_url):
    def send(writer):
        with open_store(database_url) as own:
            batches = [[click(f"{writer}-{n}", item=str(n)), click(f"all-{n}")] for n in range(20)]
            spent = sum(own.spend("llm", "today", 1, 10) for _ in range(3))
            return sum(record(own, *batch).accepted for batch in batches), spent

    position, seen = 0, []
    with ThreadPoolExecutor(8) as pool:
        writers = [pool.submit(send, writer) for writer in range(8)]
        while not all(writer.done() for writer in writers) or position < store.head():
            entries = store.read(position, position, 7)
            position = entries.position
            seen += [event.position for event in entries.events]
    accepted, spent = map(sum, zip(*(writer.result() for writer in writers), strict=True))
    assert (accepted, spent) == (180, 10)
    assert seen == sorted(set(seen)) and len(seen) == 180
    assert [item.number for item in store.items()] == list(range(21))


def test_a_busy_writer_starves_nobody_and_its_death_loses_nothing(store, database_url):
    script = """
with store.lease("training"):
    for batch in range(3000):
        events = [Event(f"{batch}-{n}", "busy", "a", "click", batch) for n in range(200)]
        store.write([RecordEvents(events)])
        print(batch + 1)
"""
    with killed_at_the_end(script, database_url) as child:
        child.stdout.readline()
        with store.lease("training") as held, store.lease("housekeeping") as other:
            assert (held, other) == (False, True)
        for n in range(10):
            record(store, click(f"small-{n}"))
        assert child.poll() is None
        child.kill()
        acknowledged = max([1, *map(int, child.stdout)])
    record(store, click("after"))
    assert store.count_events() - 11 in (200 * acknowledged, 200 * (acknowledged + 1))

    def can_take_the_lease():
        with store.lease("training") as held:
            return held

    # PostgreSQL frees a dead client's locks only once it has noticed the closed socket.
    eventually(can_take_the_lease, 20)
    assert can_take_the_lease()


def test_a_stuck_writer_makes_writes_unavailable_but_not_reads(store, database_url):
    with open_store(database_url, timeout=0.3) as other:
        with store.database.writing():
            assert other.head() == 0
            with pytest.raises(Unavailable):
                record(other, click("1"))
        assert record(other, click("1")).accepted == 1


@pytest.mark.parametrize(("fail", "recover"), [("stop", "start"), ("freeze", "thaw")])
def test_postgresql_going_away_and_coming_back(postgresql, postgresql_url, fail, recover):
    with open_store(postgresql_url, timeout=1) as store:
        record(store, click("1"))
        getattr(postgresql, fail)()
        for call in (lambda: record(store, click("2")), store.head):
            with pytest.raises(Unavailable):
                call()
        getattr(postgresql, recover)()
        assert record(store, click("1"), click("2")).accepted == 1


def test_a_restart_between_calls_goes_unnoticed(postgresql, postgresql_url):
    with open_store(postgresql_url) as store:
        postgresql.stop()
        postgresql.start()
        assert record(store, click("1")).accepted == 1


def test_a_read_that_times_out_leaves_no_statement_behind(postgresql_url):
    with open_store(postgresql_url, timeout=0.3) as store, psycopg.connect(postgresql_url) as other:
        other.execute("LOCK TABLE log")
        with pytest.raises(Unavailable):
            store.head()
        eventually(
            lambda: not other.execute("SELECT 1 FROM pg_locks WHERE NOT granted").rowcount, 20
        )


def test_pgbouncer_in_transaction_mode_works_and_nothing_leaks(postgresql, postgresql_url):
    with (
        pgbouncer(postgresql, postgresql_url) as url,
        open_store(url) as one,
        open_store(url) as other,
        psycopg.connect(url, autocommit=True, prepare_threshold=None) as bystander,
    ):
        for n, store in enumerate([one, other] * 10):
            assert (
                record(store, click(f"{n} a", item=str(n)), click(f"{n} b", time=-n)).accepted == 2
            )
            store.exposures.append([exposure(experiment="x", variant="A")], "w")
            with store.lease("training") as held, one.lease("training") as twice:
                assert (held, twice) == (True, False)
                holding = "SELECT 1 FROM pg_stat_activity WHERE state ~ 'idle'"
                assert not bystander.execute(f"{holding} AND backend_xmin IS NOT NULL").rowcount
            changed = "SELECT name FROM pg_settings WHERE setting != reset_val"
            assert not bystander.execute(f"{changed} AND name ~ 'timeout|commit'").fetchall()
        assert (other.count_events(), len(other.exposures.latest(100))) == (40, 20)


def test_of_several_hosts_the_one_that_is_up_and_writable_is_used(postgresql, postgresql_url):
    with PostgresqlServer() as replica:
        name = postgresql_url.rpartition("/")[2]
        with psycopg.connect(replica.url("postgres"), autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name}")
            admin.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        hosts = ",".join(f"127.0.0.1:{n}" for n in (free_port(), replica.port, postgresql.port))
        with open_store(f"postgresql://thawline:a,b@{hosts}/{name}?sslmode=disable") as store:
            assert store.database.name == f"postgresql://thawline:***@{hosts}/{name}"
            record(store, click("1"))
            store.exposures.append([exposure()], "w")
    with open_store(postgresql_url) as store:
        assert (store.count_events(), len(store.exposures.latest(100))) == (1, 1)


def test_checkpoints_are_left_to_the_caller_of_checkpoint(sqlite_url):
    with open_store(sqlite_url) as store:
        before = store.database.path.stat().st_size
        for n in range(30):
            record(
                store, *(click(f"{n} {i}", str(i), context={"a": "x" * 999}) for i in range(100))
            )
        assert store.database.path.stat().st_size == before
        store.checkpoint()
        assert store.database.path.stat().st_size > 3_000_000


def test_a_full_sqlite_database_says_so_and_recovers(sqlite_url):
    events = [click(str(n)) for n in range(5_000)]
    with open_store(sqlite_url) as store:
        with store.database.reading() as session:
            session.driver.execute("PRAGMA max_page_count = 60")  # fails as a full disk does
        with pytest.raises(Unavailable, match=r"disk .* is full"):
            record(store, *events)
        assert store.head() == 0
    with open_store(sqlite_url) as store:
        assert record(store, *events).accepted == 5_000
