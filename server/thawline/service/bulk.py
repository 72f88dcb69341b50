"""Lists for all users, and the best users for an item. Both go through the users in batches."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from thawline.domain.clock import DAY
from thawline.domain.errors import InvalidInput
from thawline.pipeline import Request
from thawline.service.embedded import EmbeddedService

_RIVALS = 25
"""An item is ranked against this many items that a newcomer gets, and as many random ones."""
_HALF_LIFE = 90 * DAY


class Recommendation(NamedTuple):
    user_id: str
    rank: int
    item_id: str
    title: str
    score: float
    source: str
    reason: str
    request_id: str
    """Empty unless the list was recorded."""


class Prospect(NamedTuple):
    user_id: str
    score: float
    """The user's recent activity divided by `rank`."""
    rank: int
    """The item's place among its rivals, for this user."""


def lists(
    embedded: EmbeddedService,
    request: Request,
    user_ids: Iterable[str] | None = None,
    degraded: Counter[str] | None = None,
) -> Iterator[Recommendation]:
    """`request` for each user, by default for all. `degraded` counts the lists by cause."""
    service = embedded.service
    user_ids = service.store.iter_user_ids() if user_ids is None else user_ids
    for asked, answer in embedded.answers(replace(request, user_id=each) for each in user_ids):
        if degraded is not None:
            degraded.update(answer.degraded)
        catalogue = service.engine.catalogue
        for row, number in enumerate(answer.items.tolist()):
            yield Recommendation(
                user_id=asked.user_id,
                rank=row + 1,
                item_id=answer.item_ids[row],
                title=catalogue[number].title,
                score=answer.scores[row],
                source=answer.sources[row],
                reason=answer.reasons[row],
                request_id=answer.request_id,
            )


def audience(embedded: EmbeddedService, item_id: str, count: int, placement: str) -> list[Prospect]:
    """Scores compare only within one list, so users are compared by the item's rank in theirs."""
    if count < 1:
        raise InvalidInput("count must be at least 1")
    service = embedded.service
    embedded.run(service.recommender.item(item_id))
    plain = Request(count=_RIVALS, placement=placement, diversity=0, dry_run=True)
    ((_, usual),) = embedded.answers([plain])
    ids = service.engine.catalogue.ids
    drawn = np.random.default_rng(0).choice(len(ids), min(_RIVALS, len(ids)), replace=False)
    rivals = list(dict.fromkeys([item_id, *usual.item_ids, *(ids[number] for number in drawn)]))
    request = replace(plain, count=len(rivals), candidate_ids=rivals)
    clock = service.engine.state.clock

    def prospects() -> Iterator[Prospect]:
        requests = (replace(request, user_id=each) for each in service.store.iter_user_ids())
        for asked, answer in embedded.answers(requests):
            if item_id in answer.item_ids:  # else the placement's rules keep it from this user
                times = embedded.run(service.recommender.user(asked.user_id)).history.times
                activity = float((0.5 ** (np.maximum(clock - times, 0) / _HALF_LIFE)).sum())
                rank = answer.item_ids.index(item_id) + 1
                yield Prospect(asked.user_id, activity / rank, rank)

    return heapq.nlargest(count, prospects(), attrgetter("score"))
