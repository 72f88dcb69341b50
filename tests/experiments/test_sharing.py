"""Several experiments on one placement, holdouts, redirects, and variants named by the caller."""

from collections import Counter

import pytest

from support.trials import T0, assign
from thawline import config
from thawline.domain.errors import InvalidInput
from thawline.pipeline.assignment import Assigner

USERS = [f"user {number}" for number in range(1000)]
COLD, MATURE, ALL = 'use.cold = "popular"', 'use.mature = "popular"', "rerank = []"
HOLDOUT = """
[experiments.kept]
kind = "holdout"
variants = [{ name = "held_out", weight = 20 }, { name = "rest", weight = 80 }]
"""


def table(name, change, extra=""):
    variants = f'[{{ name = "a" }}, {{ name = "b", {change} }}]'
    return f"[experiments.{name}]\nvariants = {variants}\n{extra}\n"


def assigner(*tables):
    return Assigner(config.parse("".join(tables)), lambda name: True)


def enrolling(assignment):
    return [name for name, _, enrols in assignment.participations if enrols] if assignment else []


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ((COLD,), (ALL,)),
        (("below.cold = 20",), (MATURE,)),
        ((COLD, "traffic = 50"), (COLD, "traffic = 50")),
        ((COLD, "traffic = 51\ntraffic_from = 0"), (COLD, "traffic = 50\ntraffic_from = 50")),
        ((COLD, 'target.context.os = ["a", "b"]'), (COLD, 'target.context.os = "b"')),
        ((COLD, 'target.context.os = "a"'), (COLD, 'target.profile.os = "b"')),
    ],
)
def test_experiments_that_could_collide_are_refused(one, other):
    with pytest.raises(InvalidInput, match=r"experiments.two: experiments.one runs"):
        assigner(table("one", *one), table("two", *other))


def test_tests_of_different_routes_each_get_their_own():
    both, alone = assigner(table("one", COLD), table("two", MATURE)), assigner(table("one", COLD))
    for user_id in USERS[:20]:
        cold, mature = assign(both, user_id, 0), assign(both, user_id, 10)
        assert (enrolling(cold), enrolling(mature)) == (["one"], ["two"])
        assert cold[:4] == assign(alone, user_id, 0)[:4]
        assert (mature.placement.route(10).use == "popular") == (mature.variant == "b")
        assert ("one", cold.variant, False) in mature.participations


def test_ranges_of_traffic_and_targets_keep_users_apart():
    ranges = assigner(
        table("one", ALL, "traffic = 30\ntraffic_from = 0"),
        table("two", ALL, "traffic = 70\ntraffic_from = 30"),
    )
    counts = Counter(" ".join(enrolling(assign(ranges, user_id))) for user_id in USERS)
    assert counts == pytest.approx({"one": 300, "two": 700}, abs=45)
    targets = assigner(*(table(each, ALL, f'target.profile.plan = "{each}"') for each in "xy"))
    found = (enrolling(assign(targets, profile={"plan": plan})) for plan in ("y", ["x", "y"]))
    assert list(found) == [["y"], ["x"]]


def test_held_out_users_get_neither_a_test_nor_what_was_shipped():
    split = assigner(HOLDOUT, table("old", MATURE, 'ship = "b"'), table("new", COLD))
    found = Counter(
        (*enrolling(each), each.variant, each.placement.route(10).use)
        for each in (assign(split, user_id) for user_id in USERS)
    )
    expected = {("kept", "new", variant, "popular"): 400 for variant in "ab"}
    assert found == pytest.approx(expected | {("kept", "held_out", "personal"): 200}, abs=50)


def test_a_variant_that_is_another_placement_takes_part_in_its_experiment():
    split = assigner(
        table("outer", 'placement = "similar"'),
        table("inner", 'use.all = "popular"', 'placement = "similar"'),
    )
    found = {
        (*enrolling(each), each.variant, each.placement.route(0).use)
        for each in (assign(split, user_id) for user_id in USERS[:40])
    }
    inner = {("outer", "inner", "b", strategy) for strategy in ("item_cf", "popular")}
    assert found == {("outer", "a", "bandit"), *inner}


def test_shipping_another_placement_cannot_starve_its_experiment():
    outer = table("outer", 'placement = "similar"', 'ship = "b"')
    inner = table("inner", 'use.all = "popular"', 'placement = "similar"')
    for text in inner + outer, outer + inner + 'ship = "b"':
        with pytest.raises(InvalidInput, match=r"experiments.outer.ship: experiments.inner tests"):
            config.parse(text)
    shipped = config.parse(inner + 'ship = "b"\n' + outer)
    assert shipped.placements["default"].route(0).use == "popular"


def test_placements_that_point_at_each_other_do_not_loop():
    split = assigner(
        table("there", 'placement = "similar"'),
        table("back", 'placement = "default"', 'placement = "similar"'),
    )
    assert {len(enrolling(assign(split, user_id))) for user_id in USERS[:20]} == {1, 2}


def test_the_caller_names_the_variant():
    split = assigner(table("one", COLD, 'assigned_by = "flag"'))
    for variant in "ab":
        found = assign(split, context={"flag": variant})
        assert found.participations == (("one", variant, True),)
    assert not assign(split) and not assign(split, context={"flag": "a"}, variant="b").enrols
    with pytest.raises(InvalidInput, match=r"context.flag: 'c' is not a variant of one \(a, b\)"):
        assign(split, context={"flag": "c"})


def test_a_paused_experiment_serves_only_forced_variants():
    split = assigner(table("one", COLD, "paused = true"), table("two", MATURE, "paused = true"))
    assert not assign(split, now=T0) and assign(split, variant="two.b").experiment == "two"
