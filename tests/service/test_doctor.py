import pytest

from support.stores import open_store
from thawline import config
from thawline.cli.doctor import doctor
from thawline.domain import clock
from thawline.domain.clock import DAY, HOUR
from thawline.domain.records import Event, ItemPatch
from thawline.domain.writes import RecordEvents, UpsertItems
from thawline.pipeline import Request
from thawline.service import Service
from thawline.service.doctor import examine
from thawline.store import ModelStore
from thawline.training.trainer import train

LEAN = """
[strategies]
sequential = { plugin = "popularity" }
[placements.default]
routes = [{ name = "cold", below = 3, use = "popular" }, { name = "mature", use = "item_cf" }]
rerank = []
[placements.similar]
fallback = []
"""
ITEMS = [ItemPatch(str(number), title=f"Item {number}") for number in range(100)]


def walks(users=50, steps=8, user="u{}", item="{}", type="click", value=None):
    start = clock.now() - 30 * DAY
    return [
        Event(
            f"{user} {number} {step}",
            user.format(number, step),
            item.format((2 * number + step) % 100),
            type,
            start + (number * steps + step) * HOUR,
            value,
        )
        for number in range(users)
        for step in range(steps)
    ]


@pytest.fixture
def site(sqlite_url):
    def build(items, events, extra="", trained=False):
        settings = config.parse(f'{LEAN}\n[storage]\nurl = "{sqlite_url}"\n{extra}')
        with open_store(sqlite_url) as store:
            store.write([UpsertItems(items), RecordEvents(events)])
            if trained:
                train(settings, store, ModelStore(settings.storage, store), budget=20)
        return settings

    return build


async def diagnose(settings, requests=()):
    async with Service(settings) as service:
        for request in requests:
            await service.recommender.recommend(request)
        await service.flush()
        subjects = await examine(service)
    return "\n".join(f"{level}: {text}" for each in subjects.values() for level, text in each)


@pytest.mark.parametrize(
    ("items", "events", "expected"),
    [
        ([], [], "problem: There are no items"),
        (ITEMS, [], "problem: There are no events"),
        (ITEMS, walks(), "problem: There is no trained model"),
        (ITEMS, walks(type="impression"), "problem: No event is a sign of interest"),
        (ITEMS, walks(type="rating", value=9.0), "problem: The best rating is 9"),
        (ITEMS, walks(type="Try On"), "Unknown event types count as interest, like a click: 'Try"),
        (ITEMS, walks(type="watch", value=0.9), "warning: The longest watch is 0.9"),
        (ITEMS, walks(user="row {}-{}"), "problem: 100% of users have one interaction"),
        (ITEMS, walks(user="guest"), "problem: Every event is by the user 'guest'"),
        (ITEMS, walks(item="{}.0"), "events have '0.0', while 100 items such as '0'"),
        ([], walks(), "warning: 100% of items have no title"),
        ([each._replace(hidden=True) for each in ITEMS], walks(), "problem: default: no item is"),
        (ITEMS, walks(steps=2), "warning: default: 0% of users have enough interactions"),
        (ITEMS, walks(steps=2), "from popular are barely personalised"),
        (ITEMS, walks(steps=2), "item_cf has too little to go on"),
    ],
)
async def test_it_names_the_cause(site, items, events, expected):
    assert expected in await diagnose(site(items, events))


async def test_it_notices_requests_for_users_that_events_never_name(site):
    requests = [Request(f"U{number}") for number in range(50)]
    assert "users with no interactions, such as 'U49'" in await diagnose(
        site(ITEMS, walks()), requests
    )


async def test_a_list_that_is_meant_to_be_empty_or_shared_is_no_fault(site):
    placements = """
        [placements]
        search = { routes = [{ name = "all", use = "popular" }], candidates_only = true }
        again = { routes = [{ name = "all", use = "own" }], top_up = false }
        chart = { routes = [{ name = "all", use = "newest" }], repeats = true }
        [strategies.own]
        plugin = "buy_again"
    """
    found = await diagnose(site(ITEMS, walks(), placements))
    assert "default: " in found
    assert not [name for name in ("search", "again", "chart") if f"{name}: " in found]


async def test_a_healthy_site_gets_notes_only_until_its_config_outruns_its_model(site):
    found = await diagnose(site(ITEMS, walks() + walks(user="v{}"), trained=True))
    assert "problem" not in found and "warning" not in found, found
    assert "item_cf suits it" in found and "Measured NDCG" in found
    variants = '[{ name = "a" }, { name = "b", use = { cold = "sequential" } }]'
    found = await diagnose(site([], [], f"[experiments.next]\nvariants = {variants}"))
    assert "not trained with the current settings of sequential" in found
    assert "next enrols nobody until these are trained: sequential" in found


def test_the_command_prints_each_subject(sqlite_url, tmp_path, capsys):
    path = tmp_path / "thawline.toml"
    path.write_text(f'{LEAN}\n[storage]\nurl = "{sqlite_url}"')
    doctor(config=path)
    text = capsys.readouterr().out
    assert (
        "There are no events" in text and "Strategies that suit" in text and "Problems: 3." in text
    )
