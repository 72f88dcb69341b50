"""Finds the context and profile fields that say something about what a newcomer will choose."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain

import numpy as np

from thawline.plugin import Events, Flags, Ints
from thawline_plugins.popularity.boards import PRIOR_VOTES
from thawline_plugins.popularity.groups import Fields, segments_of

_MAX_EVENTS, _MAX_CANDIDATES, _MAX_FIELDS = 200_000, 24, 4
_WEIGHTS = 0.05, 0.2, 0.5
_LEAST_NATS, _LEAST_Z = 0.005, 3.0
_MOST_CHANGES = 0.5
"""A field that changes more often between a user's events describes the page, not the visitor."""


def telling_fields(
    choices: Events, is_newcomer: Flags, profiles: Mapping[str, Fields]
) -> list[str]:
    """Best first. `choices` holds each user's first event on an item."""
    latest = slice(-_MAX_EVENTS, None)
    choices, is_newcomer = choices.take(latest), is_newcomer[latest]
    contexts = (choices.context_values[each] for each in choices.contexts.tolist())
    own = (profiles.get(choices.user_ids[user], ()) for user in choices.users.tolist())
    gains = {}
    for field, _ in Counter(chain.from_iterable(chain(contexts, own))).most_common(_MAX_CANDIDATES):
        names, segments = segments_of(field, choices, profiles)
        known = np.array([name != "" for name in names])[segments]
        if known.any() and _is_steady(choices.users[known], segments[known]):
            gains[field] = _gain(choices.take(known), segments[known], is_newcomer[known])
    useful = [field for field in gains if gains[field] > _LEAST_NATS * is_newcomer.sum()]
    return sorted(useful, key=lambda field: -gains[field])[:_MAX_FIELDS]


def _is_steady(users: Ints, segments: Ints) -> bool:
    order = users.argsort(kind="stable")
    changes = (np.diff(segments[order]) != 0)[np.diff(users[order]) == 0]
    return bool(changes.sum() <= _MOST_CHANGES * len(changes))


def _gain(choices: Events, segments: Ints, is_newcomer: Flags) -> float:
    """The log-likelihood that segments add to newcomers' choices, or 0 if it may be chance.

    Each user is held out in turn, and their choices are predicted from everyone else's.
    """
    users, items = choices.users, choices.items
    overall = (_alike(items) - 1) / np.maximum(len(items) - _alike(users), 1)
    peers = _alike(segments) - _alike(segments, users)
    within = (_alike(segments, items) - 1 + PRIOR_VOTES * overall) / (peers + PRIOR_VOTES)
    rows = is_newcomer & (overall > 0)
    lifts = within[rows] / overall[rows]
    by_user = max(
        (np.bincount(users[rows], np.log1p(weight * (lifts - 1))) for weight in _WEIGHTS),
        key=np.sum,
    )
    return float(by_user.sum()) if by_user.sum() > _LEAST_Z * np.linalg.norm(by_user) else 0.0


def _alike(first: Ints, second: Ints | int = 0) -> Ints:
    """For each row, how many rows have its values."""
    _, rows, counts = np.unique(first << 32 | second, return_inverse=True, return_counts=True)
    return counts[rows]
