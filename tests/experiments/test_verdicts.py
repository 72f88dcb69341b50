import json

import pytest

from support.trials import Trial, configured
from thawline import experiments
from thawline.cli.experiments import list_experiments, report
from thawline.domain.errors import NotFound
from thawline.experiments.results import Estimate, Metric, VariantResult
from thawline.experiments.statistics import Sample, compare
from thawline.experiments.verdict import decide


@pytest.fixture
def trial(sqlite_store):
    return Trial(sqlite_store, 'primary = "conversion"\nmargin = 25')


def fill(trial, variant, users, converting, **fields):
    names = [f"{variant} {fields} {number}" for number in range(users)]
    trial.append([trial.exposure(name, variant, **fields) for name in names])
    trial.record([trial.event(name, 9, type="purchase") for name in names[:converting]])


@pytest.mark.parametrize(
    ("control", "new", "verdict", "winner"),
    [
        ((400, 40), (400, 120), "winner", "new"),
        ((400, 120), (400, 40), "winner", "control"),
        ((900, 450), (900, 455), "no difference", None),
        ((400, 40), (400, 55), "not enough data", None),
        ((20, 1), (20, 19), "not enough data", None),
        ((0, 0), (0, 0), "not enough data", None),
        ((600, 60), (400, 120), "not trustworthy", None),
    ],
)
def test_the_verdict_follows_the_primary_metric(trial, control, new, verdict, winner):
    fill(trial, "control", *control)
    fill(trial, "new", *new)
    found = trial.report()
    assert (found.verdict, found.winner) == (verdict, winner), found.summary


def test_a_variant_that_mostly_falls_back_is_not_trusted(trial):
    fill(trial, "control", 400, 40)
    fill(trial, "new", 100, 30)
    fill(trial, "new", 300, 90, degraded=True, latency=0.5)
    found = trial.report()
    assert (
        found.verdict == "not trustworthy" and "new's own strategy served only 25%" in found.summary
    )
    latencies = [variant.latency_p50_ms for variant in found.variants]
    assert latencies == pytest.approx([2, 500], rel=0.03)


def test_segments_go_by_maturity_at_enrolment(trial):
    for interactions, converting in (0, 160), (9, 40), (10, 40):
        fill(trial, "control", 200, 40, interactions=interactions)
        fill(trial, "new", 200, converting, interactions=interactions)
    signs = {s.interactions: s.primary["new"].comparison.sign for s in trial.report().segments}
    assert signs == {"0": 1, "1 to 9": 0, "10 or more": 0}


def test_more_variants_widen_each_interval(sqlite_store):
    trial = Trial(sqlite_store, 'primary = "conversion"')
    fill(trial, "control", 400, 40)
    fill(trial, "new", 400, 80)
    two = trial.report().variants[1].metrics["conversion"].comparison.interval
    with sqlite_store.database.writing() as session:
        session.driver.execute("DELETE FROM experiments")
    trial.config = configured(variants='[{name = "control"}, {name = "new"}, {name = "third"}]')
    three = trial.report().variants[1].metrics["conversion"].comparison.interval
    assert three.low < two.low and two.high < three.high


def test_the_summary_names_rivals_and_what_the_winner_costs():
    def result(name, **means):
        control = Sample(5000, 1.0, 1.0, 5000)
        metrics = {
            metric: Estimate(
                users=5000, value=mean, comparison=compare(control, control._replace(mean=mean))
            )
            for metric, mean in means.items()
        }
        return VariantResult(name=name, share=1 / 3, users=5000, metrics=metrics)

    variants = [
        result("control", click_through=1.0),
        result("good", click_through=1.2),
        result("best", click_through=1.3, value=0.5),
    ]
    metrics = {name: Metric(title=name, meaning="", format="") for name in variants[2].metrics}
    decision = decide(configured().experiments["trial"], metrics, variants, 1.0, ended=False)
    assert decision.winner == "best"
    assert "perhaps as good: good" in decision.summary and "behind on value" in decision.summary


def test_an_unknown_experiment_lists_the_known_ones(trial):
    with pytest.raises(NotFound, match=r"'trail' \(trial\)"):
        experiments.report(trial.config, trial.store, "trail")


def test_the_command_ends_with_the_verdict(trial, sqlite_url, tmp_path, capsys):
    fill(trial, "control", 400, 40)
    fill(trial, "new", 400, 120)
    path = tmp_path / "thawline.toml"
    path.write_text(f'[storage]\nurl = "{sqlite_url}"')
    report("trial", config=path)
    text = capsys.readouterr().out
    assert "30.00%" in text and text.strip().splitlines()[-1].startswith("new wins")
    report(json=True, config=path)
    assert json.loads(capsys.readouterr().out)["winner"] == "new"
    list_experiments(config=path)
    assert "new wins" in capsys.readouterr().out
