import re

import pytest
from pydantic import create_model

from support.trials import T0, VARIANTS, Trial, configured
from thawline import config, experiments
from thawline.domain.clock import SECOND
from thawline.domain.errors import InvalidInput
from thawline.pipeline import registry
from thawline.store.experiments import definitions

BASE = 'traffic = 20\ntarget.profile.plan = ["pro", "team"]'
NEW = '{ name = "new", use = { cold = "popular" } }'


@pytest.mark.parametrize(
    ("extra", "variants", "key"),
    [
        (BASE, f'[{{ name = "control", weight = 60 }}, {NEW}]', "variants: other weights"),
        (BASE, f'[{NEW}, {{ name = "control" }}]', "variants: any list"),
        (BASE, f'[{{ name = "control" }}, {NEW}, {{ name = "third" }}]', "variants: any list"),
        (BASE, VARIANTS.replace("popular", "newest"), "variants.new"),
        (BASE + "\ntraffic_from = 0", VARIANTS, "traffic_from"),
        (BASE + '\nkind = "interleaving"', VARIANTS, "kind"),
        (BASE.replace(', "team"', ""), VARIANTS, "target"),
        (BASE + '\ntarget.context.device = "phone"', VARIANTS, "target"),
    ],
)
def test_an_edit_that_would_move_users_is_refused(sqlite_store, extra, variants, key):
    experiments.register(configured(BASE), sqlite_store)
    experiments.register(config.parse(""), sqlite_store)  # taking it out first is no way round
    with pytest.raises(InvalidInput, match=f"experiments.trial.{key}"):
        experiments.register(configured(extra, variants), sqlite_store)
    report = experiments.report(configured(extra, variants), sqlite_store, "trial")
    assert (report.traffic, [each.share for each in report.variants]) == (0.2, [0.5, 0.5])


def test_ramping_widening_and_ending_are_allowed_and_recorded(store):
    experiments.register(configured(BASE), store)
    experiments.register(configured("traffic = 50\nend = 2040-01-01"), store)
    report = experiments.report(config.parse(""), store, "trial")
    assert (report.traffic, report.end.year) == (0.5, 2040)


def test_anything_may_change_before_the_start(sqlite_store):
    experiments.register(configured("start = 2030-01-01"), sqlite_store, T0)
    edited = configured("start = 2030-01-01", '[{ name = "a" }, { name = "b", weight = 1 }]')
    experiments.register(edited, sqlite_store, T0)
    report = experiments.report(edited, sqlite_store, "trial", T0)
    assert (report.state, report.variants[1].name) == ("scheduled", "b")


ROUTES = """[placements.default]
routes = [{ name = "cold", below = %d, use = "%s" }, { name = "mature", use = "%s" }]"""


@pytest.fixture
def trial(sqlite_store):
    trial = Trial(sqlite_store)
    trial.act("ann", 0, request=trial.serve("ann", "new"))
    return trial


@pytest.mark.parametrize(
    ("edit", "key"),
    [
        ('[strategies.newest]\nplugin = "popularity"', "strategies.newest"),
        ("[rerankers.diversity]\nstrength = 0.9", "rerankers.diversity"),
        (ROUTES % (10, "popular", "personal"), "placements.default, in the variant control"),
        (ROUTES % (5, "bandit", "personal"), "placements.default"),
    ],
)
def test_another_treatment_is_refused_as_an_edit_and_closes_the_results_at_a_start(
    trial, edit, key
):
    with pytest.raises(InvalidInput, match=f"experiments.trial: .* changed at {key}.*ship"):
        experiments.check_edit(configured(edit), trial.store)
    experiments.register(configured(edit), trial.store, T0 + 10 * SECOND)
    for user_id in "ann", "bob":
        trial.act(user_id, 1, at=21, request=trial.serve(user_id, "new", at=20))
    experiments.register(trial.config, trial.store, T0 + 30 * SECOND)  # undoing it is too late
    report = trial.report()
    assert (report.state, report.users, report.variants[1].lists) == ("ended", 1, 1)
    assert key in report.note and trial.values("click_through") == [None, 1 / 4]


@pytest.mark.parametrize(
    "edit",
    [
        ROUTES % (10, "bandit", "popular"),
        '[placements.default]\nfilter = "price > 0"',
        "[strategies.popular]\ntimeout = 3",
        '[strategies.sequential]\nplugin = "newest"',
    ],
)
def test_an_edit_of_what_is_not_under_test_is_allowed(trial, edit):
    experiments.check_edit(configured(edit), trial.store)
    experiments.register(configured(edit), trial.store, T0 + 10 * SECOND)
    assert trial.report().state == "running"


def test_an_upgrade_that_changes_a_default_option_closes_the_results(trial, monkeypatch):
    resolve = registry.resolve

    def upgraded(config, name):
        plugin, options = resolve(config, name)
        return plugin, options.model_copy(update={"strength": 0.123} if name == "diversity" else {})

    monkeypatch.setattr(registry, "resolve", upgraded)
    experiments.register(trial.config, trial.store, T0 + 10 * SECOND)
    assert "rerankers.diversity" in trial.report().note


