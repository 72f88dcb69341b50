"""How models forget erased users.

A version that predates an erasure is never used for a warm start, and it is removed once it is
older than `training.forget_within`. The erasure came later than the version, so that bounds it.
"""

from collections.abc import Iterable

from thawline.store import ModelStore, Version


def read_time(version: Version) -> int:
    """When the log was read for the version's oldest part."""
    return int((version.report or {}).get("read_time", version.time))


def expired(versions: Iterable[Version], erasure: int, before: int) -> list[Version]:
    """Those that may know an erased user, and that read the log before the given time."""
    return [
        version
        for version in versions
        if version.parts and version.oldest_position < erasure and read_time(version) <= before
    ]


def retire(models: ModelStore, versions: list[Version]) -> list[int]:
    positions = [version.oldest_position for version in versions]
    return models.retire_before(max(positions) + 1) if versions else []
