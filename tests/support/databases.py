"""A pytest plugin: a fresh SQLite or PostgreSQL database for each test."""

import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from support.optional import require


def postgresql_binaries():
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    initdb = max(installed, key=lambda path: float(path.parts[-3]), default=shutil.which("initdb"))
    return initdb and Path(initdb).parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class PostgresqlServer:
    """A server of our own on loopback, which a test may stop, freeze and start."""

    def __init__(self, durable=False):
        self._binaries = postgresql_binaries()
        self._folder = Path(tempfile.mkdtemp(prefix="thawline-postgresql-"))
        self._durable = durable
        self._names = (f"test_{number}" for number in itertools.count())
        self._process = None
        self._account = {}
        self.port = free_port()
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self):
        options = [
            "--username=thawline",
            "--auth=trust",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        ]
        assert self._spawn("initdb", *options).wait() == 0, self._log()
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self._folder)

    def url(self, name):
        return f"postgresql://thawline@127.0.0.1:{self.port}/{name}"

    def start(self):
        if self._process:
            return None
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": self._durable,
        }
        self._process = self._spawn("postgres", *(f"--{k}={v}" for k, v in settings.items()))
        deadline = time.monotonic() + 60
        while True:
            with suppress(psycopg.OperationalError):
                return self._execute("SELECT 1")
            assert self._process.poll() is None and time.monotonic() < deadline, self._log()
            time.sleep(0.05)

    def stop(self):
        if self._process:
            self.thaw()
            self._process.send_signal(signal.SIGINT)  # a fast shutdown, which drops clients
            self._process.wait()
            self._process = None

    def freeze(self):
        self._signal(signal.SIGSTOP)

    def thaw(self):
        self._signal(signal.SIGCONT)

    @contextmanager
    def database(self):
        name = next(self._names)
        self._execute(f"CREATE DATABASE {name}")
        try:
            yield self.url(name)
        finally:
            self.start()
            self.thaw()
            self._execute(f"DROP DATABASE {name} WITH (FORCE)")

    def _signal(self, number):
        # Each backend leads a process group of its own, so they are found by their parent.
        self._process.send_signal(number)
        for child in _children(self._process.pid):
            with suppress(ProcessLookupError):
                os.kill(child, number)

    def _spawn(self, program, *options):
        command = [self._binaries / program, "-D", self._folder / "data", *options]
        with (self._folder / "log").open("ab") as log:
            return subprocess.Popen(
                command, cwd=self._folder, stdout=log, stderr=log, **self._account
            )

    def _execute(self, sql):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(sql)

    def _log(self):
        return (self._folder / "log").read_text()


@contextmanager
def pgbouncer(server, url):
    """Gives the URL of the same database through PgBouncer in transaction mode."""
    program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
    require(program, "PgBouncer is not installed")
    port, config = free_port(), server._folder / "pgbouncer.ini"
    config.write_text(f"""
[databases]
* = host=127.0.0.1 port={server.port} user=thawline
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
""")
    pooled = url.replace(f":{server.port}/", f":{port}/")

    def is_up():
        with suppress(psycopg.OperationalError), psycopg.connect(pooled):
            return True

    with subprocess.Popen([program, "--quiet", config], **server._account) as process:
        try:
            while not is_up():
                assert process.poll() is None
                time.sleep(0.05)
            yield pooled
        finally:
            process.kill()


def _children(parent):
    listed = subprocess.run(["pgrep", "-P", str(parent)], capture_output=True, check=False)
    return map(int, listed.stdout.split())


@pytest.fixture(autouse=True, scope="session")
def _no_ambient_database():
    """The variable overrides every config, so tests would write to a developer's own database."""
    os.environ.pop("THAWLINE_DATABASE_URL", None)


@pytest.fixture(scope="session")
def postgresql():
    require(postgresql_binaries(), "PostgreSQL is not installed")
    with PostgresqlServer() as server:
        yield server


@pytest.fixture
def postgresql_url(postgresql):
    with postgresql.database() as url:
        yield url


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'state' / 'thawline.db'}"


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    return request.getfixturevalue(f"{request.param}_url")
