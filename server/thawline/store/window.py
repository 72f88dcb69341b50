"""Where the newest events of a long log begin.

There is no index on time, and an import may have put old events after new ones. So the log is
probed at random positions, which takes as long whatever its size.
"""

from typing import NamedTuple

import numpy as np
from sqlalchemy import select

from thawline.store.database import Database, among
from thawline.store.schema import events

_PROBES, _PROBES_A_QUERY = 20_000, 500
_TIMES = select(events.c.time, events.c.position).where(among(events.c.position))


class Window(NamedTuple):
    """The events from one time on. Of those at that very time, the ones from a position on."""

    time: int
    position: int
    after: int
    """Hardly any of them lie up to this position."""


def newest(database: Database, through: int, count: int) -> Window | None:
    """About `count` events. None if the log has no more than that."""
    if through <= count:
        return None
    stride = max(through // _PROBES, 1)
    starts = np.arange(1, through - stride + 2, stride)
    probes = (starts + np.random.default_rng(0).integers(stride, size=len(starts))).tolist()
    found = []
    for first in range(0, len(probes), _PROBES_A_QUERY):
        with database.reading() as session:
            found += session.rows(_TIMES, ids=probes[first : first + _PROBES_A_QUERY])
    if len(found) <= (wanted := max(count // stride, 1)):
        return None
    inside = sorted(found)[-wanted:]
    # In a shuffled log, one probe in every len(found) / wanted is inside. Leave several such gaps.
    margin = 8 * stride * len(found) // wanted
    time, position = inside[0]
    return Window(time, position, max(min(at for _, at in inside) - margin, 0))
