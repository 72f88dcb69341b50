"""Returns, outliers, guardrails, metrics of one's own, CUPED, and time outside the experiment."""

import numpy as np
import pytest

from support.trials import T0, Trial, configured
from thawline import experiments
from thawline.domain.clock import DAY, SECOND
from thawline.domain.writes import MergeUsers
from thawline.pipeline.assignment import draws

A_DAY = DAY // SECOND


def enrol(trial, variant, users):
    names = [f"{variant} {number}" for number in range(users)]
    trial.append([trial.exposure(name, variant) for name in names])
    return names


def sell(trial, users, value=50, at=1, type="purchase"):
    trial.record([trial.event(name, 9, at, type=type, value=value) for name in users])


def test_a_variant_whose_orders_all_come_back_loses(sqlite_store):
    trial = Trial(sqlite_store, 'primary = "value"')
    sell(trial, enrol(trial, "control", 400)[:80])
    sell(trial, buyers := enrol(trial, "new", 400)[:160])
    assert trial.report().winner == "new"
    sell(trial, buyers, at=2, type="order refunded")
    assert trial.values("value") == [10, 0] and trial.values("conversion") == [0.2, 0]
    assert trial.report().winner == "control"


@pytest.mark.parametrize(
    ("events", "conversion", "value"),
    [
        ([(1, "purchase", 50, ""), (2, "return", 20, "")], 1, 30),
        ([(1, "purchase", 50, ""), (2, "return", -60, "")], 0, 0),
        ([(1, "purchase", 50, ""), (2, "purchase", -50, "")], 0, 0),
        ([(1, "purchase", None, ""), (2, "cancel_order", 5, "")], 0, 0),
        ([(1, "purchase", 50, ""), (2, "purchase", 30, ""), (3, "return", None, "")], 1, 50),
        ([(1, "purchase", 50, "A"), (2, "purchase", 30, "B"), (3, "return", None, "A")], 1, 30),
        ([(1, "purchase", 50, "A"), (2, "return", None, "a credit note")], 0, 0),
        ([(-99, "purchase", 50, ""), (1, "return", 50, ""), (2, "purchase", 30, "")], 1, 30),
        ([(1, "purchase", 50, ""), (20 * A_DAY, "return", None, "")], 0, 0),  # after the end
    ],
)
def test_a_return_takes_back_its_own_purchase(sqlite_store, events, conversion, value):
    trial = Trial(sqlite_store, "end = 2024-10-14")
    trial.serve("ann", "control")
    for at, kind, amount, order in events:
        trial.record([trial.event("ann", 9, at, "", kind, amount)._replace(order_id=order)])
    metrics = trial.report(30 * A_DAY).variants[0].metrics
    assert (metrics["conversion"].value, metrics["value"].value) == (conversion, value)


@pytest.mark.parametrize(("cap", "winner"), [("", "new"), ("cap = 100", None)])
def test_one_huge_order_does_not_erase_a_winner(sqlite_store, cap, winner):
    trial = Trial(sqlite_store, f'primary = "value"\n{cap}')
    sell(trial, (control := enrol(trial, "control", 400))[:40])
    sell(trial, enrol(trial, "new", 400)[:120])
    sell(trial, control[-1:], 50_000)
    report = trial.report()
    assert report.winner == winner
    assert ("Value is capped at 50.00 for 1 user." in report.summary) == bool(winner)


@pytest.mark.parametrize(
    ("extra", "buyers", "verdict", "text"),
    [
        ("", 60, "guardrail breached", "new harms conversion, at -62.5%"),
        ("", 125, "not enough data", "But new may harm conversion"),
        ("", 155, "winner", "new wins"),
        ("guardrails = []", 60, "winner", "But it is behind on conversion"),
    ],
)
def test_more_clicks_do_not_win_against_a_guardrail(sqlite_store, extra, buyers, verdict, text):
    trial = Trial(sqlite_store, extra)
    for variant, clicking, buying in ("control", 100, 160), ("new", 300, buyers):
        users = enrol(trial, variant, 600)
        trial.record([trial.event(name, 0) for name in users[:clicking]])
        sell(trial, users[-buying:])
    report = trial.report()
    assert report.verdict == verdict and text in report.summary


