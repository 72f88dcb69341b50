"""Which events of a long log to learn from: those of some users, in its newest stretch.

There is no index on time, and an import may have put old events after new ones. So the log is
probed at random positions, which takes as long whatever its size.
"""

from collections.abc import Iterator
from typing import NamedTuple
from zlib import crc32

import numpy as np
from sqlalchemy import bindparam, select, tuple_

from thawline.store.database import PAGE, Database, Row, among
from thawline.store.schema import events

SPAN = 4
"""The stretch holds so many times the events that are kept. Models learn more from fewer users'
longer histories, but every event in it has to be looked at."""

_PROBES, _PROBES_A_QUERY = 20_000, 500
_POSITIONS_A_QUERY = 10 * PAGE
_KEY = events.c.time, events.c.position
_PROBED = select(*_KEY, events.c.user_id).where(among(events.c.position))
_USERS = select(events.c.position, events.c.user_id).where(
    events.c.position <= bindparam("through"),
    tuple_(*_KEY) >= tuple_(bindparam("time"), bindparam("position")),
)


class Sample(NamedTuple):
    time: int
    position: int
    """The stretch begins at that time, and among the events of that very time, here."""
    after: int
    """Hardly any of its events lie up to this position."""
    most_hash: int
    """Users are chosen by a hash of their id, so one training has nearly those of the last."""
    share: float
    """Of the stretch's events."""

    def positions(self, database: Database, through: int) -> Iterator[list[int]]:
        start, most = {"time": self.time, "position": self.position}, self.most_hash
        # In steps, so that no query has to pass over millions of older events to fill its page.
        for after in range(self.after, through, _POSITIONS_A_QUERY):
            end = min(after + _POSITIONS_A_QUERY, through)
            for page in database.pages(_USERS, after, through=end, **start):
                yield [at for at, user_id in page if crc32(user_id.encode()) <= most]


def choose(database: Database, through: int, count: int) -> Sample | None:
    """About `count` events. None if the log has no more than that."""
    stride = max(through // _PROBES, 1)
    found = _probe(database, through, stride) if through > count else []
    if len(found) <= (wanted := max(count // stride, 1)):
        return None
    inside = sorted(found)[-SPAN * wanted :]
    hashes = np.sort([crc32(user_id.encode()) for *_, user_id in inside])
    share = float((hashes <= (most_hash := hashes.item(wanted - 1))).mean())
    if len(inside) == len(found):
        return Sample(np.iinfo(np.int64).min, 0, 0, most_hash, share)
    # In a shuffled log, one probe in every len(found) / len(inside) is inside. Leave several gaps.
    after = min(at for _, at, _ in inside) - 8 * stride * len(found) // len(inside)
    return Sample(inside[0][0], inside[0][1], max(after, 0), most_hash, share)


def _probe(database: Database, through: int, stride: int) -> list[Row]:
    starts = np.arange(1, through - stride + 2, stride)
    probes = (starts + np.random.default_rng(0).integers(stride, size=len(starts))).tolist()
    found = []
    for first in range(0, len(probes), _PROBES_A_QUERY):
        with database.reading() as session:
            found += session.rows(_PROBED, ids=probes[first : first + _PROBES_A_QUERY])
    return found
