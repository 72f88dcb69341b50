from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.trials import Trial
from thawline.config import Rule
from thawline.domain.log import Participation
from thawline.pipeline.interleaving import CONTROL, NEITHER, OTHER, team_draft
from thawline.plugin import Reranker
from thawline.testing import Sandbox

CONFIG = """
[strategies]
in_order = { plugin = "support.plugins:InOrder" }
broken = { plugin = "support.plugins:Faulty", fault = "raise", timeout = 60 }
[rerankers]
reverse = { plugin = "support.plugins:Reverse", timeout = 60 }
one_beer = { plugin = "%s:OneBeer", required = true }
[placements.default]
routes = [{ name = "all", use = "in_order" }]
fallback = []
rerank = ["one_beer"]
[experiments.duel]
kind = "interleaving"
variants = [{ name = "a" }, { name = "b", %s }]
"""
rankings = st.lists(st.integers(0, 30), unique=True, max_size=20)


class OneBeer(Reranker):
    inline = True

    def rerank(self, query, ranking):
        beers = np.array(["beer" in self.catalogue[item].title for item in ranking.items])
        return ranking.take(~beers | (beers.cumsum() == 1))


def stocked(change, beers=()):
    sandbox = Sandbox(CONFIG % (__name__, change))
    for number in range(30):
        title = f"{'beer' if number in beers else 'item'} {number if number != 28 else 1}"
        sandbox.item(str(number), title=title, attributes={"price": float(number)})
    return sandbox


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(rankings, rankings)
def test_a_draft_has_every_item_and_keeps_the_teams_level(control, other):
    teams = team_draft(control, other, np.random.default_rng(0))
    assert set(teams) == {*control, *other}
    lead = np.cumsum([{CONTROL: 1, OTHER: -1, NEITHER: 0}[team] for team in teams.values()])
    assert not len(lead) or (abs(lead).max() <= 1 and lead[-1] == 0)
    for team, ranking in (CONTROL, control), (OTHER, other):
        picks = [item for item in teams if teams[item] == team]
        assert picks == [item for item in ranking if item in picks]


def test_each_slot_goes_to_either_team_equally_often():
    rng = np.random.default_rng(0)
    drafts = [team_draft([0, 1, 2, 3, 4], [1, 2, 9, 3, 0], rng).values() for _ in range(1000)]
    for slot in map(Counter, zip(*drafts, strict=True)):
        assert abs(slot[CONTROL] - slot[OTHER]) < 100


@pytest.mark.parametrize("change", ['rerank = ["reverse", "one_beer"]', 'use = { all = "broken" }'])
def test_an_interleaved_feed_is_exactly_the_eligible_items(change):
    with stocked(change) as sandbox:
        sandbox.event("ann", "0")
        sandbox.item("2", hidden=True)
        shown, token, fields = [], None, {"exclude_item_ids": ["3"], "filter": "price != 4"}
        while token != "":
            answer = sandbox.recommend("ann", count=7, page_token=token or "", **fields)
            assert answer.scores == sorted(answer.scores, reverse=True)
            assert len(answer.teams) == len(answer.item_ids) == min(7, 25 - len(shown))
            assert bool(answer.degraded) == ("broken" in change)
            shown, token = shown + answer.item_ids, answer.next_page_token
    twins = {"1", "28"}  # which have one title
    assert len(shown) == 25 and len(twins.intersection(shown)) == 1
    assert set(shown) - twins == set(map(str, range(5, 30))) - twins


def test_pins_and_required_rules_hold_in_the_merged_list():
    with stocked('rerank = ["reverse", "one_beer"]', beers=(0, 27)) as sandbox:
        for number in range(10):
            answer = sandbox.recommend(f"user {number}", count=8, explain=True)
            assert (answer.variant, len(answer.item_ids)) == ("interleaved", 8)
            assert (answer.item_ids[2], answer.teams[2]) == ("29", NEITHER)
            assert len({"0", "27"}.intersection(answer.item_ids)) == 1
            for item_id, team in zip(answer.item_ids, answer.teams, strict=True):
                assert team == NEITHER or (int(item_id) > 15) == (team == OTHER)
            assert "interleaving" in [stage.name for stage in answer.trace.stages]
        rules = [
            Rule(filter="price > 3 AND price < 27", bury=True),
            Rule(filter="price = 9", pin=[1]),
        ]
        for number in range(10):
            ruled = sandbox.recommend(f"user {number}", count=6, rules=rules).item_ids
            assert ruled[0] == "9" and not any(3 < int(each) < 27 for each in ruled[1:])
        forced = sandbox.recommend("tester", count=2, variant="a")
        assert (forced.item_ids, forced.teams) == (["0", "1"], "")


@pytest.mark.parametrize(("bought", "verdict"), [(1, "winner"), (0, "guardrail breached")])
def test_clicks_and_purchases_go_to_a_team_and_no_user_outweighs_the_rest(store, bought, verdict):
    trial = Trial(store, 'kind = "interleaving"')
    fields = {"teams": "01-0", "participations": (Participation("trial", "interleaved", True),)}
    lists = [trial.exposure(f"user {n}", "interleaved", **fields) for n in range(120)]
    heavy = [trial.exposure("heavy", "interleaved", **fields) for _ in range(200)]
    trial.append(lists + heavy)
    trial.record(
        [trial.event("heavy", 0, request=each.request_id) for each in heavy]
        + [trial.event(each.user_id, 2) for each in lists]
        + [trial.event(each.user_id, 1) for each in lists[:99]]
        + [trial.event(each.user_id, bought, type="purchase") for each in lists[:50]]
    )
    report = trial.report()
    assert (report.users, report.verdict) == (121, verdict), report.summary
    assert trial.values("click_through")[1] == pytest.approx(0.99 if bought else 99 / 151)
