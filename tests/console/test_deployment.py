"""The console of two workers on PostgreSQL, with an LLM on a route."""

from types import SimpleNamespace

import pytest

from support.llm_server import LlmServer, preferring
from support.pages import PATHS, read_page
from support.servers import NO_TRAINING, eventually, http_client, server_process, stock
from thawline.client import Client, Event

pytestmark = pytest.mark.slow

CONFIG = f"""{NO_TRAINING}
[strategies.llm]
plugin = "llm"
sources = ["popular"]
model = "scripted"
base_url = "URL"
wait = 60
[placements.default]
routes = [{{ name = "cold", below = 10, use = "llm" }}, {{ name = "mature", use = "popular" }}]
rerank = []
"""


@pytest.fixture(scope="module")
def site(postgresql, tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployment")
    with LlmServer() as llm, postgresql.database() as url:
        config = CONFIG.replace("URL", llm.url)
        with server_process(folder, "--workers=2", config=config, database_url=url) as server:
            stock(server.client)

            def page(path, **query):  # on a new connection, which either worker may take
                with http_client(server.console) as http:
                    return read_page(http, path, **query)

            yield SimpleNamespace(server=server, llm=llm, page=page, file=folder / "thawline.toml")


def lists(site):
    return int(site.page("/").text("#lists") or 0)


def test_the_totals_cover_every_worker_once(site):
    before = lists(site)
    for number in range(20):
        with Client(site.server.address, timeout=30) as client:
            shown = client.similar_items("i1", user_id=(user_id := f"u{number}"))
            bought = {"item_id": shown.items[0].item_id, "type": "purchase", "value": 2.5}
            client.record_events([Event(user_id=user_id, request_id=shown.request_id, **bought)])
    expected = {"similar": ["200", "20", "10.00%", "20", "100.0%", "50.00"]}
    eventually(lambda: site.page("/", placement="similar").rows("#results tr") == expected)
    assert {lists(site) for _ in range(10)} == {before + 20}
    assert site.page("/item", id=bought["item_id"]).text("#value") != "0.00"
    assert site.page("/items").text("#items h2").startswith("Most clicked")


def test_the_llm_is_asked_only_on_request_and_its_picks_and_cost_are_shown(site):
    site.llm.script = preferring("food")
    calls, page = len(site.llm.bodies), site.page("/playground", interests="cooking")
    assert len(site.llm.bodies) == calls and "llm" not in page.text("#feed .source")
    asked = site.page(f"/playground{page.link('Ask the LLM')}")
    assert len(site.llm.bodies) == calls + 1 and "llm" in asked.text("#feed .source")

    site.server.client.recommend("newcomer", interests=["baking"])
    eventually(lambda: "llm" in site.page("/", by="source").rows("#results tr"))
    eventually(lambda: site.page("/").text("#tokens") == f"{100 * len(site.llm.bodies):,} tokens")


def test_a_refused_config_is_on_every_page_until_it_is_mended(site):
    good = site.file.read_text()
    site.file.write_text(f"{good}falback = []")
    for path in PATHS:
        eventually(lambda path=path: "falback" in site.page(path).text("[role=status]"))
    site.file.write_text(good)
    eventually(lambda: all("falback" not in site.page("/models").text() for _ in range(10)))


@pytest.mark.parametrize(("cut", "mend"), [("stop", "start"), ("freeze", "thaw")])
def test_an_outage_is_named_on_every_page_and_loses_no_list(site, postgresql, cut, mend):
    before = lists(site)
    getattr(postgresql, cut)()
    try:
        for path in PATHS:
            page = eventually(lambda path=path: in_outage(site.page(path, user="u1")))
            assert page.status == (200 if path == "/playground" else 503)
            assert len(page.texts("#feed li")) == (10 if path == "/playground" else 0)
        site.server.client.similar_items("i1")
    finally:
        getattr(postgresql, mend)()
    eventually(lambda: lists(site) == before + 1)
    eventually(lambda: not any(in_outage(site.page("/")) for _ in range(10)))


def in_outage(page):
    return "database is unavailable" in page.text("[role=status]") and page
