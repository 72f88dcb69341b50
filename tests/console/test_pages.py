import pytest

from support.pages import PATHS
from support.servers import eventually, stock
from thawline.client import Event, Item
from thawline.console.axis import Axis
from thawline.domain import clock
from thawline.domain.notes import ItemNotes, Notes
from thawline.domain.writes import SetNotes

ROUTES = """
[placements.default]
routes = [{ name = "cold", below = 10, use = "popular" }, { name = "mature", use = "newest" }]
rerank = []
"""


def test_an_empty_server_gives_the_next_step_and_refuses_bad_input(serve):
    site = serve(ROUTES + '[experiments.waiting]\nvariants = [{ name = "a" }, { name = "b" }]')
    for path in PATHS:
        assert "thawline import items" in site.page(path).text(), path
    for path, status, text in [
        ("/playground", 200, "No item is eligible"),
        ("/experiments", 200, "until these are trained"),
        ("/experiments/waiting", 200, "Nothing: the placement as configured"),
        ("/models", 200, "no model yet"),
        ("/?span=year", 400, "span must be"),
        ("/?by=user", 400, "by must be"),
        ("/playground?placement=nope", 400, "nope"),
        ("/playground?variant=nope", 400, "nope"),
        ("/playground?user=%00", 400, "NUL"),
        ("/playground?draw=x&why_not=%00", 400, "NUL"),
        (f"/items?q={'x' * 501}", 400, "500"),
        ("/item?id=nope", 404, "no item"),
        ("/experiments/nope", 404, "no experiment"),
        ("/models?version=9", 404, "no model version"),
    ]:
        page = site.page(path)
        assert (page.status, text in page.text()) == (status, True), path

    stock(site)
    *done, train, call = site.page("/").texts("#first-steps li")
    assert [step.endswith("done") for step in done] == [True, True] and "thawline train" in train
    assert site.page("/").texts("[role=status] code") == ["thawline train"]
    url = next(word for word in call.split() if word.startswith("http"))
    assert site.http.post(url, json={"user_id": "u1"}).json()["items"]
    eventually(lambda: site.page("/").text("#lists") == "1")


def test_the_overview_tells_what_the_lists_earn_past_the_cap(serve):
    site = serve(f"[storage]\nmax_exposures = 5\n{ROUTES}")
    stock(site)
    events = [Event(user_id="elsewhere", item_id="i1", type="purchase", value=90)]
    for number in range(20):
        user_id = f"u{number}" if number < 5 else f"visitor {number}"
        response = site.recommend(user_id)
        chosen = {"user_id": user_id, "item_id": response.items[0].item_id}
        events += [Event(**chosen, request_id=response.request_id)] * (number < 10)
        events += [Event(**chosen, type="purchase", value=10)] * (number < 4)
        events += [Event(**chosen, type="refund")] * (number < 1)
    site.similar_items("i1")
    site.record_events(events)
    site.service.store.spend("llm.tokens", f"{clock.to_datetime(clock.now()):%F}", 12_345, None)
    eventually(lambda: site.page("/").text("#value") == "30.00")
    site.service.store.prune(clock.now() + 3 * clock.MINUTE)

    for span in "hour", "day", "week", "month":
        page = site.page("/", span=span, placement="default")
        figures = page.texts("#lists, #click-through, #conversion, #cold, #tokens")
        assert figures == ["20", "5.00%", "30.0%", "75%", "12,345 tokens"], span
    assert "25% of the site's 120.00" in page.text() and "max_exposures" in page.text(".notice")
    mature, cold = ["50", "5", "10.00%", "3", "60.0%", "30.00"], ["150", "5", "3.33%", "0"]
    by_route = site.page("/", by="route").rows("#results tr")
    assert list(by_route) == ["default/cold", "default/mature", "similar/all"]
    assert (by_route["default/mature"], by_route["default/cold"][:4]) == (mature, cold)
    assert site.page("/", by="source", placement="default").rows("#results tr")["newest"] == mature


def test_mature_users_are_not_cold_under_another_placements_routes(serve):
    site = serve(f"""{ROUTES}
        [placements.other]
        routes = [{{ name = "everyone", use = "newest" }}]
        [experiments.redesign]
        variants = [{{ name = "a", use = {{ cold = "newest" }}, fallback = [] }},
                    {{ name = "b", placement = "other" }}]
    """)
    stock(site)
    assert {site.recommend(f"u{n}").route for n in range(20)} == {"mature", "everyone"}
    eventually(lambda: site.page("/").text("#lists") == "20")
    assert site.page("/").text("#cold") == "0%"


def test_the_overview_does_not_wait_for_another_writer(serve, monkeypatch):
    monkeypatch.setattr("thawline.console.periods.PATIENCE", 0.05)
    site = serve(f"[storage]\ntimeout = 600\n{ROUTES}")
    with site.service.store.exposures.database.writing():
        site.recommend("ann")
        page = site.page("/")
    assert page.status == 200 and "still being counted" in page.text(".notice")


def test_an_item_is_found_by_title_and_has_a_page(serve):
    site, film = serve(ROUTES), "a/b?c=.."
    titles = {film: "Amélie, Le (2001)", "2": "Le Camelier", "3": "流浪地球", "4": "Gone"}
    site.upsert_items(
        Item(item_id=item_id, title=title, attributes={"price": 12, "tags": ["x", "y"]})
        for item_id, title in titles.items()
    )
    site.delete_items(["4"])
    store = site.service.store
    notes = ItemNotes(film, store.item(film).excerpt, Notes(7, ("paris", "whimsy"), "tiny"))
    store.write([SetNotes([notes])])
    for text, found in (" le AMELIE", [film, "2"]), ("地球", ["3"]), ("2 ", ["2", film]), ("z", []):
        assert site.page("/items", q=text).texts("#items td small") == found, text

    site.recommend("ann"), site.recommend("bob")
    site.record_events([Event(user_id="ann", item_id=film, type="purchase", value=12)])
    eventually(lambda: site.page("/items").texts("#items td small") == [film])
    path = site.page("/items").html.select_one("#items a")["href"]
    page = eventually(lambda: (page := site.page(path)).text("#notes") and page)
    assert page.texts("h1, #shown, #click-through, #value") == [
        titles[film],
        "2",
        "50.00%",
        "12.00",
    ]
    assert "7 of 9 keywords paris, whimsy" in page.text("#notes")
    assert "price 12 tags x, y" in page.text("#facts")
    assert "in the list" in page.text("#placements") and "Le Camelier" in page.text("#similar")
    assert "was deleted" in site.page("/item", id="4").text("#placements")


@pytest.mark.parametrize(("low", "high"), [(0, 0), (0, 7), (-0.31, 0.02), (0, 123_456)])
def test_an_axis_covers_its_data_in_few_steps(low, high):
    ticks = Axis.covering(low, high).ticks
    assert ticks[0] <= low and high <= ticks[-1] and 0 in ticks and 2 <= len(ticks) <= 6
