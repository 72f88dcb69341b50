import pytest

from support.trials import T0, VARIANTS, configured
from thawline import config, experiments
from thawline.domain.errors import InvalidInput

BASE = 'traffic = 20\ntarget.profile.plan = ["pro", "team"]'
NEW = '{ name = "new", use = { cold = "popular" } }'


@pytest.mark.parametrize(
    ("extra", "variants", "key"),
    [
        (BASE, f'[{{ name = "control", weight = 60 }}, {NEW}]', "variants: other weights"),
        (BASE, f'[{NEW}, {{ name = "control" }}]', "variants: any list"),
        (BASE, f'[{{ name = "control" }}, {NEW}, {{ name = "third" }}]', "variants: any list"),
        (BASE, VARIANTS.replace("popular", "newest"), "variants.new"),
        (BASE.replace("20", "10"), VARIANTS, "traffic"),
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
    with pytest.raises(InvalidInput, match="less than 50"):
        experiments.register(configured("traffic = 20"), store)


def test_anything_may_change_before_the_start(sqlite_store):
    experiments.register(configured("start = 2030-01-01"), sqlite_store, T0)
    edited = configured("start = 2030-01-01", '[{ name = "a" }, { name = "b", weight = 1 }]')
    experiments.register(edited, sqlite_store, T0)
    report = experiments.report(edited, sqlite_store, "trial", T0)
    assert (report.state, report.variants[1].name) == ("scheduled", "b")
