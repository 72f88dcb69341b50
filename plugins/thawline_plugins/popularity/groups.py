"""Which boards a user counts on and reads from."""

from collections import Counter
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
            stated = [_segment(field, context) for context in events.context_values]
            own = [_segment(field, profiles.get(user_id, {})) for user_id in events.user_ids]
            names = np.array(stated + own, object)
            told = names[events.contexts] != ""
            names = names[np.where(told, events.contexts, len(stated) + events.users)].tolist()
            for name, _ in Counter(names).most_common(MAX_SEGMENTS // len(self.fields)):
                self._admit(name)
            columns.append(np.array([self.segments.get(name, NO_BOARD) for name in names], int))
        return np.column_stack(columns)

    def _admit(self, name: str) -> None:
        if name and len(self.segments) < MAX_SEGMENTS:
            self.segments.setdefault(name, _FIRST_SEGMENT + len(self.segments))


def _segment(field: str, values: Fields) -> str:
    value = values.get(field, "")
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # a profile's 3.0 is a context's "3"
    return "" if value == "" else f"{field}={value}"
