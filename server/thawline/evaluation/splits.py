"""Ways to hold events out."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from thawline.evaluation.log import Log
from thawline.plugin import Flags, Ints

Kind = Literal["replay", "last", "users"]

HELD_SHARE = 0.2
FIRST_EVENTS = 10
"""How many of a held-out user's events the `users` split asks about."""


@dataclass(frozen=True)
class Split:
    past: Log
    """What models are fitted on."""
    future: Log
    """What is replayed. The arrays below have one entry for each of its events."""
    targets: Flags
    """The events that a list should have held: signs of interest, as the protocol picks them."""
    repeats: Flags
    """The user had interacted with the item before."""
    known: Ints
    """How many of the future's events may be known when this one is asked about."""
    lengths: Ints
    """How many of the user's interactions are known then."""
    online: bool
    """Whether plugins learn during the replay."""

    def asked(self, repeats: bool) -> Ints:
        return np.flatnonzero(self.targets if repeats else self.targets & ~self.repeats)


@dataclass(frozen=True)
class Protocol:
    kind: Kind = "replay"
    same_time: bool = False
    """In a replay, an event may see those with the same time that were logged before it."""
    validation: bool = False
    """Judge on the stretch before the test events, so that choices never rest on those."""

    @property
    def online(self) -> bool:
        return self.kind == "replay"

    def test(self, log: Log) -> Split:
        split = self.split(log)
        return self.split(split.past) if self.validation else split

    def split(self, log: Log, most: int | None = None) -> Split:
        """`most` caps how many events are held out, roughly."""
        size = min(round(HELD_SHARE * len(log)), len(log) if most is None else most)
        visible = np.arange(len(log))
        if self.online and not self.same_time:
            visible = log.events.times.searchsorted(log.events.times)
        lengths, repeats = _histories(log, visible)
        targets = log.events.weights > 0
        if self.kind == "last":
            held, targets = _last_of_each(log, targets & ~repeats & (lengths > 0))
        elif self.kind == "users":
            held, targets = _some_users(log, size), targets & (lengths < FIRST_EVENTS)
        else:
            held = visible >= (visible[-size] if size else len(log))
        log = log if self.online else log.timeless()
        known = (held.cumsum() - held)[visible[held]]
        columns = targets[held], repeats[held], known, lengths[held]
        return Split(log.only(~held), log.only(held), *columns, self.online)


def sample(rows: Ints, most: int | None, keys: Ints | None = None) -> Ints:
    """At most `most` of the rows, in their order, by a hash of their keys or else of themselves.

    So two trainings on nearly the same log pick nearly the same events.
    """
    if most is None or len(rows) <= most:
        return rows
    hashes = (rows if keys is None else keys[rows]).astype(np.uint64)
    for _ in range(2):
        hashes = (hashes ^ hashes >> 31) * np.uint64(0x9E3779B97F4A7C15)
    return np.sort(rows[np.argsort(hashes)[:most]])


def _histories(log: Log, visible: Ints) -> tuple[Ints, Flags]:
    """For each event: its user's interactions among the first `visible`, and if it is a repeat."""
    events, rows = log.events, np.arange(len(log))
    interactions = log.interactions
    # One sorted key for user and row lets a binary search count a user's earlier rows.
    starts = events.users * len(log)
    keys = np.sort((starts + rows)[interactions & (events.weights != 0)])
    lengths = keys.searchsorted(starts + visible) - keys.searchsorted(starts)
    distinct, pairs = np.unique(events.users * len(log.items) + events.items, return_inverse=True)
    firsts = np.full(len(distinct), len(log))
    np.minimum.at(firsts, pairs[interactions], rows[interactions])
    return lengths, firsts[pairs] < rows


def _last_of_each(log: Log, candidates: Flags) -> tuple[Flags, Flags]:
    """Each user's last candidate is a target, and is held out with all that they did after it."""
    users, rows = log.events.users, np.arange(len(log))
    lasts = np.full(len(log.events.user_ids), -1)
    np.maximum.at(lasts, users[candidates], rows[candidates])
    return (lasts[users] >= 0) & (rows >= lasts[users]), rows == lasts[users]


def _some_users(log: Log, events: int) -> Flags:
    present = np.unique(log.events.users)
    chosen = sample(present, round(len(present) * events / max(len(log), 1)))
    return np.isin(log.events.users, chosen)