def test_a_lead_in_clicks_waits_while_a_few_sales_are_far_down(sqlite_store):
    trial = Trial(sqlite_store)
    for variant, clicking, buying in ("control", 100, 17), ("new", 300, 10):
        users = enrol(trial, variant, 600)
        trial.record([trial.event(name, 0) for name in users[:clicking]])
        sell(trial, users[-buying:])
    report = trial.report()
    assert not report.winner and "new may harm conversion, at -41.2%" in report.summary


def test_any_event_type_can_be_a_metric(store):
    trial = Trial(
        store,
        """primary = "refunds"
        metrics.refunds = { events = ["return"], lower_is_better = true }
        metrics.minutes = { events = ["Watch", "podcast"], measure = "value" }
        metrics.carts = { events = ["add_to_cart"], measure = "count" }""",
    )
    control, new = enrol(trial, "control", 100), enrol(trial, "new", 100)
    sell(trial, control[:60] + new[:5], type="refund")
    sell(trial, control[:10], 30, type="watched")
    sell(trial, control[:10], 10, type="podcast")
    sell(trial, new[:5] * 3, at=0.5, type="product_added")  # which a return does not undo
    assert [trial.values(name) for name in ("minutes", "carts")] == [[4, 0], [0, 0.15]]
    assert trial.report().winner == "new"


def test_cuped_sees_through_users_old_habits(sqlite_store):
    trial, rng = Trial(sqlite_store, 'primary = "value"'), np.random.default_rng(0)
    for variant, gain in ("control", 0), ("new", 6):
        trial.record(
            [
                trial.event(name, 9, at, type="purchase", value=value)
                for name, habit in zip(
                    enrol(trial, variant, 200), rng.uniform(20, 200, 200), strict=True
                )
                for at, value in ((-A_DAY, habit), (1, habit + gain + rng.normal(0, 3)))
            ]
        )
    report = trial.report()
    assert report.winner == "new" and report.metrics["value"].variance_removed > 0.95
    assert report.estimates("value")[1].comparison.difference == pytest.approx(6, abs=1)
    trial.config = configured('primary = "value"\ncuped = false')
    assert trial.report().verdict == "not enough data"


def test_cuped_ignores_a_past_that_signing_in_brought(sqlite_store):
    """Buyers sign in at the checkout, so the better variant gains more such pasts."""
    trial = Trial(sqlite_store, 'primary = "conversion"')
    for variant, buying in ("control", 40), ("new", 120):
        buyers = enrol(trial, variant, 400)[:buying]
        sell(trial, [f"account of {name}" for name in buyers], at=-A_DAY)
        sqlite_store.write([MergeUsers(name, f"account of {name}") for name in buyers])
        sell(trial, buyers)
    report = trial.report()
    assert report.winner == "new", report.summary
    for metric, difference in ("conversion", 0.2), ("value", 10), ("interactions_per_day", 0.2):
        assert report.estimates(metric)[1].comparison.difference == pytest.approx(difference)


def test_what_users_do_while_they_are_out_does_not_count(store):
    trial, users = Trial(store), [f"user {number}" for number in range(40)]
    trial.append([trial.exposure(name, "control") for name in users])
    for day, extra in enumerate(["", "paused = true", "traffic = 30", ""]):
        trial.config = configured(extra)
        experiments.register(trial.config, store, T0 + 2 * day * DAY)
        sell(trial, users, 10**day, at=2 * day * A_DAY + 5)
        assert trial.report((2 * day + 1) * A_DAY).state == ("paused" if day == 1 else "running")
    staying = np.mean([draws("trial", name)[0] < 0.3 for name in users])
    assert trial.values("value", 8 * A_DAY)[0] == pytest.approx(1001 + 100 * staying)
    assert trial.values("interactions_per_day", 8 * A_DAY)[0] == pytest.approx(0.5)