@pytest.mark.parametrize(("stated", "state"), [({}, "running"), ({"added": 2}, "ended")])
def test_an_option_that_a_release_adds_is_no_change_at_its_default(
    trial, monkeypatch, stated, state
):
    resolve = registry.resolve

    def upgraded(config, name):
        plugin, options = resolve(config, name)
        wider = create_model("Wider", __base__=type(options), added=(int, 1))
        return plugin, wider(**options.model_dump(exclude_unset=True), **stated)

    with monkeypatch.context() as release:
        release.setattr(registry, "resolve", upgraded)
        experiments.register(trial.config, trial.store, T0 + 10 * SECOND)
    experiments.register(trial.config, trial.store, T0 + 20 * SECOND)  # and rolled back
    assert trial.report().state == state


@pytest.mark.parametrize(("use", "state"), [("sequential", "running"), ("popular", "ended")])
def test_an_experiment_of_the_first_release_goes_on_unless_its_plugins_have_changed(
    sqlite_store, use, state
):
    plain = ROUTES % (10, "newest", "newest") + '\nfallback = []\nrerank = ["diversity"]'
    trial = Trial(sqlite_store, plain, VARIANTS.replace("popular", use))
    trial.serve("ann", "new")
    definitions.update(sqlite_store, lambda stored: [each._replace(history="") for each in stored])
    experiments.register(trial.config, sqlite_store, T0 + 10 * SECOND)
    assert trial.report().state == state


NESTED = """placement = "redesign"
[placements.redesign]
routes = [{ name = "cold", use = "newest" }]
"""
OUTER = '[experiments.outer]\nvariants = [{ name = "a" }, { name = "b", placement = "redesign" }]\n'


@pytest.mark.parametrize(
    ("outer", "cause"),
    [
        (OUTER + "paused = true", "is paused"),
        (OUTER + "traffic = 0", "is paused"),
        (OUTER + "end = 2024-10-04T00:00:10Z", "has ended"),
        (OUTER + 'ship = "a"', "has ended"),
        ("", "has ended"),
    ],
)
def test_a_nested_experiment_says_when_no_user_can_reach_it(sqlite_store, outer, cause):
    trial = Trial(sqlite_store, NESTED + OUTER)
    trial.serve("ann", "new")
    assert trial.report().state == "running"
    trial.config = configured(NESTED + outer)
    experiments.register(trial.config, sqlite_store, T0 + 10 * SECOND)
    report = trial.report()
    assert report.state == "paused" and f"through outer, which {cause}" in report.note
    trial.serve("bob", "new", at=20, placement="redesign")
    assert (trial.report().state, trial.report().note) == ("running", "")


@pytest.mark.parametrize(("placement", "counted"), [("default", 0), ("redesign", 1)])
def test_what_users_do_while_the_outer_experiment_is_paused_does_not_count(
    sqlite_store, placement, counted
):
    trial = Trial(sqlite_store, NESTED + OUTER)
    trial.serve("ann", "new", placement=placement)
    trial.serve("bob", "control")
    for at, edit in (10, "paused = true"), (20, ""):
        experiments.register(configured(NESTED + OUTER + edit), sqlite_store, T0 + at * SECOND)
    trial.act("ann", 9, at=15, type="purchase")
    trial.act("bob", 9, at=25, type="purchase")
    assert trial.values("conversion") == [1, counted]


def test_a_holdout_lets_the_live_placement_change_but_not_its_own(sqlite_store):
    variants = (
        '[{ name = "control", use = { cold = "newest", mature = "newest" } }, {name = "new"}]'
    )
    trial = Trial(sqlite_store, 'kind = "holdout"', variants)
    trial.serve("ann", "new")
    live = 'kind = "holdout"\n' + ROUTES % (5, "popular", "popular")
    experiments.check_edit(configured(live, variants), sqlite_store)
    with pytest.raises(InvalidInput, match="Give the held-out variant a placement"):
        experiments.check_edit(configured(live + "\nrerank = []", variants), sqlite_store)


@pytest.mark.parametrize(
    ("extra", "lists", "cause"),
    [
        ("start = 2030-01-01", [], "it starts at 2030-01-01 00:00 UTC"),
        ("end = 2020-01-01", [], "it ended before"),
        ("paused = true", [], "it is paused"),
        ("", [{"placement": "similar"}], "no list has been asked for on the placement 'default'"),
        ("", [{"user_id": ""}], "have no `user_id`"),
        ("", [{"interactions": 10, "route": "mature"}], "agree on the only route.*mature"),
        ('target.context.os = "x"', [{}], "has matched its `target`"),
        ('assigned_by = "flag"', [{}], "has named a variant in `context.flag`"),
    ],
)
def test_a_report_says_why_nobody_is_enrolled(sqlite_store, extra, lists, cause):
    trial = Trial(sqlite_store, extra)
    trial.append([trial.exposure("ann", "", enrols=False, **fields) for fields in lists])
    assert re.match(f"Nobody is enrolled: .*{cause}", trial.report().summary)
