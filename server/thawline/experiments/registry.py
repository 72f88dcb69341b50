"""Each experiment's definition as it was served, so that an edit cannot spoil its results."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from thawline.config import Config
from thawline.config.experiments import Choices, Experiment
from thawline.domain import clock
from thawline.domain.errors import InvalidInput
from thawline.store import Store
from thawline.store.experiments import definitions
from thawline.store.experiments.definitions import NEVER, Definition


class Record(NamedTuple):
    experiment: Experiment
    stop: int
    """Its end, or when it left the config."""

    @classmethod
    def of(cls, experiment: Experiment) -> "Record":
        return cls(experiment, int(min(experiment.period[1], NEVER)))


def register(config: Config, store: Store, now: int | None = None) -> None:
    """Record the experiments that are about to be served, or refuse them all."""
    time = now or clock.now()

    def changes(stored: list[Definition]) -> list[Definition]:
        recorded, with_users = _records(stored), {each.name for each in stored if each.has_users}
        for name, new in config.experiments.items():
            old = recorded[name].experiment if name in recorded else new
            begun = old.period[0] <= time or name in with_users
            if begun and (objection := _objection(old, new)):
                raise InvalidInput(
                    f"experiments.{name}.{objection}. Undo the edit, or start afresh under "
                    "another name"
                )
        records = {name: old._replace(stop=min(old.stop, time)) for name, old in recorded.items()}
        records |= {name: Record.of(new) for name, new in config.experiments.items()}
        return [
            Definition(name, record.experiment.model_dump_json(), record.stop)
            for name, record in records.items()
            if record != recorded.get(name)
        ]

    definitions.update(store, changes)


def known(config: Config, store: Store) -> dict[str, Record]:
    """The config's experiments, then past ones. An edit that would be refused is ignored."""
    recorded = _records(definitions.read(store))
    found = {}
    for name, new in config.experiments.items():
        old = recorded.pop(name, None)
        found[name] = old if old and _objection(old.experiment, new) else Record.of(new)
    return found | recorded


def names(config: Config, store: Store) -> list[str]:
    return list(known(config, store))


def _records(stored: list[Definition]) -> dict[str, Record]:
    return {
        each.name: Record(Experiment.model_validate_json(each.json), each.stop) for each in stored
    }


def _objection(old: Experiment, new: Experiment) -> str:
    if new.placement != old.placement:
        return f"placement: it has run on {old.placement!r}"
    listed = [variant.name for variant in old.variants]
    if [variant.name for variant in new.variants] != listed:
        return f"variants: any list but {', '.join(listed)} would move users between variants"
    if not all(map(math.isclose, old.shares, new.shares)):
        return "variants: other weights would move users between variants; ramp up with `traffic`"
    for before, after in zip(old.variants, new.variants, strict=True):
        if dict(before, weight=0) != dict(after, weight=0):
            return f"variants.{after.name}: its results would mix two different treatments"
    if new.traffic < old.traffic:
        return f"traffic: less than {old.traffic:g} would drop enrolled users; stop it with `end`"
    if not (
        _includes(new.target.profile, old.target.profile)
        and _includes(new.target.context, old.target.context)
    ):
        return "target: a narrower one would drop enrolled users"
    return ""


def _includes(wide: Mapping[str, Choices], narrow: Mapping[str, Choices]) -> bool:
    return all(key in narrow and set(narrow[key]) <= set(wide[key]) for key in wide)
