"""Who an id stands for: aliases, profiles and the tombstones of erased users."""

from collections.abc import Collection, Container
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import exists, select

from thawline.domain.log import StoredUser
from thawline.store import rows
from thawline.store.database import Session, among
from thawline.store.schema import aliases, events, tombstones, users

_OWNERS = select(aliases).where(among(aliases.c.alias))
_ALIASES = select(aliases).where(among(aliases.c.user_id))
_MERGED = _OWNERS.where(~exists().where(events.c.user_id == aliases.c.alias))
_USERS = select(users).where(among(users.c.user_id))
_DIGESTS = select(tombstones.c.digest)
_TOMBSTONES = select(tombstones).where(among(tombstones.c.digest))


def owners(session: Session, user_ids: Collection[str]) -> dict[str, str]:
    """For those ids that are aliases, the users they were merged into."""
    return dict(session.rows(_OWNERS, ids=user_ids))


def merged(session: Session, user_ids: Collection[str]) -> list[str]:
    return session.column(_MERGED, ids=user_ids)


def aliases_of(session: Session, user_ids: Collection[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for alias, user_id in session.rows(_ALIASES, ids=user_ids):
        found.setdefault(user_id, []).append(alias)
    return found


def with_aliases(session: Session, user_ids: Collection[str]) -> list[str]:
    return [*user_ids, *session.column(_ALIASES, ids=user_ids)]


def profiles(session: Session, user_ids: Collection[str]) -> dict[str, StoredUser]:
    """An entry for every id, without events."""
    found = {row[0]: rows.to_user(row) for row in session.rows(_USERS, ids=user_ids)}
    return {user_id: found.get(user_id) or StoredUser(user_id, user_id) for user_id in user_ids}


class Tombstones:
    """When the ids of one kind were erased or withdrawn. Only their hashes are kept."""

    def __init__(self, session: Session, database_id: str, kind: str) -> None:
        self._session = session
        self._prefix = f"{database_id} {kind} "

    def add(self, ids: Collection[str], time: int) -> None:
        self._session.replace(tombstones, [(digest, time) for digest in self._digests(ids)])

    def times(self, ids: Collection[str]) -> dict[str, int]:
        if not ids:
            return {}
        digests = self._digests(ids)
        found = self._session.rows(_TOMBSTONES, ids=digests)
        return {digests[digest]: time for digest, time in found}

    def _digests(self, ids: Collection[str]) -> dict[str, str]:
        return {_digest(self._prefix, id_): id_ for id_ in ids}

    def copy(self) -> Container[str]:
        """For a process without the database."""
        digests = self._session.column(_DIGESTS)
        return _Digests(self._prefix, np.sort(np.array(digests, np.bytes_)))


@dataclass(frozen=True)
class _Digests:
    prefix: str
    digests: NDArray[np.bytes_]
    """Sorted, and of every kind, since a hash does not show its own."""

    def __contains__(self, id_: object) -> bool:
        at = self.digests.searchsorted(wanted := _digest(self.prefix, id_).encode())
        return bool(at < len(self.digests) and self.digests[at] == wanted)


def _digest(prefix: str, id_: object) -> str:
    return blake2b(f"{prefix}{id_}".encode(), digest_size=12).hexdigest()
