import numpy as np
import pytest
from scipy import stats

from thawline.experiments.statistics import Sample, compare, split_p_value
from thawline.experiments.verdict import SPLIT_ALPHA

DAYS = 28


def means(values):
    return Sample.of(values, np.ones(len(values)))


def rate(users, converted):
    share = converted / users
    return Sample(users, share, share * (1 - share) * users / (users - 1), converted)


def peek_daily(rng, rates, daily_users):
    """Each day's comparison, until the experiment ends."""
    users = np.outer(np.arange(1, DAYS + 1), daily_users).tolist()
    converted = rng.binomial(daily_users, rates, (DAYS, 2)).cumsum(0).tolist()
    found = (compare(*map(rate, *day)) for day in zip(users, converted, strict=True))
    return [comparison for comparison in found if comparison]


def test_fixed_horizon_figures_agree_with_scipy():
    rng = np.random.default_rng(0)
    a, b = rng.lognormal(0, 1, 300), rng.lognormal(0.1, 1.2, 800)
    ours, theirs = compare(means(a), means(b)), stats.ttest_ind(b, a, equal_var=False)
    assert ours.fixed_p_value == pytest.approx(theirs.pvalue)
    assert (ours.fixed_interval.low, ours.fixed_interval.high) == pytest.approx(
        theirs.confidence_interval()
    )


def test_a_ratio_varies_as_it_does_when_users_are_resampled():
    rng = np.random.default_rng(0)
    shown = rng.geometric(0.02, 1000).astype(float)
    clicks = rng.binomial(shown.astype(int), rng.beta(1, 9, 1000)).astype(float)
    picks = rng.integers(1000, size=(2000, 1000))
    resampled = clicks[picks].sum(1) / shown[picks].sum(1)
    assert Sample.of(clicks, shown).noise == pytest.approx(resampled.var(), rel=0.1)


@pytest.mark.parametrize("daily_users", [(714, 714), (950, 50)])
def test_daily_peeking_at_equal_variants_rarely_finds_a_difference(daily_users):
    rng = np.random.default_rng(1)
    runs = [peek_daily(rng, (0.05, 0.05), daily_users) for _ in range(400)]
    assert sum(any(day.sign for day in run) for run in runs) <= 20
    assert sum(any(day.fixed_p_value < 0.05 for day in run) for run in runs) > 60


def test_a_fifth_more_conversions_are_found_and_covered():
    rng = np.random.default_rng(2)
    runs = [peek_daily(rng, (0.05, 0.06), (714, 714)) for _ in range(300)]
    assert sum(any(day.sign > 0 for day in run) for run in runs) >= 240
    lifts = [[day.lift_interval for day in run] for run in runs]
    assert sum(all(each.low < 0.2 < each.high for each in run) for run in lifts) >= 285
    assert all((day.lift_interval.low > 0) == (day.sign > 0) for run in runs for day in run)


def test_constant_outcomes_are_compared_without_dividing_by_zero():
    assert compare(means(np.zeros(100)), means(np.ones(100))).sign == 1
    assert compare(means(np.full(100, 0.1)), means(np.full(333, 0.1))).sign == 0
    assert compare(means(np.zeros(100)), means(np.zeros(100))) is None
    assert compare(means(np.zeros(10)), means(np.ones(100))) is None


def test_the_split_check_passes_chance_and_catches_a_leak():
    rng = np.random.default_rng(3)
    runs = rng.multinomial(2000, [0.9, 0.1], (200, DAYS)).cumsum(1)
    assert min(split_p_value(day, [0.9, 0.1]) for run in runs for day in run) > SPLIT_ALPHA
    assert split_p_value([20_000, 19_000], [0.5, 0.5]) < SPLIT_ALPHA
    assert split_p_value([0, 0], [0.5, 0.5]) == 1
