import numpy as np
import pytest

from thawline.plugin import HOUR, Counters


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
def test_counts_halve_by_event_time_in_any_order(order):
    counters = Counters.empty(2, [HOUR, np.inf])
    items, times = np.array([7, 7, 8]), np.array([1000, 1001, 1002]) * HOUR
    counters.add(items[order], times[order], np.ones(3), group=1)
    restored = Counters.empty(2, [HOUR, np.inf])
    restored.load(counters.snapshot())
    assert restored.get(np.array([7, 8, 9]), group=1) == pytest.approx(
        np.array([[0.75, 2], [1, 1], [0, 0]])
    )
    assert not restored.get(items).any()


def test_an_unknown_group_is_refused():
    with pytest.raises(ValueError, match="group"):
        Counters.empty(1, [HOUR]).add(np.array([1]), np.array([0]), np.ones(1), group=1)
