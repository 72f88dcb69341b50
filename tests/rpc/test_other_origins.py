"""Pages on other origins, in Chromium, with examples/browser."""

import os
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.browsers import chromium
from support.optional import require
from support.servers import eventually, stock, worker
from support.sites import BY_HAND, TESTS

pytestmark = pytest.mark.slow

SECRET = "s" * 32
ENV = {"THAWLINE_TOKEN_SECRETS": SECRET, "THAWLINE_ADMIN_KEYS": "key"}
SHOW_FEED = """async ([url, token]) => {
  const { connect, showFeed } = await import("./dist/feed.js");
  window.thawline = connect(url, () => token);
  return showFeed(document.body, thawline).then(() => "shown", (error) => error.message);
}"""
FORGE = """async ([url, body]) => {
  const outcomes = [];
  for (const mode of ["cors", "no-cors"])
    for (const type of ["application/json", "text/plain"]) {
      const sent = fetch(url, { method: "POST", mode, headers: { "Content-Type": type }, body });
      outcomes.push(await sent.then((response) => response.type, () => "blocked"));
    }
  return outcomes;
}"""


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    require(shutil.which("npm"), "Node is not installed")
    root = tmp_path_factory.mktemp("checkout")
    shutil.copytree(TESTS.parent / "protos", root / "protos")
    folder = shutil.copytree(TESTS.parent / "examples/browser", root / "examples/browser")
    subprocess.run("npm install --silent && npm run build", shell=True, cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def port(example):
    handler = partial(SimpleHTTPRequestHandler, directory=example)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield site.server_port
        site.shutdown()


@pytest.fixture(scope="module")
def page():
    with chromium() as browser:
        yield browser.new_page()


def token_from_node(example, user_id):
    script = f"import('./token.js').then(async (m) => console.log(await m.tokenFor('{user_id}')))"
    env = os.environ | {"THAWLINE_TOKEN_SECRETS": SECRET}
    return subprocess.check_output(["node", "-e", script], cwd=example, env=env, text=True).strip()


def test_a_listed_site_shows_a_feed_and_records_a_click(example, port, page, sqlite_url):
    config = BY_HAND.replace(
        "[placements.default]", '[placements.default]\npublic_fields = ["title"]'
    )
    config += f'[server]\ncors_origins = ["http://localhost:{port}"]'
    with worker(sqlite_url, config, http=True, env=ENV) as client:
        stock(client)
        arguments = [str(client.http.base_url), token_from_node(example, "ann")]
        page.goto(f"http://localhost:{port}")
        assert page.evaluate(SHOW_FEED, arguments) == "shown"
        titles = page.get_by_role("button").all_inner_texts()
        assert [title[:5] for title in titles] == ["Item "] * 5
        page.get_by_role("button").first.click()
        (click,) = eventually(lambda: client.list_events("ann").events)
        assert (client.get_item(click.item_id).title, bool(click.request_id)) == (titles[0], True)
        refused = page.evaluate(
            "thawline.lists.recommend({ userId: 'u1' }).catch((e) => e.message)"
        )
        assert refused == "[permission_denied] the token is for another user"

        page.goto(f"http://127.0.0.1:{port}")
        assert "Failed to fetch" in page.evaluate(SHOW_FEED, arguments)


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_without_keys_another_site_can_neither_read_nor_write(port, page, sqlite_url, host):
    writes = {
        "thawline.v1.EventService/RecordEvents": '{"events": [{"userId": "u", "itemId": "i"}]}',
        "v1/track": '{"userId": "u", "event": "Product Viewed", "properties": {"sku": "i"}}',
    }
    with worker(sqlite_url, BY_HAND, http=True) as client:
        page.goto(f"http://{host}:{port}")
        for path, body in writes.items():
            outcomes = page.evaluate(FORGE, [str(client.http.base_url.join(path)), body])
            assert outcomes == ["blocked", "blocked", "opaque", "opaque"]
        assert client.service.store.count_events() == 0
        for path, body in writes.items():
            client.http.post(path, content=body, headers={"content-type": "application/json"})
        assert client.service.store.count_events() == 2
