"""Tells kinds of change apart. `topics` is events × topics, oldest first, in unit rows."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import rel_entr

from thawline.plugin import DAY, HOUR, Flags, Floats, Ints, Vectors
from thawline.state.interests.detector import SETTLED, SHORTEST

_SAME_HOURS = 3 * HOUR
_LEAST_PART = 8
_DISTINCT = 1.6  # a gap times the root of the smaller side's events; chance gives about 1 in 100
_GRADUAL = 0.25
_STEP = 1.2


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
    """`since` is how many events follow a sudden turn, where the detector found one."""
    if change := _rhythm(topics, times) or _trend(topics, since):
        return change
    turn = len(topics) - since
    return Change("sudden", topics[:turn], topics[turn:], turn) if since else _excursion(topics)


def apart(times: Ints, time: int) -> Ints:
    """How far each time of day is from that of `time`."""
    return np.abs((times - time + DAY // 2) % DAY - DAY // 2)


def same_hours(topics: Vectors, times: Ints, now: int) -> Flags | None:
    """Events of earlier days at this time of day, if the user reads other things at others."""
    near = apart(times, now) <= _SAME_HOURS
    usual = near & (times < now - DAY // 2)
    if usual.sum() < 4 or np.ptp(times[usual]) < DAY // 2:
        return None
    # Other hours count only in the same period, or a new routine would pass for a rhythm.
    others = ~near & (times > times[usual][0]) & (times < times[usual][-1] + DAY)
    return usual if _distinct(topics[others], topics[usual]) else None


def _rhythm(topics: Vectors, times: Ints) -> Change | None:
    usual = same_hours(topics, times, times[-1])
    if usual is None:
        return None
    others = apart(times, times[-1]) > _SAME_HOURS
    row = int(times.searchsorted(times[-1] - _SAME_HOURS))
    habit, today = topics[usual].mean(axis=0), topics[row:].mean(axis=0)
    if today @ habit <= max(today @ topics[others].mean(axis=0), habit @ habit / 2):
        return None
    return Change("fluctuation", topics[others], topics[usual], row)


def _trend(topics: Vectors, since: int) -> Change | None:
    """A change between the first and the last third, which came in one step or bit by bit."""
    size, third = len(topics), len(topics) // 3
    if third < _LEAST_PART or not _distinct(old := topics[:third], new := topics[-third:]):
        return None
    direction = new.mean(axis=0) - old.mean(axis=0)
    progress: Floats = topics @ direction / (direction @ direction)
    steps = np.arange(1, size)
    rises = -(progress - progress.mean()).cumsum()[:-1] / np.sqrt(steps * (size - steps))
    turn = int(rises[SHORTEST - 1 : 1 - SHORTEST].argmax()) + SHORTEST
    # Around one step both sides are level. In a drift, they climb too.
    turns = {turn, size - since} if since else {turn}
    if min(_climb(progress[:at]) + _climb(progress[at:]) for at in turns) > _GRADUAL:
        return Change("drift", old, new, turn)
    if since:
        return None
    if _gap(topics[:turn], topics[turn:])[0] > _STEP:
        return Change("sudden", topics[:turn], topics[turn:], turn)
    return Change("drift", old, new, turn)


def _climb(progress: Floats) -> float:
    half = len(progress) // 2
    return float(progress[half:].mean() - progress[:half].mean())


def _excursion(topics: Vectors) -> Change | None:
    """A few recent events in a row that were unlike the rest, from which the user came back."""
    if len(topics) < SETTLED + _LEAST_PART:
        return None
    earlier, latest = topics[:-SETTLED], topics[-SETTLED:]
    usual = earlier.mean(axis=0)
    odd = (latest @ usual < usual @ usual / 10) & latest.any(axis=1)
    runs = np.flatnonzero(np.convolve(odd, np.ones(SHORTEST), "valid") == SHORTEST)
    if odd[-1] or not len(runs) or usual @ usual < 0.3:
        return None
    return Change("fluctuation", earlier, latest[odd], len(earlier) + int(runs[0]))


def _distinct(old: Vectors, new: Vectors) -> bool:
    gap, fewest = _gap(old, new)
    return bool(gap * fewest**0.5 > _DISTINCT)


def _gap(old: Vectors, new: Vectors) -> tuple[float, int]:
    """The squared maximum mean discrepancy, from 0 to 2, and the smaller side's size."""
    old, new = old[old.any(axis=1)], new[new.any(axis=1)]
    if (fewest := min(len(old), len(new))) < SHORTEST:
        return 0.0, 0
    return _within(old) + _within(new) - 2 * float(old.mean(axis=0) @ new.mean(axis=0)), fewest


def _within(rows: Vectors) -> float:
    total = rows.sum(axis=0)
    return float(total @ total - len(rows)) / (len(rows) * (len(rows) - 1))
