"""What a model folder says about itself."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from thawline.store.parts import UnusableModel, parse_json, write_json

_FORMAT = 1


class PartInfo(NamedTuple):
    position: int
    """The state covers the log up to here."""
    digest: str
    """Of the options that it was fitted with."""


@dataclass(frozen=True, slots=True)
class Version:
    number: int
    time: int
    position: int
    """The latest of its parts'."""
    parts: Mapping[str, PartInfo]
    report: Any
    live: bool
    """Whether it may serve without being pinned."""
    database_id: str
    fingerprint: str
    token: str
    """Tells it from a folder that once had the same number."""

    @property
    def oldest_position(self) -> int:
        """Of its oldest part. One at 0 learns only online, so it dates from the version itself."""
        return min((part.position or self.position for part in self.parts.values()), default=0)

    def write(self, file: Path) -> None:
        write_json(file, {"format": _FORMAT, **asdict(self)})

    @classmethod
    def parse(cls, text: bytes, source: str) -> Self:
        fields = parse_json(text, source)
        if fields.pop("format") != _FORMAT:
            raise UnusableModel(f"the model {source} was written by a newer release of Thawline")
        fields["parts"] = {name: PartInfo(*info) for name, info in fields["parts"].items()}
        return cls(**fields)
