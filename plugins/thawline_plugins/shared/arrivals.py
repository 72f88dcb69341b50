"""Tells an item that has just come out from one that was merely imported."""

from thawline.plugin import Catalogue

_BULK = 50
"""So many undated items in one write are an import, and say nothing of what is new."""


def arrival_reason(catalogue: Catalogue, number: int) -> str:
    """What can be said of an item whose date is recent; nothing if the date means nothing."""
    item = catalogue[number]
    if item.publish_time is not None:
        return "New"
    others = (n for n in (number - _BULK, number + _BULK) if 0 <= n < len(catalogue))
    in_bulk = any(catalogue[n].added_time == item.added_time for n in others)
    return "" if item.bare or in_bulk else "Recently added"
