"""The console of a real server, in headless Chromium."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from support.browsers import chromium
from support.servers import NO_TRAINING, eventually, server_process, stock
from thawline.client import Event, Item

pytestmark = pytest.mark.slow

CONFIG = f"""{NO_TRAINING}
[strategies]
sequential = {{ plugin = "newest" }}
[placements.default]
routes = [{{ name = "cold", below = 3, use = "popular" }}, {{ name = "mature", use = "item_cf" }}]
rerank = []
[placements.similar]
fallback = []
[experiments.fresh]
variants = [{{ name = "control" }}, {{ name = "newest", use = {{ cold = "newest" }} }}]
"""
MARKUP = '<img src=x onerror="document.title=1"><b>&amp;"'


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    with server_process(tmp_path_factory.mktemp("console"), config=CONFIG) as server:
        client = server.client
        stock(client, users=0)
        start = datetime.now(UTC) - timedelta(days=1)
        client.record_events(  # at different times, so that a training can hold the newest out
            Event(
                user_id=f"u{turn % 50}",
                item_id=f"i{(turn % 50 + turn // 50) % 60}",
                event_time=start + timedelta(seconds=turn),
            )
            for turn in range(800)
        )
        client.upsert_items([Item(item_id=MARKUP, title=MARKUP, categories=[MARKUP])])
        client.record_events([Event(user_id=MARKUP, item_id=MARKUP)])
        client.train()
        eventually(lambda: client.status().model_version)
        clicks = []
        for number in range(160):
            response = client.recommend(user_id := f"visitor {number}")
            liked = response.items[: number % 2 + (2 if response.variant == "newest" else 1)]
            clicks += [Event(user_id=user_id, item_id=item.item_id) for item in liked]
        for number in range(40):
            client.recommend(f"u{number}")
        client.record_events(clicks)
        yield server


@pytest.fixture
def page(browser, server):
    """Fails the test if a page breaks its own security policy or loads from elsewhere."""
    page, faults = browser.new_page(base_url=server.console), []
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda each: each.url.startswith(server.console) or faults.append(each.url))
    yield page
    page.close()
    assert not faults


def test_the_overview_counts_what_was_served(page):
    response = page.goto("/")
    assert response.headers["content-security-policy"].startswith("default-src 'none'")
    expect(page.locator("#lists")).to_have_text("200")
    expect(page.locator("#cold")).to_have_text("80%")
    assert page.locator(".plot rect.cold").first.bounding_box()["height"] > 0
    page.get_by_text("Last week").click()
    expect(page.locator("#lists")).to_have_text("200")


def test_clicks_in_the_playground_flip_the_route_and_record_nothing(page, server):
    before = server.client.experiment_results("fresh").report["variants"]
    page.goto("/playground")
    page.get_by_label("User").fill("invented")
    page.get_by_role("button", name="Start").click()
    for _ in range(3):
        expect(page.locator("#route")).to_have_text("cold")
        title = page.locator("#feed .title").first.inner_text()
        page.locator("#feed a").first.click()
        expect(page.locator("#history .past").first).to_contain_text(title)
    expect(page.locator("#route")).to_have_text("mature")
    expect(page.locator("#interests .interest").first).to_be_visible()
    page.get_by_label("Item id").fill("no such item")
    page.get_by_role("button", name="Ask").click()
    expect(page.locator("#why-not .notice")).to_contain_text("catalogue")
    page.get_by_text("Undo").click()
    expect(page.locator("#route")).to_have_text("cold")

    after = server.client.experiment_results("fresh").report["variants"]
    assert [each["users"] for each in after] == [each["users"] for each in before]
    page.goto("/playground?user=invented")
    expect(page.locator("#interactions")).to_have_text("0")


def test_markup_in_titles_ids_and_errors_stays_text(page):
    page.goto("/playground")
    page.get_by_label("User").fill(MARKUP)
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#history bdi")).to_have_text(MARKUP)
    expect(page.locator("#interests bdi")).to_have_text(MARKUP)
    expect(page.get_by_label("User")).to_have_value(MARKUP)
    assert page.locator("main img").count() == 0
    page.get_by_label("Filter").fill(MARKUP)
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("alert")).to_contain_text("filter")
    assert page.locator("main img").count() == 0


def test_an_experiment_shows_its_verdict_and_an_interval_right_of_zero(page):
    page.goto("/experiments")
    page.get_by_role("link", name="fresh").click()
    expect(page.locator(".verdict")).to_contain_text("newest wins")
    plot = page.locator("#results .drawn").first
    zero, interval = (plot.locator(part).bounding_box() for part in (".zero", ".good circle"))
    assert zero["x"] < interval["x"]


def test_a_model_is_plotted_by_history_length(page):
    page.goto("/models")
    expect(page.locator(".chip.good")).to_have_text("live")
    expect(page.locator("#evaluation table")).to_contain_text("item_cf")
    assert page.locator("#evaluation .curve circle").count() >= 2


def test_no_page_is_wider_than_a_phone(page):
    page.set_viewport_size({"width": 400, "height": 800})
    for path in "/", "/playground?user=u1", "/experiments/fresh", "/models":
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 400, path
