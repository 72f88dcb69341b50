"""Finds a user's row, by a hash of their id, so that workers can map the index and share it."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np

from thawline.plugin import State


def _hash(user_id: str) -> int:
    return int.from_bytes(blake2b(user_id.encode(), digest_size=8).digest(), signed=True)


class UserRows:
    def __init__(self, state: State) -> None:
        self._hashes = np.asarray(state.get("user_hashes", ()), np.int64)
        self._rows = np.asarray(state.get("user_rows", ()), np.int64)
        self._erased: set[int] = set(state.get("erased_rows", ()))

    @staticmethod
    def build(user_ids: Iterable[str]) -> State:
        hashes = np.fromiter(map(_hash, user_ids), np.int64)
        return {"user_hashes": np.sort(hashes), "user_rows": hashes.argsort()}

    def find(self, user_id: str) -> int | None:
        at = self._hashes.searchsorted(wanted := _hash(user_id))
        if at == len(self._hashes) or self._hashes[at] != wanted:
            return None
        return None if (row := int(self._rows[at])) in self._erased else row

    def erase(self, user_ids: Iterable[str]) -> None:
        self._erased.update(row for row in map(self.find, user_ids) if row is not None)

    def snapshot(self) -> State:
        return {"erased_rows": sorted(self._erased)}
