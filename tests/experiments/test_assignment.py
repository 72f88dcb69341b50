from collections import Counter

import pytest
from scipy import stats

from support.trials import T0, assign, configured
from thawline import config
from thawline.domain.clock import DAY
from thawline.domain.errors import InvalidInput
from thawline.pipeline import Request
from thawline.pipeline.assignment import Assigner, draws
from thawline.state import User

USERS = [f"user {number}" for number in range(4000)]


def assigner(*arguments, untrained=(), **options):
    return Assigner(configured(*arguments, **options), lambda name: name not in untrained)


def variants(assigner, **fields):
    found = {user_id: assign(assigner, user_id, **fields) for user_id in USERS}
    return {user_id: each.variant for user_id, each in found.items() if each}


def second(change):
    return f'[{{ name = "control" }}, {{ name = "new", {change} }}]'


def test_the_hash_never_changes_since_that_would_move_everyone():
    assert draws("trial", "ann") == pytest.approx((0.00119616, 0.41036414), abs=1e-7)


def test_users_split_by_weight():
    three = '[{name = "a", weight = 1}, {name = "b", weight = 2}, {name = "c", weight = 5}]'
    counts = Counter(variants(assigner(variants=three)).values())
    assert stats.chisquare([counts[name] for name in "abc"], [500, 1000, 2500]).pvalue > 0.01


def test_experiments_are_independent():
    both = assigner(
        '[experiments.other]\nplacement = "similar"\nvariants = [{name = "x"}, {name = "y"}]'
    )
    pairs = zip(variants(both).values(), variants(both, placement="similar").values(), strict=True)
    counts = list(Counter(pairs).values())
    assert len(counts) == 4 and stats.chisquare(counts).pvalue > 0.01


def test_ramping_up_adds_users_and_moves_none():
    few, more = variants(assigner("traffic = 10")), variants(assigner("traffic = 60"))
    assert (len(few), len(more)) == pytest.approx((400, 2400), rel=0.12)
    assert few.items() <= more.items()
    assert Counter(few.values())["new"] == pytest.approx(len(few) / 2, rel=0.15)


def test_the_unit_decides_and_not_the_id():
    split = assigner()
    for unit in USERS[:20]:
        assert split.assign(Request("ann"), User("ann", unit), T0) == assign(split, unit)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ('use = { cold = "popular" }', [True, True, False, False]),
        ('use = { mature = "popular" }', [False, False, True, True]),
        ("below = { cold = 20 }", [False, False, True, False]),
        ("rerank = []", [True] * 4),
        ('placement = "similar"', [True] * 4),
        ("weight = 50", [True] * 4),
    ],
)
def test_a_request_enrols_only_where_the_variants_differ(change, expected):
    split = assigner(variants=second(change))
    for user_id in USERS[:6]:
        assert [assign(split, user_id, n).enrols for n in (0, 9, 10, 20)] == expected


def test_a_variant_changes_only_what_it_names():
    settings = configured(variants=second('use = { cold = "popular" }, below = { cold = 3 }'))
    control, new = settings.experiments["trial"].resolve("trial", settings.placements).values()
    assert control == settings.placements["default"]
    assert (new.route(2).use, new.route(3).use, new.rerank) == (
        "popular",
        "personal",
        control.rerank,
    )


def test_targeting_needs_every_key_to_match():
    split = assigner('target.profile.plan = ["pro", 3]\ntarget.context.device = "phone"')
    phone = {"device": "phone"}
    assert assign(split, profile={"plan": "pro"}, context=phone)
    assert assign(split, profile={"plan": 3.0}, context=phone)
    assert assign(split, profile={"plan": ["trial", "pro"]}, context=phone)
    assert not assign(split, profile={"plan": "free"}, context=phone)
    assert not assign(split, profile={"plan": "pro"})


def test_it_runs_only_in_its_period_with_everything_trained_for_known_users():
    split = assigner("start = 2024-10-05\nend = 2024-10-06T02:00:00+02:00")
    assert [bool(assign(split, now=T0 + n * DAY)) for n in range(3)] == [False, True, False]
    assert not assign(assigner(), user_id="")
    waiting = assigner(untrained=["popular"])
    assert not assign(waiting) and waiting.untrained == {"trial": ["popular"]}


def test_a_forced_variant_serves_anyone_and_never_counts():
    split = assigner("traffic = 0\nstart = 2030-01-01")
    forced = assign(split, user_id="", variant="new")
    assert (forced.variant, forced.placement.route(0).use, forced.enrols) == (
        "new",
        "popular",
        False,
    )
    with pytest.raises(InvalidInput, match=r"'nwe'.*control, new"):
        assign(split, variant="nwe")


@pytest.mark.parametrize(
    ("extra", "change", "message"),
    [
        ("", 'use = { colt = "popular" }', r"trial.variants.new.use: no route 'colt'"),
        ("", 'use = { cold = "nope" }', r"trial.variants.new: \[strategies\] has no 'nope'"),
        ("", "below = { mature = 5 }", r"trial.variants.new.below"),
        ("", "below = { cold = 0 }", r"trial.variants.new.below"),
        ("", 'placement = "nope"', r"trial.variants.new.placement"),
        ("", "weight = 0", r"trial.variants.1.weight"),
        ('placement = "nope"', "weight = 1", r"trial.placement"),
        ("traffic = 101", "weight = 1", r"trial.traffic"),
        ("target.context.beta = true", "weight = 1", r"trial.target.context.*quotes"),
        ('primary = "sales"', "weight = 1", r"trial: `primary`: there is no 'sales', only click"),
        ('ship = "nwe"', "weight = 1", r"trial: `ship`: there is no 'nwe'"),
        ('metrics.value.events = ["like"]', "weight = 1", r"trial: `metrics`: value is built in"),
        ("traffic_from = 1", "weight = 1", r"trial: `traffic_from` and `traffic`"),
        ('kind = "holdout"', "rerank = []", r"trial: a holdout's second variant"),
        ('kind = "interleaving"', "weight = 1", r"trial: interleaving shows everyone both"),
        ('kind = "interleaving"\nprimary = "retention"', "weight = 50", r"trial: `primary`"),
        (
            'kind = "interleaving"\n[placements.similar]\nrepeats = true',
            'placement = "similar"',
            r"trial: interleaved variants need the same `repeats`",
        ),
        ("start = 2030-01-02\nend = 2030-01-01", "weight = 1", r"trial: `end` must be after"),
    ],
)
def test_a_wrong_setting_is_refused_by_its_key(extra, change, message):
    with pytest.raises(InvalidInput, match=message):
        configured(extra, second(change))


def test_experiments_on_one_placement_must_take_turns():
    text = """
        [experiments.first]
        variants = [{name = "a"}, {name = "b"}]
        end = 2030-01-02
        [experiments.second]
        variants = [{name = "a"}, {name = "b"}]
        start = 2030-01-0%d
    """
    assert len(config.parse(text % 2).experiments) == 2
    with pytest.raises(InvalidInput, match=r"experiments.second: experiments.first runs"):
        config.parse(text % 1)
