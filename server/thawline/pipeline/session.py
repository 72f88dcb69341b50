"""The items that a request says its user has just chosen, which the log may not hold yet."""

import numpy as np

from thawline.domain.clock import HOUR, SECOND
from thawline.pipeline.request import Request
from thawline.plugin import Catalogue, History, Ints, read_only


def recent_items(request: Request, catalogue: Catalogue) -> Ints:
    """Each once, in its last place."""
    latest_first = catalogue.numbers(list(dict.fromkeys(reversed(request.recent_item_ids))))
    return read_only(latest_first[::-1].copy())


def new_clicks(
    request: Request, catalogue: Catalogue, recent: Ints, history: History, now: int
) -> Ints:
    """Less those that were sent as events too: in the last hour, or as the user's latest."""
    if request.recent_are_new:
        return catalogue.numbers(request.recent_item_ids)
    last_other = np.flatnonzero(~np.isin(history.items, recent)).max(initial=-1)
    session_start = min(last_other + 1, history.times.searchsorted(now - HOUR))
    return recent[~np.isin(recent, history.items[session_start:])]


def with_clicks(history: History, items: Ints, now: int) -> History:
    """Add the session's items, as clicks just made."""
    times, ones = now - SECOND * np.arange(len(items))[::-1], np.ones(len(items))
    return history.extended(np.column_stack((items, times, ones, ones * np.nan, ones)))
