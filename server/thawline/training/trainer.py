"""One training, from reading the log to publishing a version."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from thawline.config import Config
from thawline.domain import clock
from thawline.domain.errors import InvalidInput, ThawlineError
from thawline.domain.model import CATALOGUE_PART, CONTENT_PART, Part
from thawline.evaluation.log import Log
from thawline.evaluation.splits import Protocol
from thawline.pipeline import registry
from thawline.plugin import State
from thawline.store import ModelStore, PartInfo, Store, UnusableModel, Version
from thawline.training import catalogue_snapshot, forgetting, schedule, sharing
from thawline.training.check import CHECK_DIGEST, CHECK_PART, Live, check
from thawline.training.fitting import BrokenPlugins, Fitted, Fitter
from thawline.training.plan import Plan, plan
from thawline.training.reading import read_affordable

Progress = Callable[[str, float], None]
"""Is told each step as it begins, and how many seconds the training may still take."""


class Busy(ThawlineError):
    pass


def train(
    config: Config,
    store: Store,
    models: ModelStore,
    budget: float | None = None,
    progress: Progress = lambda *_: None,
) -> Version:
    if schedule.is_serving_only():
        raise ThawlineError("this install only serves, since it lacks PyTorch: train on a full one")
    registry.check(config)
    with store.lease(schedule.LEASE) as held:
        if not held:
            raise Busy("another training is running on this database")
        training = _Training(config, store, models, progress)
        # A catalogue alone is enough to index its content, or to read another model's files.
        if not store.count_events(most=1) and all(item.bare for item in store.iter_items()):
            forgetting.retire(models, training.expired)  # its last user may have been erased
            raise InvalidInput(
                "there are no events to learn from: run `thawline import events FILE`, "
                "or send some with RecordEvents"
            )
        failing_for = schedule.note_start(store, clock.now())
        if failing_for >= config.training.forget_within // 4:
            # Better no model than one that keeps an erased user past the stated period.
            forgetting.retire(models, training.expired)
        version = training.run(budget or config.training.budget)
        schedule.note_finish(store)
        return version


def require_success(version: Version) -> None:
    if failed := {n: fit["error"] for n, fit in version.report["fits"].items() if fit["error"]}:
        raise BrokenPlugins(failed)
    if not version.live:
        raise ThawlineError(
            f"version {version.number} failed the held-out check; "
            f"`thawline models pin {version.number}` would serve it all the same"
        )


class _Training:
    def __init__(
        self, config: Config, store: Store, models: ModelStore, progress: Progress
    ) -> None:
        self._config, self._store, self._models, self._progress = config, store, models, progress
        self._digests = schedule.digests(config)
        self._started, self._read_time = time.monotonic(), clock.now()
        self._erasure = store.last_erasure_position().position
        versions, period = schedule.own_versions(store, models), config.training.forget_within
        self.expired = forgetting.expired(versions, self._erasure, self._read_time - period // 2)

    def run(self, budget: float) -> Version:
        config, models, live = self._config, self._models, self._live()
        self._progress("Reading the log", budget)
        log = read_affordable(self._store, config, budget)
        self._erasure = self._store.last_erasure_position().position  # there may be a new one
        held, warm = self._plan(log, live, budget)

        def announce(step: str) -> None:
            self._progress(step, fitter.seconds_left)

        fitter: Fitter = Fitter(config, log, held, budget - self._elapsed(), announce)
        with fitter:
            fitter.before_cut(self._previous(live, warm))
            verdict = check(config, held, fitter, live if live and self._covers(live) else None)
            fitted = fitter.catch_up()
        fitted.parts[CHECK_PART] = Part(verdict.record, log.position, CHECK_DIGEST)
        fitted.parts[CATALOGUE_PART] = catalogue_snapshot.take(self._store, log)
        with models.staging() as staging:
            parts, carried = self._stage(staging, fitted)
            since = log.events.times.item(0) if len(log) else 0
            report = {
                "events": len(log),
                "sample": log.user_share and {"user_share": log.user_share, "since": since},
                "seconds": self._elapsed(),
                "read_time": min([self._read_time, *map(forgetting.read_time, carried.values())]),
                "warm_start": warm,
                "passed": verdict.passed,
                "reason": verdict.reason,
                "fits": {name: self._fit_report(name, fitted, carried) for name in self._digests},
                **verdict.held_out,
            }
            version = models.publish(staging, parts, report, live=verdict.passed)
        forgetting.retire(models, self.expired)
        models.prune(config.training.keep)
        return version

    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    def _live(self) -> Live | None:
        while (version := self._models.current()) and version not in self.expired:
            with suppress(UnusableModel):  # the store then passes over it
                return Live(version, self._models.load(version))
        return None

    def _covers(self, live: Live) -> bool:
        """Whether the live model could go on serving this config."""
        fits = (live.version.report or {}).get("fits", {})
        tried = {name: part.digest for name, part in live.parts.items()}
        failed = {name: fit["digest"] for name, fit in fits.items() if fit["error"]}
        return self._digests.items() <= (failed | tried).items()

    def _plan(self, log: Log, live: Live | None, budget: float) -> tuple[Plan | None, bool]:
        """What to hold out, and whether the live model may be started from."""
        full = plan(self._config, log, Protocol(), budget)
        if not live or live.version.oldest_position < self._erasure:
            return full, False
        position = live.version.position
        if full is None or full.is_after(position):
            return full, True
        learnt = log.events.times[log.positions <= position].max(initial=0)
        new = int((log.events.times > learnt).sum())
        short = plan(self._config, log, Protocol(), budget, new) if new else None
        # A warm start is not worth a blend that has too little to learn from.
        if short and short.is_after(position) and 2 * short.requests >= full.requests:
            return short, True
        return full, False

    def _previous(self, live: Live | None, warm: bool) -> dict[str, State]:
        # Content vectors owe nothing to events, so they can always be reused.
        return {
            name: part.state
            for name, part in (live.parts.items() if live else ())
            if part.digest == self._digests.get(name) and (warm or name == CONTENT_PART)
        }

    def _stage(
        self, staging: Path, fitted: Fitted
    ) -> tuple[dict[str, PartInfo], dict[str, Version]]:
        """Saves each new part, or else carries the last good one over."""
        parts, carried = {}, {}
        for name, part in fitted.parts.items():
            self._models.save_part(staging, name, part.state)
            parts[name] = PartInfo(part.position, part.digest)
            sharing.release()
        # A strategy that was fitted without one of its sources would not know how to weigh it.
        dependents = [
            name
            for name, spec in self._config.plugins_in_use().items()
            if fitted.errors.keys() & spec.sources and name in parts
        ]
        for name in (*fitted.errors, *dependents):
            if found := self._last_good(name):
                carried[name], state = found
                self._models.save_part(staging, name, state)
                parts[name] = carried[name].parts[name]
        return parts, carried

    def _last_good(self, name: str) -> tuple[Version, State] | None:
        for version in reversed(self._models.versions()):
            part = version.parts.get(name)
            if (
                version.live
                and version not in self.expired
                and part
                and part.digest == self._digests[name]
            ):
                with suppress(UnusableModel):
                    return version, self._models.load(version)[name].state
        return None

    def _fit_report(
        self, name: str, fitted: Fitted, carried: Mapping[str, Version]
    ) -> dict[str, object]:
        return {
            "digest": self._digests[name],
            "seconds": fitted.seconds.get(name, 0.0),
            "error": fitted.errors.get(name),
            "carried_from": carried[name].number if name in carried else None,
        }
