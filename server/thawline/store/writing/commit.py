"""What the writes of one transaction share."""

from collections.abc import Collection
from dataclasses import dataclass, field

from sqlalchemy import bindparam, select

from thawline.domain.log import Entries, Item
from thawline.store import rows
from thawline.store.database import Row, Session
from thawline.store.identity import Tombstones
from thawline.store.schema import log, notices

_LOG = select(log)
_COLUMNS = log.columns.keys()[1:]
_ADVANCE = log.update().values({name: bindparam(name) for name in _COLUMNS})


@dataclass(slots=True)
class WriteCounts:
    accepted: int = 0
    duplicates: int = 0
    rejected: list[tuple[int, str]] = field(default_factory=list)


class Commit:
    def __init__(self, session: Session, now: int, event_retention: int | None = None) -> None:
        self.session = session
        self.now = now
        self.event_retention = event_retention
        (row,) = session.rows(_LOG)
        self.database_id: str = row[0]
        self.head: int = row[1]
        self.item_count: int = row[2]
        self.embedding_size: int = row[3]
        self.erasure_position: int = row[4]
        self.erasure_time: int = row[5]
        self.newest_event_time: int = row[6]
        self._start = self.head
        self.events: list[Row] = []
        self.erased_users = Tombstones(session, self.database_id, "user")
        self.erased_events = Tombstones(session, self.database_id, "event")
        self.moves: list[tuple[str, str | None]] = []
        """(user id, who takes over its exposures), where None erases them."""

    def next_position(self) -> int:
        self.head += 1
        return self.head

    def new_item(self, item_id: str) -> Item:
        self.item_count += 1
        return Item(self.item_count - 1, item_id, bare=True, added_time=self.now)

    def erasure_times(self, user_ids: Collection[str]) -> dict[str, int]:
        return self.erased_users.times(user_ids) if self.erasure_position else {}

    def notify(
        self, user_ids: Collection[str], erased: bool = False, profile_only: bool = False
    ) -> None:
        new = [(self.next_position(), each, erased, self.now, profile_only) for each in user_ids]
        self.session.insert(notices, new)

    def entries(self, limit: int) -> Entries | None:
        """What a read of the log would give, if this added up to `limit` events and no more."""
        if 0 < len(self.events) == self.head - self._start <= limit:
            return Entries(self.head, self.head, events=rows.to_events(self.events))
        return None

    def finish(self) -> None:
        if self.head != self._start:
            self.session.run(_ADVANCE, **{name: getattr(self, name) for name in _COLUMNS})
