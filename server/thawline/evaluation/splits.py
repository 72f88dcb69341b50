"""Ways to hold events out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from thawline.config import Placement
from thawline.evaluation.log import Log
from thawline.plugin import Flags, Ints, first_choices
from thawline.state.filters import Expression

Kind = Literal["replay", "last", "users", "later", "period", "picks"]
SET_KINDS = "later", "period", "picks"
"""These ask once for each user, at the end of the past, and judge the list by a set of items."""

HELD_SHARE = 0.2
FIRST_EVENTS = 10
"""How many of a held-out user's events the `users` split asks about."""
PICKS = 5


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
    by_user: bool = False
    """One list is judged by all of a user's targets, and not one list by each."""

    def under(self, placements: Iterable[Placement]) -> "Split":
        """With only the targets that the user's history lets one of these placements show."""
        showable = np.zeros_like(self.targets)
        for repeats, text in {(each.repeats, each.filter) for each in placements}:
            allowed = self.targets & (repeats | ~self.repeats)
            for event_type, is_required in Expression(text).earlier_events():
                allowed &= self._follows(event_type) == is_required
            showable |= allowed
        return replace(self, targets=showable)

    def asked(self, repeats: bool = True) -> Ints:
        """The rows before which a list is asked for."""
        rows = self._wanted(repeats)
        if self.by_user:
            rows = np.sort(rows[np.unique(self.future.events.users[rows], return_index=True)[1]])
        return rows

    def relevant(self, rows: Ints, repeats: bool = True) -> csr_array:
        """Rows × items: what the list before each of these rows should have held."""
        events, items = self.future.events, len(self.future.items)
        if not self.by_user:
            cells = np.ones(len(rows), np.bool_), (np.arange(len(rows)), events.items[rows])
            return csr_array(cells, shape=(len(rows), items))
        wanted = self._wanted(repeats)
        cells = np.ones(len(wanted), np.bool_), (events.users[wanted], events.items[wanted])
        return csr_array(cells, shape=(len(events.user_ids), items))[events.users[rows]]

    def _wanted(self, repeats: bool) -> Ints:
        return np.flatnonzero(self.targets if repeats else self.targets & ~self.repeats)

    def _follows(self, event_type: str) -> Flags:
        """Which held-out events' users are known to have had such an event on the item before."""
        past, future = self.past.events, self.future.events
        rows = np.flatnonzero(future.of_type(event_type) & (not self.by_user))
        before, keys = (each.users * len(self.past.items) + each.items for each in (past, future))
        distinct, pairs = np.unique(keys, return_inverse=True)
        firsts = np.full(len(distinct), len(keys))
        np.minimum.at(firsts, pairs[rows], rows)
        firsts[np.isin(distinct, before[past.of_type(event_type)])] = -1
        follows: Flags = firsts[pairs] < np.arange(len(keys))
        return follows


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

    @property
    def training(self) -> "Protocol":
        """How the past is split for training examples: as `train` does, but for papers' splits."""
        return Protocol(same_time=self.same_time) if self.kind in SET_KINDS else self

    def test(self, log: Log) -> Split:
        split = self.split(log)
        return self.split(split.past) if self.validation else split

    def split(self, log: Log, most: int | None = None) -> Split:
        """`most` caps how many events are held out, roughly."""
        size = min(round(HELD_SHARE * len(log)), len(log) if most is None else most)
        if self.kind == "picks":
            return picks(log, _some_users(log, size))
        if self.kind == "later":
            return sets(log, _newest_of_each(log))
        if self.kind == "period":
            times = log.events.times
            return sets(log, times >= (times[-size] if size else np.inf))
        if self.online:
            return self._newest(log, size)
        lengths, repeats = _histories(log, np.arange(len(log)), np.arange(len(log)))
        targets = log.events.weights > 0
        if self.kind == "last":
            held, targets = _last_of_each(log, targets & ~repeats & (lengths > 0))
        else:
            held, targets = _some_users(log, size), targets & (lengths < FIRST_EVENTS)
        log = log.timeless()
        columns = targets[held], repeats[held], np.arange(held.sum()), lengths[held]
        return Split(log.only(~held), log.only(held), *columns, False)

    def _newest(self, log: Log, size: int) -> Split:
        """Both parts are views of the log, and only the held-out users' histories are looked at."""
        events, cut = log.events, len(log) - size
        if size and not self.same_time:
            cut = int(events.times.searchsorted(events.times[cut]))
        rows = np.flatnonzero(np.isin(events.users, events.users[cut:], kind="table"))
        visible = rows if self.same_time else events.times.searchsorted(events.times[rows])
        lengths, repeats = _histories(log, rows, visible)
        held = rows >= cut
        columns = events.weights[cut:] > 0, repeats[held], visible[held] - cut, lengths[held]
        return Split(log.only(slice(cut)), log.only(slice(cut, None)), *columns, True)


