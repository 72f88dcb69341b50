"""What became of an import's rows, and how a caller watches one."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from thawline.domain.errors import InvalidInput, quoted

_EXAMPLES = 3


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

    @property
    def rejected(self) -> int:
        return sum(cause.rows for cause in self.causes.values())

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
