"""Which events may date an item that has no publish time. One wrong clock must not age it."""

from collections.abc import Iterable

from thawline.domain.clock import DAY

EARLIEST = 7_305 * DAY
"""1990. An earlier event time is an unset clock or a wrong unit."""

LATE = 7 * DAY
"""An event that is further than this behind the newest one needs a second as evidence."""


def corroborated_from(events: Iterable[tuple[int, str]], by_user: bool) -> int:
    """The earliest time that a second (time, user) confirms: of another user, if there is one."""
    (first, first_user), *others = sorted(events)
    second = others[0][0] if others else first
    if by_user:
        second = next((time for time, user in others if user != first_user), second)
    return second - LATE
