"""Server processes that start quickly, can be killed, and say what they know."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import grpc

from support.servers import eventually
from support.stores import open_store
from thawline import config as configs
from thawline.client import Client
from thawline.runtime.child import ChildServer
from thawline.store import ModelStore, PartInfo
from thawline.training.schedule import digests

TESTS = Path(__file__).parents[1]
WITH_TEST_PLUGINS = {"PYTHONPATH": os.pathsep.join(sys.path)}


def placement(name, plugin, **options):
    """A strategy, and a placement of the same name that uses it."""
    pairs = "".join(f"{key} = {value!r}\n" for key, value in options.items())
    return f"""
[strategies.{name}]
plugin = "support.{plugin}"
{pairs}
[placements.{name}]
routes = [{{ name = "all", use = "{name}" }}]
fallback = ["plain"]
rerank = []
"""


# No built-in is reached, so there are no kernels of theirs to load.
LIGHT = (
    '[strategies.plain]\nplugin = "support.probes:Obedient"\n'
    + placement("default", "probes:Naming")
    + placement("similar", "probes:Obedient")
    + placement("tally", "probes:Tally")
    + placement("obedient", "probes:Obedient")
    + placement("patient", "probes:Patient")
)
BY_HAND = LIGHT + "[training]\nauto = false\n"


class Site:
    """`thawline serve` in a folder. It keeps its port over restarts."""

    def __init__(self, folder, url=None, config=BY_HAND, workers=1, env=(), **client):
        folder.mkdir(exist_ok=True)
        self.folder, self.config, self.workers = folder, config, workers
        self.url = url or f"sqlite:///{folder}/.thawline/thawline.db"
        self.env = WITH_TEST_PLUGINS | dict(env)
        self._client_options = {"timeout": 60, **client}
        self._clients, self._port = [], "0"
        self.configure(config)

    def __enter__(self):
        self.start()
        self.client = self.connect()
        return self

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        self.server.stop()

    def configure(self, config):
        (self.folder / "thawline.toml").write_text(config)

    def start(self):
        flags = "--port", self._port, "--workers", str(self.workers)
        env = self.env | {"THAWLINE_DATABASE_URL": self.url}
        self.server = ChildServer(self.folder, *flags, env=env).__enter__()
        self.address, self.console = self.server.address, self.server.console
        self._port = self.address.rpartition(":")[2]

    def kill(self):
        """Every process of the server, with no chance to tidy up."""
        pid = self.server.process.pid
        listed = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, check=False)
        for each in (pid, *map(int, listed.stdout.split())):
            with suppress(ProcessLookupError):
                os.kill(each, signal.SIGKILL)
        self.server.process.communicate()

    def connect(self, **options):
        self._clients.append(Client(self.address, **self._client_options | options))
        return self._clients[-1]

    def each_worker(self):
        """A client of each worker, by process id."""
        found = {}

        def connect():
            client = self.connect()
            status = attempt(client.status)
            if not status or found.setdefault(status.process_id, client) is not client:
                self._clients.pop().close()
            return len(found) == self.workers

        eventually(connect, 300)
        return found

    def logged(self, words):
        lines = self.server.log.read_text().splitlines(keepends=True)
        entries = [json.loads(line) for line in lines if line[0] + line[-2:] == "{}\n"]
        return [entry for entry in entries if words in entry["message"]]

    @contextmanager
    def models(self):
        with open_store(self.url) as store:
            storage = configs.parse(self.config).storage
            default = {"models": storage.models or str(self.folder / ".thawline/models")}
            yield store, ModelStore(storage.model_copy(update=default), store)

    def publish(self, damage=lambda staging: None):
        """What a training would publish for `Naming`, without the wait."""
        with self.models() as (store, models), models.staging() as staging:
            position, ids = store.head(), [item.item_id for item in store.items()]
            models.save_part(staging, "default", {"ids": ids, "padding": bytes(1_000)})
            damage(staging)
            part = PartInfo(position, digests(configs.parse(self.config))["default"])
            return str(models.publish(staging, {"default": part}).number)

    def await_model(self, version):
        clients = self.each_worker().values()
        eventually(lambda: all(each.status().model_version == version for each in clients))


def attempt(call, *arguments, **options):
    """The answer, or None while the server is away."""
    try:
        return call(*arguments, **options)
    except grpc.RpcError as error:
        if error.code() is not grpc.StatusCode.UNAVAILABLE:
            raise


def tally(client):
    return json.loads(client.recommend(placement="tally", count=1).items[0].reason)


def check_ids(response):
    """A full list, in which whatever the model chose is the item that it meant."""
    assert len({item.item_id for item in response.items}) == 10
    for item in response.items:
        assert item.source != "default" or item.reason == f"trained as {item.item_id}"


@contextmanager
def meanwhile(*steps, pause=0.01):
    """Repeats each step, with the number of its turn, on a thread. Failures come out at the end."""
    done = threading.Event()

    def repeat(step):
        turn = 0
        while not (turn and done.wait(pause)):
            step(turn)
            turn += 1

    with ThreadPoolExecutor(len(steps)) as threads:
        running = [threads.submit(repeat, step) for step in steps]
        try:
            yield
        finally:
            done.set()
        for each in running:
            each.result()


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, check=False)
    return state.stdout.strip()[:1] not in (b"", b"Z")
