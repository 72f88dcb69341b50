import pytest
from starlette.testclient import TestClient

from support.servers import worker
from thawline.console import create_app
from thawline.console.axis import Axis
from thawline.domain import clock

CONFIG = """
[strategies]
sequential = { plugin = "newest" }
[experiments.waiting]
variants = [{ name = "a" }, { name = "b" }]
"""


@pytest.fixture
def http(database_url):
    with worker(database_url, CONFIG) as client:
        http = TestClient(create_app(client.service))
        http.grpc = client
        yield http


def test_an_empty_server_explains_itself_and_refuses_bad_input(http):
    for path, status, text in [
        ("/", 200, "Nothing was served"),
        ("/playground", 200, "No item is eligible"),
        ("/experiments", 200, "until these are trained"),
        ("/experiments/waiting", 200, "Nothing: the placement as configured"),
        ("/models", 200, "no model yet"),
        ("/?span=year", 400, "span must be"),
        ("/playground?placement=nope", 400, "nope"),
        ("/playground?variant=nope", 400, "nope"),
        ("/playground?user=%00", 400, "NUL"),
        ("/experiments/nope", 404, "no experiment"),
        ("/models?version=9", 404, "no model version"),
    ]:
        response = http.get(path)
        assert (response.status_code, text in response.text) == (status, True), path


def test_the_overview_shows_traffic_and_spending(http):
    http.grpc.recommend("ann")
    today = clock.to_datetime(clock.now()).date().isoformat()
    http.grpc.service.store.spend("llm.tokens", today, 12_345, None)
    text = http.get("/?span=day").text
    assert 'id="lists">1<' in text and 'id="tokens">12,345 ' in text


@pytest.mark.parametrize(("low", "high"), [(0, 0), (0, 7), (-0.31, 0.02), (0, 123_456)])
def test_an_axis_covers_its_data_in_few_steps(low, high):
    ticks = Axis.covering(low, high).ticks
    assert ticks[0] <= low and high <= ticks[-1] and 0 in ticks and 2 <= len(ticks) <= 6
