"""Stated interests, as a model reads them: in real workers, and in the matching alone."""

import json
import re

import pytest

from support.llm_server import LlmServer, completion, failure, preferring, prompt_of
from support.servers import eventually, ids, worker
from thawline.client import Item, User
from thawline.domain.readings import Reading
from thawline.plugin import GOOD_MATCH
from thawline.service import interest_prompt
from thawline.testing import Sandbox

KINDS = "blanket", "candle", "chainsaw", "drill", "kettle", "ladder", "hammer", "bucket"
COSY = {f"{kind}-{n}" for kind in KINDS[:2] for n in range(6)}


def wishes(server):
    found = (re.search(r"wish: (.*)", prompt_of(body)) for body in server.bodies)
    return [json.loads(each[1]) for each in found if each]


def cosy(_):
    return completion('{"seek": ["blankets", "candles"], "avoid": ["chainsaws"]}')


def toml(server, more=""):
    return f"""
        [llm]
        model = "m"
        base_url = "{server.url}"
        about = "A hardware shop"
        notes = false
        {more}
    """


def fill(client):
    client.upsert_items(
        Item(item_id=f"{kind}-{n}", title=f"{kind} {n}") for kind in KINDS for n in range(6)
    )


def is_cosy(client, user_id="", **fields):
    return set(ids(client.recommend(user_id, diversity=0, **fields))[:6]) <= COSY


def rows(client):
    with client.service.store.database.reading() as session:
        return session.driver.execute("SELECT user_id, reading FROM readings").fetchall()


def settled(client):
    reader = client.service._prefetcher._reader
    eventually(lambda: not reader._host.tasks)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('readings')}/log.db"
    with LlmServer() as server, worker(url, toml(server)) as client:
        fill(client)
        client.url = url
        yield server, client


@pytest.fixture
def server(site):
    site[0].script = cosy
    site[0].bodies.clear()
    yield site[0]
    site[0].gate.set()


@pytest.fixture
def client(site):
    return site[1]


def test_an_interest_is_read_once_for_all_workers_and_no_list_waits(server, client):
    server.gate.clear()
    with worker(client.url, toml(server)) as other:
        first = client.recommend("a", interests=["Something cosy"])
        assert len(first.items) == 10 and not any("cosy" in each.reason for each in first.items)
        eventually(lambda: wishes(server))
        other.recommend("b", interests=["something cosy"])
        server.gate.set()
        settled(client)
        reasons = [
            item.reason for item in other.recommend("c", interests=["something  cosy."]).items
        ]
        assert reasons[0].startswith("Matches your interest in") and "cosy" in reasons[0]
        assert is_cosy(other, "d", interests=["SOMETHING COSY"])
        assert is_cosy(client, "e", interests=["Something cosy"])
        settled(other)
    assert wishes(server) == ["Something cosy"]
    assert any("A hardware shop" in prompt_of(body) for body in server.bodies)
    assert "cosy" not in str(rows(client))


def test_an_upsert_starts_the_reading_and_an_erasure_ends_it(server, client):
    client.upsert_users([User(user_id="ada", interests=["warmth"])])
    eventually(lambda: is_cosy(client, "ada", dry_run=True))
    client.recommend("visitor", interests=["snug"])
    client.recommend("", interests=["hygge"])
    settled(client)
    client.upsert_users([User(user_id="ada", interests=["hygge"])])
    client.merge_users("visitor", "ada")
    settled(client)
    client.delete_user("ada")
    for interest in ("warmth", "snug", "hygge"):
        assert not is_cosy(client, interests=[interest], dry_run=True)
    assert sorted(wishes(server)) == ["hygge", "snug", "warmth"]


def test_a_failure_is_not_repeated_with_each_request(server, client):
    server.script = lambda _: failure(403)
    for _ in range(3):
        assert len(client.recommend("cy", interests=["refused"]).items) == 10
        settled(client)
    assert wishes(server) == ["refused"]