def sets(log: Log, held: Flags) -> Split:
    """Each user with a past gets one list at its end, which is judged by their `held` likes."""
    events, past = log.events, log.only(~held)
    counted = ~held & log.interactions & (events.weights != 0)
    lengths = np.bincount(events.users[counted], minlength=len(events.user_ids))[events.users[held]]
    keys = events.users * len(log.items) + events.items
    repeats = np.isin(keys[held], keys[~held & log.interactions])
    targets = _likes(log)[held] & (lengths > 0)
    future = _at_end(log.only(held), past)
    return Split(past, future, targets, repeats, np.zeros_like(lengths), lengths, False, True)


def picks(log: Log, held: Flags, seed: int = 0) -> Split:
    """`held` users come as newcomers with a few random likes, and are judged by their others."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(held & _likes(log)))
    rows = rows[first_choices(log.events.take(rows))]
    users = log.events.users[rows]
    rows = rows[np.bincount(users)[users] >= 2 * PICKS]
    order, starts = log.events.take(rows).by_user
    targets = np.arange(len(rows)) - starts[log.events.users[rows[order]]] >= PICKS
    rows, targets = rows[order][targets.argsort(kind="stable")], np.sort(targets)
    past = log.only(~held)
    future = _at_end(
        replace(log, events=log.events.take(rows), positions=log.positions[rows]), past
    )
    known, lengths = np.full(len(rows), (~targets).sum()), np.full(len(rows), PICKS)
    return Split(past, future, targets, np.zeros_like(targets), known, lengths, False, True)


def sample(rows: Ints, most: int | None, keys: Ints | None = None) -> Ints:
    """At most `most` of the rows, in their order, by a hash of their keys or else of themselves.

    So two trainings on nearly the same log pick nearly the same events.
    """
    if most is None or len(rows) <= most:
        return rows
    hashes = (rows if keys is None else keys[rows]).astype(np.uint64)
    for _ in range(2):
        hashes = (hashes ^ hashes >> 31) * np.uint64(0x9E3779B97F4A7C15)
    return np.sort(rows[np.argpartition(hashes, most)[:most]])


def _histories(log: Log, rows: Ints, visible: Ints) -> tuple[Ints, Flags]:
    """For each row: its user's interactions among the first `visible`, and if it is a repeat.

    `rows` are all the events of some users.
    """
    events, interactions = log.events, log.interactions[rows]
    users = events.users[rows]
    # One sorted key for user and row lets a binary search count a user's earlier rows.
    starts = users * len(log)
    keys = np.sort((starts + rows)[interactions & (events.weights[rows] != 0)])
    lengths = keys.searchsorted(starts + visible) - keys.searchsorted(starts)
    distinct, pairs = np.unique(users * len(log.items) + events.items[rows], return_inverse=True)
    firsts = np.full(len(distinct), len(log))
    np.minimum.at(firsts, pairs[interactions], rows[interactions])
    return lengths, firsts[pairs] < rows


def _last_of_each(log: Log, candidates: Flags) -> tuple[Flags, Flags]:
    """Each user's last candidate is a target, and is held out with all that they did after it."""
    users, rows = log.events.users, np.arange(len(log))
    lasts = np.full(len(log.events.user_ids), -1)
    np.maximum.at(lasts, users[candidates], rows[candidates])
    return (lasts[users] >= 0) & (rows >= lasts[users]), rows == lasts[users]


def _newest_of_each(log: Log) -> Flags:
    """The newest fifth of each user's events, with any others of the same time."""
    events, (rows, starts) = log.events, log.events.by_user
    firsts = starts[:-1] + ((1 - HELD_SHARE) * np.diff(starts)).astype(np.int64)
    held: Flags = events.times >= events.times[rows[firsts[events.users]]]
    return held


def _likes(log: Log) -> Flags:
    """Signs of interest that stood, less lukewarm ratings: of five stars, it takes four."""
    events = log.events
    likes: Flags = events.is_liked & (np.isnan(events.ratings) | (events.weights >= 1 - 1e-9))
    return likes


def _at_end(future: Log, past: Log) -> Log:
    times = np.full(len(future), past.events.times.max(initial=0))
    return replace(future, events=replace(future.events, times=times))


def _some_users(log: Log, events: int) -> Flags:
    present = np.unique(log.events.users)
    chosen = sample(present, round(len(present) * events / max(len(log), 1)))
    return np.isin(log.events.users, chosen)
