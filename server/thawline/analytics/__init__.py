"""Lists, clicks and conversions over time, by placement, route, source and item."""

from thawline.analytics.rollup import catch_up, roll_up

__all__ = ["catch_up", "roll_up"]
