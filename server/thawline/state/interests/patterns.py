"""Tells kinds of change apart. `topics` is events × topics, oldest first, in unit rows."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import rel_entr

from thawline.plugin import DAY, HOUR, Flags, Floats, Ints, Vectors
from thawline.state.interests.detector import MIN_RUN, TRAINED_RUN

_SAME_HOURS = 3 * HOUR
_MIN_SEGMENT = 8
_SIGNIFICANT = 1.6  # squared MMD × √(the smaller side's events), at about p = 0.01
_DRIFT_SLOPE = 0.25
_STEP_MMD = 1.2


class Change(NamedTuple):
    kind: Literal["fluctuation", "drift", "sudden"]
    old: Vectors
    new: Vectors
    row: int
    """The event with which the new interest begins."""

    def summary(self) -> tuple[int, int, float] | None:
        """The topics that lost and gained most, and the Jensen-Shannon divergence."""
        old, new = (np.square(side).sum(axis=0, dtype=np.float64) for side in (self.old, self.new))
        if not (old.any() and new.any()):
            return None
        old, new = old / old.sum(), new / new.sum()
        distance = rel_entr([old, new], (old + new) / 2).sum() / (2 * np.log(2))
        return int((old - new).argmax()), int((new - old).argmax()), min(float(distance), 1.0)


def classify(topics: Vectors, times: Ints, since: int) -> Change | None:
    """`since` is how many events follow a change point, where the detector found one."""
    if change := _daily_cycle(topics, times) or _trend(topics, since):
        return change
    change_point = len(topics) - since
    return (
        Change("sudden", topics[:change_point], topics[change_point:], change_point)
        if since
        else _excursion(topics)
    )


def time_of_day_distance(times: Ints, time: int) -> Ints:
    """How far each time of day is from that of `time`."""
    return np.abs((times - time + DAY // 2) % DAY - DAY // 2)


def same_hours(topics: Vectors, times: Ints, now: int) -> Flags | None:
    """Events of earlier days at this time of day, if the user reads other things at others."""
    near = time_of_day_distance(times, now) <= _SAME_HOURS
    usual = near & (times < now - DAY // 2)
    if usual.sum() < 4 or np.ptp(times[usual]) < DAY // 2:
        return None
    # Other hours count only in the same period, or a new routine would pass for a cycle.
    others = ~near & (times > times[usual][0]) & (times < times[usual][-1] + DAY)
    return usual if _differ(topics[others], topics[usual]) else None


def _daily_cycle(topics: Vectors, times: Ints) -> Change | None:
    usual = same_hours(topics, times, times[-1])
    if usual is None:
        return None
    others = time_of_day_distance(times, times[-1]) > _SAME_HOURS
    row = int(times.searchsorted(times[-1] - _SAME_HOURS))
    habit, today = topics[usual].mean(axis=0), topics[row:].mean(axis=0)
    if today @ habit <= max(today @ topics[others].mean(axis=0), habit @ habit / 2):
        return None
    return Change("fluctuation", topics[others], topics[usual], row)


def _trend(topics: Vectors, since: int) -> Change | None:
    """A change between the first and the last third, which came in one step or bit by bit."""
    size, third = len(topics), len(topics) // 3
    if third < _MIN_SEGMENT or not _differ(old := topics[:third], new := topics[-third:]):
        return None
    direction = new.mean(axis=0) - old.mean(axis=0)
    progress: Floats = topics @ direction / (direction @ direction)
    steps = np.arange(1, size)
    cusum = -(progress - progress.mean()).cumsum()[:-1] / np.sqrt(steps * (size - steps))
    change_point = int(cusum[MIN_RUN - 1 : 1 - MIN_RUN].argmax()) + MIN_RUN
    # Around one step both sides are level. In a drift, they slope too.
    change_points = {change_point, size - since} if since else {change_point}
    if min(_slope(progress[:at]) + _slope(progress[at:]) for at in change_points) > _DRIFT_SLOPE:
        return Change("drift", old, new, change_point)
    if since:
        return None
    if _mmd(topics[:change_point], topics[change_point:])[0] > _STEP_MMD:
        return Change("sudden", topics[:change_point], topics[change_point:], change_point)
    return Change("drift", old, new, change_point)


def _slope(progress: Floats) -> float:
    half = len(progress) // 2
    return float(progress[half:].mean() - progress[:half].mean())


def _excursion(topics: Vectors) -> Change | None:
    """A few recent events in a row that were unlike the rest, from which the user came back."""
    if len(topics) < TRAINED_RUN + _MIN_SEGMENT:
        return None
    earlier, latest = topics[:-TRAINED_RUN], topics[-TRAINED_RUN:]
    usual = earlier.mean(axis=0)
    odd = (latest @ usual < usual @ usual / 10) & latest.any(axis=1)
    runs = np.flatnonzero(np.convolve(odd, np.ones(MIN_RUN), "valid") == MIN_RUN)
    if odd[-1] or not len(runs) or usual @ usual < 0.3:
        return None
    return Change("fluctuation", earlier, latest[odd], len(earlier) + int(runs[0]))


def _differ(old: Vectors, new: Vectors) -> bool:
    mmd, fewest = _mmd(old, new)
    return bool(mmd * fewest**0.5 > _SIGNIFICANT)


def _mmd(old: Vectors, new: Vectors) -> tuple[float, int]:
    """The squared maximum mean discrepancy, from 0 to 2, and the smaller side's size."""
    old, new = old[old.any(axis=1)], new[new.any(axis=1)]
    if (fewest := min(len(old), len(new))) < MIN_RUN:
        return 0.0, 0
    return _mean_cosine(old) + _mean_cosine(new) - 2 * float(
        old.mean(axis=0) @ new.mean(axis=0)
    ), fewest


def _mean_cosine(rows: Vectors) -> float:
    total = rows.sum(axis=0)
    return float(total @ total - len(rows)) / (len(rows) * (len(rows) - 1))
