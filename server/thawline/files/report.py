"""What became of an import's rows, and how a caller watches one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from thawline.config.events import EventSettings
from thawline.domain.errors import InvalidInput, quoted
from thawline.domain.records import RATING, Event

_EXAMPLES = 3
_CAUSES_SHOWN = 10
_TYPES_SHOWN = 20


class BadCell(InvalidInput):
    """Rejects one row. The value is apart from the cause, so that causes can be counted."""

    def __init__(self, cause: str, value: str = "") -> None:
        super().__init__(cause)
        self.value = value


class Ambiguous(Exception):
    """Stops the import: a value has two readings, and a flag has to choose."""


class Rejection(NamedTuple):
    path: Path
    line: int
    cause: str
    value: str = ""

    def __str__(self) -> str:
        return f"{self.path.name} line {self.line}" + (
            f" ({quoted(self.value)})" if self.value else ""
        )


@dataclass
class Cause:
    rows: int = 0
    examples: list[Rejection] = field(default_factory=list)


@dataclass
class Report:
    read: int = 0
    accepted: int = 0
    duplicates: int = 0
    causes: dict[str, Cause] = field(default_factory=dict)
    retired: int = 0
    """Items hidden by `retire_missing`."""
    types: Counter[str] = field(default_factory=Counter)
    """How many valid events of each type were read."""
    best_rating: float = 0

    @property
    def rejected(self) -> int:
        return sum(cause.rows for cause in self.causes.values())

    @property
    def commonest(self) -> list[tuple[str, Cause]]:
        return sorted(self.causes.items(), key=lambda pair: -pair[1].rows)[:_CAUSES_SHOWN]

    def rejections(self) -> Iterator[str]:
        for text, cause in self.commonest:
            more = ", ..." if cause.rows > len(cause.examples) else ""
            yield f"{cause.rows:,}: {text}: {', '.join(map(str, cause.examples))}{more}"

    def advice(self, settings: EventSettings) -> Iterator[str]:
        """Where the config may misread the events."""
        unknown = [
            f"{quoted(name)} ({rows:,})"
            for name, rows in self.types.most_common()
            if not settings.knows(name)
        ]
        if unknown:
            more = f" and {len(unknown) - _TYPES_SHOWN:,} more" if unknown[_TYPES_SHOWN:] else ""
            yield (
                f"Unknown event types count as interest, like a click: "
                f"{', '.join(unknown[:_TYPES_SHOWN])}{more}. Give each a weight in "
                "[events.weights]: 0 for none, below 0 for a refusal."
            )
        if self.best_rating > settings.rating_scale:
            yield (
                f"The best rating is {self.best_rating:g} but events.rating_scale is "
                f"{settings.rating_scale:g}. Set it to the top of your scale."
            )

    def require_rows(self) -> None:
        if not self.accepted + self.duplicates:
            causes = (f"{cause.examples[0]}: {text}" for text, cause in self.commonest)
            raise InvalidInput(f"nothing was stored: {next(causes, 'there are no rows')}")

    def note_events(self, events: Sequence[Event]) -> None:
        self.types.update([event.type for event in events])
        if RATING in self.types:
            ratings = [event.value or 0 for event in events if event.type == RATING]
            self.best_rating = max([self.best_rating, *ratings])

    def count(self, rejection: Rejection) -> None:
        cause = self.causes.get(rejection.cause) or self.causes.setdefault(rejection.cause, Cause())
        cause.rows += 1
        if len(cause.examples) < _EXAMPLES:
            cause.examples.append(rejection)


class Watcher:
    """Hears how an import or export is going. This one keeps quiet."""

    def mapped(self, path: Path, mapping: dict[str, str]) -> None:
        """What each column of a file is taken for."""

    def rejected(self, rejection: Rejection) -> None:
        """A row was left out."""

    def progressed(self, stage: str, rows: int, total: int | None = None) -> None:
        """How many rows a stage has dealt with so far."""
