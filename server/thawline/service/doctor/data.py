"""What the events and items look like, and the usual ways in which they go wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from thawline.config.events import EventSettings
from thawline.domain.clock import DAY, HOUR
from thawline.domain.errors import quoted
from thawline.domain.event_types import action, standard_type
from thawline.domain.log import Item
from thawline.domain.records import IMPRESSION, RATING, WATCH
from thawline.plugin import Floats, Ints
from thawline.service.doctor.findings import Finding, note, problem, warning
from thawline.store import EventColumns

_MIN_SAMPLE = 50
_NAMED = 10


@dataclass(frozen=True)
class DataStats:
    user_ids: list[str]
    per_user: Ints
    items: Sequence[Item]
    """Without the deleted ones."""
    per_item: Ints
    """Like `per_user`, a count of interactions."""
    liked: int
    """Events that are signs of interest."""
    span: int
    fresh_share: float
    """Of the later half of the interactions, those within two days of their item's first."""

    @classmethod
    def of(cls, log: EventColumns, items: Sequence[Item], settings: EventSettings) -> "DataStats":
        counted = np.array([action(name) > 0 for name in log.type_names], bool)
        rows = counted[log.types]
        numbers, times = log.items[rows], log.times[rows]
        per_item = np.bincount(numbers, minlength=len(items))
        first = np.full(len(per_item), times.max(initial=0))
        np.minimum.at(first, numbers, times)
        ages = (times - first[numbers])[len(times) // 2 :]
        kept = [item for item in items if not item.deleted]
        return cls(
            log.user_ids,
            np.bincount(log.users[rows], minlength=len(log.user_ids)),
            kept,
            per_item[[item.number for item in kept]],
            _liked(log, settings),
            int(np.ptp(times)) if len(times) else 0,
            float((ages < 2 * DAY).mean()) if len(ages) else 0.0,
        )

    @property
    def interactions(self) -> int:
        return int(self.per_user.sum())

    @property
    def users(self) -> int:
        return int(np.count_nonzero(self.per_user))

    @property
    def median_history(self) -> float:
        return float(np.median(self.per_user[self.per_user > 0])) if self.users else 0.0

    @property
    def described_share(self) -> float:
        described = (bool(i.title or i.text or i.categories or i.embedding) for i in self.items)
        return sum(described) / max(len(self.items), 1)


def check(stats: DataStats, log: EventColumns, settings: EventSettings) -> Iterator[Finding]:
    if not stats.items:
        yield problem("There are no items. Add some with `thawline import items` or UpsertItems.")
    if not len(log):
        yield problem(
            "There are no events, so nothing can be learnt or personalised. "
            "Add some with `thawline import events` or RecordEvents."
        )
        return
    yield note(
        f"{stats.interactions:,} interactions by {stats.users:,} users on {len(stats.items):,} "
        f"items, over {stats.span / DAY:,.0f} days. The median user has {stats.median_history:g}, "
        f"and the density is {stats.interactions / max(stats.users * len(stats.items), 1):.3%}."
    )
    if not stats.liked:
        yield problem(
            f"No event is a sign of interest (the types are {', '.join(log.type_names[:10])}). "
            "Impressions, returns, dislikes and low ratings never lead to a recommendation."
        )
    yield from _check_types(log, settings)
    yield from _check_scales(log, settings)
    yield from _check_items(stats)
    if stats.interactions >= _MIN_SAMPLE:
        yield from _check_users(stats)
        if stats.span < HOUR and stats.interactions > 1_000:
            yield warning(
                "All events fall within one hour, so trends mean little and histories may be out "
                "of order. If the file had times, import it with --time-col."
            )


def _check_users(stats: DataStats) -> Iterator[Finding]:
    if (single := (stats.per_user == 1).sum() / stats.users) >= 0.9:
        yield problem(
            f"{single:.0%} of users have one interaction, so little links one item to another. "
            "Is the user id really a session or a row number? Check --user-col, and join a "
            "visitor's ids with MergeUsers."
        )
    busiest = int(stats.per_user.argmax())
    if stats.users == 1:
        yield problem(f"Every event is by the user {quoted(stats.user_ids[busiest])}.")
    elif (share := stats.per_user[busiest] / stats.interactions) > max(0.2, 10 / stats.users):
        yield warning(
            f"The user {quoted(stats.user_ids[busiest])} has {share:.0%} of all interactions. If "
            "that is a robot or a placeholder, it links unrelated items: erase it with DeleteUser."
        )


def _check_items(stats: DataStats) -> Iterator[Finding]:
    bare = np.array([item.bare for item in stats.items], bool)
    unknown = stats.per_item[bare].sum() / max(stats.interactions, 1)
    unused = np.flatnonzero(~bare & (stats.per_item == 0))
    if unknown > 0.5 and len(unused):
        in_events = stats.items[int((stats.per_item * bare).argmax())].item_id
        yield problem(
            f"{unknown:.0%} of interactions are on items that the catalogue lacks. Ids must match "
            f"exactly: events have {quoted(in_events)}, while {len(unused):,} items such as "
            f"{quoted(stats.items[unused[0]].item_id)} have no event."
        )
    elif stats.items and stats.described_share < 0.5:
        yield warning(
            f"{1 - stats.described_share:.0%} of items have no title, text or category, which "
            "content, diversity and interests need. Add them with `thawline import items`."
        )


def _check_types(log: EventColumns, settings: EventSettings) -> Iterator[Finding]:
    counts = np.bincount(log.types, minlength=len(log.type_names)).tolist()
    by_count = sorted(zip(counts, log.type_names, strict=True), reverse=True)
    if unknown := [f"{quoted(name)} ({n:,})" for n, name in by_count if not settings.knows(name)]:
        more = f" and {len(unknown) - _NAMED:,} more" if len(unknown) > _NAMED else ""
        yield warning(
            f"Unknown event types count as interest, like a click: {', '.join(unknown[:_NAMED])}"
            f"{more}. Give each a weight in [events.weights]: 0 for none, below 0 for a refusal."
        )
    for name, weight in settings.weights.items():
        if weight and standard_type(name) == IMPRESSION:
            yield warning(f"{quoted(name)} is an impression, so its weight is 0, not {weight:g}.")


def _check_scales(log: EventColumns, settings: EventSettings) -> Iterator[Finding]:
    ratings, watches = _values(log, RATING), _values(log, WATCH)
    if len(ratings) and not settings.rating_scale / 2 < ratings.max() <= settings.rating_scale:
        yield problem(
            f"The best rating is {ratings.max():g} but events.rating_scale is "
            f"{settings.rating_scale:g}, so likes and dislikes are confused. "
            "Set it to the top of your scale."
        )
    if len(watches) >= _MIN_SAMPLE and not 0.1 < watches.max() / settings.watch_scale < 10:
        yield warning(
            f"The longest watch is {watches.max():g} but events.watch_scale is "
            f"{settings.watch_scale:g}. Set it to the value of a complete watch."
        )


def _values(log: EventColumns, standard: str) -> Floats:
    chosen = np.array([standard_type(name) == standard for name in log.type_names], bool)
    values: Floats = log.values[chosen[log.types] & ~np.isnan(log.values)]
    return values


def _liked(log: EventColumns, settings: EventSettings) -> int:
    liked = 0
    for code, kind in enumerate(log.type_names):
        values, counts = np.unique(log.values[log.types == code], return_counts=True)
        for value, count in zip(values.tolist(), counts.tolist(), strict=True):
            liked += count * (settings.weigh(kind, None if np.isnan(value) else value) > 0)
    return liked