def test_one_request_starts_few_calls(server, client):
    client.recommend("di", interests=["x" * 501, *(f"topic {n}" for n in range(99))])
    settled(client)
    assert sorted(wishes(server)) == [f"topic {n}" for n in range(4)]


def test_unique_interests_leave_budget_for_common_ones(server, tmp_path):
    with worker(f"sqlite:///{tmp_path}/log.db", toml(server, "daily_interests = 6")) as client:
        fill(client)
        for number in range(20):
            client.recommend("flooder", interests=[f"junk {number // 2}"])
        settled(client)
        assert len(wishes(server)) == 3
        for user_id in ("a", "b"):
            client.recommend(user_id, interests=["cosy"])
            settled(client)
        assert len(wishes(server)) == 4 and is_cosy(client, "c", interests=["cosy"])


@pytest.fixture
def films():
    with Sandbox() as box:
        for genres in ("comedy", "horror", "comedy horror", "family comedy", "war", "drama"):
            for n in range(12):
                box.item(f"{genres}-{n}", title=f"T{len(box.items)}", categories=(*genres.split(),))
        yield box


def genres_for(box, interest, reading, count=8):
    box.engine.catalogue.content.readings.put(interest, reading)
    return [
        each.split("-")[0]
        for each in box.recommend(interests=[interest], count=count, diversity=0).item_ids
    ]


def test_items_with_more_keywords_lead_and_avoided_ones_do_not_match(films):
    reading = Reading(("family", "comedy"), ("horror",))
    assert genres_for(films, "cosy", reading)[0] == "family comedy"
    (matches,) = films.engine.catalogue.search(["cosy"])
    matched = {films.engine.catalogue[n].categories for n in matches.items}
    assert matched == {("comedy",), ("family", "comedy")}
    assert "horror" in genres_for(films, "cosy", reading, count=72)


def test_a_minor_keyword_alone_is_no_good_match(films):
    genres_for(films, "cosy", Reading(("family", "comedy", "tea", "wool", "war")))
    (matches,) = films.engine.catalogue.search(["cosy"])
    war, comedy = matches.of(films.engine.catalogue.numbers(["war-0", "comedy-0"]))
    assert 0 < war < GOOD_MATCH <= comedy


@pytest.mark.parametrize(
    ("interest", "seek"), [("nothing creepy", ("comedy",)), ("detesto el terror", ())]
)
def test_what_the_user_rules_out_is_a_rule(films, interest, seek):
    shown = genres_for(films, interest, Reading(seek, ("horror",)), count=72)
    assert len(shown) == 48 and "horror" not in str(shown)


def test_a_poor_reading_does_not_displace_the_users_own_words(films):
    assert set(genres_for(films, "war", Reading(("drama", "horror"), ()))[:6]) == {"war"}


def test_an_answer_is_cleaned():
    answer = {"seek": ["Tea", "tea ", 7, "x" * 99, "a\0b"], "avoid": ["TEA", "cosy", "war"]}
    text = f"Sure! ```json\n{json.dumps(answer)}```"
    assert interest_prompt.read(text, "Cosy") == Reading(("tea",), ("war",))
    assert interest_prompt.read("tea and cake", "cosy") is None


def test_a_list_that_waits_for_the_ranker_gives_it_what_the_reading_found(database_url):
    ranker = """
        [strategies]
        llm = { plugin = "llm", sources = ["content"], shortlist = 8, weight = 1, wait = 60, \
                wait_placements = ["welcome"] }
        [placements.welcome]
        routes = [{ name = "all", use = "llm" }]
    """
    with LlmServer() as server, worker(database_url, toml(server, ranker)) as client:
        server.script = lambda body: (cosy if "wish: " in prompt_of(body) else preferring())(body)
        fill(client)
        client.upsert_users([User(user_id="new", interests=["Something snug"])])
        first = client.recommend("new", placement="welcome", count=6)
        assert set(ids(first)) <= COSY and {each.source for each in first.items} == {"llm"}
        assert len(server.bodies) == 2
