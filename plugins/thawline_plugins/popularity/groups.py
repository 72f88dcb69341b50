"""Which boards a user counts on and reads from."""

from collections.abc import Mapping, Sequence

import numpy as np

from thawline.plugin import Attribute, Events, Ints
from thawline_plugins.popularity.boards import EVERYONE, NO_BOARD

NEWCOMER_STEPS = 10
MAX_SEGMENTS = 250

BUILT_IN = 3
"""A user's first boards: everyone's, newcomers', and that of newcomers at the same step."""

_NEWCOMERS, _FIRST_STEP = 1, 2
_FIRST_SEGMENT = _FIRST_STEP + NEWCOMER_STEPS

Fields = Mapping[str, Attribute]


class Groups:
    def __init__(self, fields: Sequence[str], newcomers: bool) -> None:
        self.fields = fields
        self.slots = BUILT_IN + len(fields)
        self.boards = _FIRST_SEGMENT + (MAX_SEGMENTS if fields else 0)
        self.segments: dict[str, int] = {}
        self._by_step = [
            (EVERYONE, _NEWCOMERS, _FIRST_STEP + step)
            if newcomers and step < NEWCOMER_STEPS
            else (EVERYONE, NO_BOARD, NO_BOARD)
            for step in range(NEWCOMER_STEPS + 1)
        ]

    def of(self, steps: int, profile: Fields, context: Fields) -> tuple[int, ...]:
        """The boards of a user with `steps` signs of interest, one for each slot."""
        boards: tuple[int, ...] = self._by_step[min(steps, NEWCOMER_STEPS)]
        for field in self.fields:
            name = _segment(field, context) or _segment(field, profile)
            boards += (self.segments.get(name, NO_BOARD),)
        return boards

    def restore(self, segments: Sequence[str]) -> None:
        for name in segments:
            self._admit(name)

    def admit(self, profile: Fields, context: Fields) -> None:
        for field in self.fields:
            self._admit(_segment(field, context) or _segment(field, profile))

    def of_events(self, events: Events, steps: Ints, profiles: Mapping[str, Fields]) -> Ints:
        """`of` for each event, after admitting the commonest segments."""
        columns = [np.array(self._by_step)[np.minimum(steps, NEWCOMER_STEPS)]]
        for field in self.fields:
            names, segments = segments_of(field, events, profiles)
            sizes = np.bincount(segments)
            commonest = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
            for segment in commonest[: MAX_SEGMENTS // len(self.fields)].tolist():
                self._admit(names[segment])
            boards = np.array([self.segments.get(name, NO_BOARD) for name in names], np.int64)
            columns.append(boards[segments])
        return np.column_stack(columns)

    def _admit(self, name: str) -> None:
        if name and len(self.segments) < MAX_SEGMENTS:
            self.segments.setdefault(name, _FIRST_SEGMENT + len(self.segments))


def segments_of(
    field: str, events: Events, profiles: Mapping[str, Fields]
) -> tuple[list[str], Ints]:
    """The names of a field's segments, and each event's as an index into them. "" is none."""
    contexts, by_context = np.unique(events.contexts, return_inverse=True)
    users, by_user = np.unique(events.users, return_inverse=True)
    # There may be as many contexts as events, so nothing is kept of them but a number.
    stated = (_segment(field, events.context_values[each]) for each in contexts)
    own = [_segment(field, profiles.get(events.user_ids[each], {})) for each in users.tolist()]
    numbers = {"": 0}
    of_context, of_user = (
        np.fromiter((numbers.setdefault(name, len(numbers)) for name in names), np.int64)
        for names in (stated, own)
    )
    told = of_context[by_context]
    return list(numbers), np.where(told > 0, told, of_user[by_user])


def _segment(field: str, values: Fields) -> str:
    value = values.get(field, "")
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # a profile's 3.0 is a context's "3"
    return "" if value == "" else f"{field}={value}"
