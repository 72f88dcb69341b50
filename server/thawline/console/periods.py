"""Stretches of time up to now."""

from typing import NamedTuple

from thawline.domain.clock import DAY, HOUR, MINUTE
from thawline.store.traffic.totals import ITEM_DAYS

PATIENCE = 2.0
"""Seconds that a page waits for the latest lists and events to be counted."""


class Span(NamedTuple):
    period: str
    """What one point of a plot stands for."""
    width: int
    points: int
    stored_width: int
    label_every: int
    label_format: str

    def starts(self, now: int) -> range:
        end = (now // self.width + 1) * self.width
        return range(end - self.points * self.width, end, self.width)


SPANS = {
    "hour": Span("minute", MINUTE, 60, MINUTE, 15 * MINUTE, "%H:%M"),
    "day": Span("hour", HOUR, 24, HOUR, 6 * HOUR, "%H:%M"),
    "week": Span("6 hours", 6 * HOUR, 28, HOUR, DAY, "%a"),
    "month": Span("day", DAY, ITEM_DAYS, DAY, 7 * DAY, "%d %b"),
}
