"""The console of a real server, in headless Chromium."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.browsers import chromium
from support.pages import PATHS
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
READABILITY = Path(__file__).with_name("readability.js").read_text()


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
        title = f"A long title, with a {'very' * 20} long word"
        tones = [f"genre {number}" for number in range(20)]  # enough for a chip of each colour
        long = Item(item_id="long", title=title, categories=tones, attributes={"price": 999})
        client.upsert_items([long])
        for version in "12":
            client.train()
            eventually(lambda version=version: client.status().model_version == version)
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
    eventually(lambda: page.goto("/") and page.locator("#lists").all_inner_texts() == ["200"])
    response = page.goto("/")
    assert response.headers["content-security-policy"].startswith("default-src 'none'")
    expect(page.locator("#cold")).to_have_text("80%")
    assert page.locator(".plot rect.cold").first.bounding_box()["height"] > 0
    expect(page.locator("#click-through-plot circle").first).to_be_visible()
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
    page.get_by_label("Filter").fill('category = "food"')
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#feed .chip")).to_have_text(["food"] * 10)
    expect(page.locator("#interactions")).to_have_text("3")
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
    page.locator("#history a").click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    assert page.locator("main img").count() == 0
    page.go_back()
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


@pytest.mark.parametrize(("width", "scheme"), [(390, "light"), (390, "dark"), (1280, "light")])
def test_all_text_has_contrast_and_none_is_cut_off(page, width, scheme):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    for path in (
        *PATHS,
        "/?by=source&span=week",
        "/playground?user=u1&click=long&why_not=item&filter=price+%3D+999",
        "/playground?placement=nope",
        "/items?q=long",
        "/item?id=long",
        "/experiments/fresh",
    ):
        page.goto(path)
        assert page.evaluate(READABILITY) == [], path


def test_the_check_of_readability_can_fail(page):
    page.goto("/models")
    page.locator("h1").evaluate("title => title.style = 'opacity: 0.4; width: 5000px'")
    assert len(page.evaluate(READABILITY)) == 2
