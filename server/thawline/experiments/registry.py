"""Each experiment's definition as it was served, so that an edit cannot spoil its results."""

import logging
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pydantic import BaseModel

from thawline.config import Config
from thawline.config.experiments import Choices, Experiment
from thawline.domain import clock
from thawline.domain.errors import InvalidInput
from thawline.experiments import nesting
from thawline.experiments.treatments import Setting, changed_key, treatments
from thawline.store import Store
from thawline.store.experiments import definitions
from thawline.store.experiments.definitions import NEVER, Definition

log = logging.getLogger(__name__)


class History(BaseModel):
    treatments: dict[str, Setting] = {}
    """Empty if 0.1.0 recorded the experiment."""
    traffic: list[tuple[int, float]] = []
    """Each time from which another fraction of users took part."""
    closed_because: str = ""
    """Once set, the results are final."""
    final_report: str = ""
    """JSON. Once set, it stands in for the events, which may be dropped."""


class Record(NamedTuple):
    experiment: Experiment
    stop: int
    """Its end, or when it was closed or left the config."""
    history: History = History()
    has_users: bool = False
    is_registered: bool = True


def check_edit(config: Config, store: Store, now: int | None = None) -> None:
    """Refuse an edit that `register` would refuse, or for which it would close an experiment."""
    time, recorded = now or clock.now(), _records(definitions.read(store))
    for name, new in config.experiments.items():
        if old := recorded.get(name):
            _check_definition(name, old, new, time)
            is_live = not (new.ship or old.history.closed_because) and time < _end(new)
            if is_live and (change := _changed_treatment(config, name, old)):
                way_out = (
                    "Give the held-out variant a placement and strategies of its own"
                    if new.kind == "holdout"
                    else 'To serve its winner, set its `ship = "VARIANT"`'
                )
                raise InvalidInput(
                    f"experiments.{name}: {change}, so its results would mix two treatments. "
                    f"{way_out}, or remove the experiment in the same edit, which keeps its results"
                )


def register(config: Config, store: Store, now: int | None = None) -> None:
    """Record the experiments that are about to be served, or refuse them all.

    One whose variants now serve something else, as after an upgrade, is closed with its results.
    """
    time = now or clock.now()
    paused = {name for name in config.experiments if nesting.is_paused(config, store, name)}

    def changes(stored: list[Definition]) -> list[Definition]:
        recorded = _records(stored)
        records = {name: old._replace(stop=min(old.stop, time)) for name, old in recorded.items()}
        for name, new in config.experiments.items():
            old = recorded.get(name, Record(new, NEVER))
            _check_definition(name, old, new, time)
            records[name] = _continued(config, name, old, time, name in paused)
        return [
            Definition(name, experiment.model_dump_json(), stop, history.model_dump_json())
            for name, (experiment, stop, history, *_) in records.items()
            if records[name] != recorded.get(name)
        ]

    definitions.update(store, changes)


def close(store: Store, name: str, final_report: str, now: int) -> None:
    """Unless it has been taken up again meanwhile."""

    def changes(stored: list[Definition]) -> list[Definition]:
        history = _records(stored)[name].history
        history.closed_because = history.closed_because or "it ended then"
        history.final_report = final_report
        ended = (each for each in stored if each.name == name and each.stop <= now)
        return [each._replace(history=history.model_dump_json()) for each in ended]

    definitions.update(store, changes)


def known(config: Config, store: Store) -> dict[str, Record]:
    """The config's experiments, then past ones. An edit that would be refused is ignored."""
    recorded = _records(definitions.read(store))
    found = {}
    for name, new in config.experiments.items():
        old = recorded.pop(name, Record(new, NEVER, is_registered=False))
        stop = old.stop if old.history.closed_because else _end(new)
        is_refused = _objection(old.experiment, new)
        found[name] = old if is_refused else old._replace(experiment=new, stop=stop)
    return found | recorded


def names(config: Config, store: Store) -> list[str]:
    return list(known(config, store))


def _continued(config: Config, name: str, old: Record, now: int, is_paused: bool) -> Record:
    new, history = config.experiments[name], old.history
    if history.closed_because:
        return old._replace(experiment=new)
    cause = f"{new.ship} was shipped" if new.ship else _changed_treatment(config, name, old)
    if cause:
        stop = min(old.stop, _end(new), now)
        if stop == now:
            log.warning("the experiment %s has ended with its results so far: %s", name, cause)
        history = history.model_copy(update={"closed_because": cause})
        return old._replace(experiment=new, stop=stop, history=history)
    traffic = list(history.traffic)
    if old.stop < now < _end(new):  # it is taken up again, and was served to nobody meanwhile
        traffic.append((old.stop, 0.0))
    share = 0.0 if is_paused else new.live_traffic
    if not traffic or traffic[-1][1] != share:
        traffic.append((now, share))
    history = History(treatments=treatments(config, name), traffic=traffic)
    return old._replace(experiment=new, stop=_end(new), history=history)


def _changed_treatment(config: Config, name: str, record: Record) -> str:
    if not record.has_users:
        return ""
    if not (key := changed_key(before := record.history.treatments, treatments(config, name))):
        return ""
    return f"what it serves has changed at {key}" if before else f"the upgrade changed {key}"


def _end(experiment: Experiment) -> int:
    return int(min(experiment.period[1], NEVER))


def _records(stored: Iterable[Definition]) -> dict[str, Record]:
    return {
        each.name: Record(
            Experiment.model_validate_json(each.json),
            each.stop,
            History.model_validate_json(each.history or "{}"),
            bool(each.has_users),
        )
        for each in stored
    }


def _check_definition(name: str, old: Record, new: Experiment, now: int) -> None:
    has_begun = old.experiment.period[0] <= now or old.has_users
    if has_begun and (objection := _objection(old.experiment, new)):
        raise InvalidInput(
            f"experiments.{name}.{objection}. Undo the edit, or start afresh under another name"
        )


def _objection(old: Experiment, new: Experiment) -> str:
    if new.placement != old.placement:
        return f"placement: it has run on {old.placement!r}"
    for key in "kind", "assigned_by", "traffic_from":
        if getattr(new, key) != getattr(old, key):
            return f"{key}: changing it would move users between variants"
    if new.variant_names != (listed := old.variant_names):
        return f"variants: any list but {', '.join(listed)} would move users between variants"
    if not all(map(math.isclose, old.shares, new.shares)):
        return "variants: other weights would move users between variants; ramp up with `traffic`"
    for before, after in zip(old.variants, new.variants, strict=True):
        if dict(before, weight=0) != dict(after, weight=0):
            return f"variants.{after.name}: its results would mix two different treatments"
    if not (
        _includes(new.target.profile, old.target.profile)
        and _includes(new.target.context, old.target.context)
    ):
        return "target: a narrower one would drop enrolled users"
    return ""


def _includes(wide: Mapping[str, Choices], narrow: Mapping[str, Choices]) -> bool:
    return all(key in narrow and set(narrow[key]) <= set(wide[key]) for key in wide)
