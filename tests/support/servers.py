"""Real servers for tests: a whole `thawline serve`, or one worker on a thread, which is quicker."""

import asyncio
import os
import subprocess
import threading
import time
from contextlib import AsyncExitStack, contextmanager
from unittest import mock

import grpc
import httpx
import pytest

from thawline import config as configs
from thawline import experiments
from thawline.client import Client, Event, Item
from thawline.rpc.handlers import Handlers
from thawline.rpc.server import listening
from thawline.runtime.child import THAWLINE, ChildServer, environment
from thawline.runtime.web import serving
from thawline.service import Service

NO_TRAINING = "[training]\nauto = false\n"


@contextmanager
def server_process(folder, *flags, config=NO_TRAINING, database_url=None, env=None):
    """Gives a ChildServer (.address, .console, .process, .log) with a connected `.client`."""
    (folder / "thawline.toml").write_text(config)
    env = ({"THAWLINE_DATABASE_URL": database_url} if database_url else {}) | (env or {})
    with (
        ChildServer(folder, *flags, env=env) as server,
        Client(server.address, timeout=30) as client,
    ):
        server.client = client
        yield server


@contextmanager
def worker(database_url, config="", http=False, env=None):
    """Gives a Client of a worker on real sockets, with `.service`, `.address` and maybe `.http`."""
    parsed, env = configs.parse(config), env or {}
    parsed = parsed.model_copy(update={"storage": parsed.storage.at(database_url)})
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def run(work):
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    try:
        service = run(stack.enter_async_context(Service(parsed)))
        experiments.register(parsed, service.store)
        settings = parsed.server.model_copy(update={"port": 0, "http_port": 0})
        with mock.patch.dict(os.environ, env):  # keys are read at the start
            handlers = Handlers(service, settings)
            web = http and run(stack.enter_async_context(serving(service, handlers, settings)))
        address = settings.address(run(stack.enter_async_context(listening(handlers, settings))))
        with Client(address, timeout=30, api_key=env.get("THAWLINE_ADMIN_KEYS")) as client:
            client.service, client.address, client.loop = service, address, loop
            if web:
                client.http = stack.enter_context(http_client(f"http://127.0.0.1:{web.port}"))
            yield client
    finally:
        run(stack.aclose())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()


def http_client(url):
    return httpx.Client(base_url=url, timeout=60, trust_env=False, verify=False)


def thawline(folder, *words, env=None):
    """Runs the command in `folder`."""
    command = [*THAWLINE, *map(str, words)]
    return subprocess.run(
        command, cwd=folder, env=environment(env), capture_output=True, text=True, check=False
    )


def eventually(condition, seconds=90):
    """The condition's first true value. The limit only keeps a failing test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def stock(client, items=60, users=20):
    """Items `i0`… in three categories with a `price`, and users `u0`… with 12 clicks each."""
    client.upsert_items(
        Item(
            item_id=f"i{n}",
            title=f"Item {n}",
            categories=[("sport", "tech", "food")[n % 3]],
            attributes={"price": n},
        )
        for n in range(items)
    )
    client.record_events(
        Event(user_id=f"u{user}", item_id=f"i{(3 * user + turn) % items}")
        for turn in range(12)
        for user in range(users)
    )


def refusal(call, code=grpc.StatusCode.INVALID_ARGUMENT):
    with pytest.raises(grpc.RpcError) as caught:
        call()
    assert caught.value.code() == code
    return caught.value.details()


def ids(response):
    return [item.item_id for item in response.items]
