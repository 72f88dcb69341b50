"""When the server should train."""

from functools import cache
from importlib.util import find_spec

from thawline.config import Config
from thawline.domain.clock import MINUTE
from thawline.domain.model import CONTENT_PART, INTERESTS_PART, UNFINISHED_TRAININGS
from thawline.domain.notes import NOTES_POSITION
from thawline.pipeline import registry
from thawline.store import ModelStore, Store, Version
from thawline.training import forgetting

LEASE = "training"

_FIRST_PAUSE = MINUTE


def due(config: Config, store: Store, models: ModelStore, now: int) -> str | None:
    """The reason to train now, if there is one."""
    if not config.training.auto or is_serving_only():
        return None
    reason = _reason(config, store, models, now)
    if reason is None or _pausing(config, store, now):
        return None
    with store.lease(LEASE) as free:
        return reason if free else None


@cache
def is_serving_only() -> bool:
    """Such a host would publish models without their neural parts, for all replicas."""
    return find_spec("torch") is None


def digests(config: Config) -> dict[str, str]:
    """Each part that a model needs, with the digest of its settings."""
    plugins = {name: registry.digest(spec) for name, spec in config.plugins_in_use().items()}
    return {CONTENT_PART: registry.digest(config.content), INTERESTS_PART: "", **plugins}


def own_versions(store: Store, models: ModelStore) -> list[Version]:
    return [each for each in models.versions() if each.database_id == store.database_id]


def note_start(store: Store, now: int) -> int:
    """Written first, so that even a killed training delays the next one.

    Returns how long ago the first of the trainings that never finished began.
    """
    attempts, first, _ = store.get_setting(UNFINISHED_TRAININGS) or (0, now, now)
    store.put_setting(UNFINISHED_TRAININGS, (attempts + 1, first, now))
    return int(now - first)


def note_finish(store: Store) -> None:
    store.put_setting(UNFINISHED_TRAININGS, None)


def _pausing(config: Config, store: Store, now: int) -> bool:
    attempts, _, started = store.get_setting(UNFINISHED_TRAININGS) or (0, 0, 0)
    longest = min(config.training.every, config.training.forget_within // 8)
    return bool(attempts) and now < started + min(_FIRST_PAUSE << attempts, longest)


def _reason(config: Config, store: Store, models: ModelStore, now: int) -> str | None:
    settings, versions = config.training, own_versions(store, models)
    erasure = store.last_erasure_position().position
    if forgetting.expired(versions, erasure, now - settings.forget_within // 2):
        return "a model has an erased user to forget"
    # The newest version counts even if it was refused or a fit failed, or this would loop.
    newest = next((each for each in reversed(versions) if not models.problem(each)), None)
    if newest is None:
        return "there is no model" if _has_events(store, 0, settings.min_events) else None
    report = newest.report or {}
    tried = {name: part.digest for name, part in newest.parts.items()}
    tried |= {name: fit["digest"] for name, fit in report.get("fits", {}).items()}
    if lacking := [name for name, digest in digests(config).items() if tried.get(name) != digest]:
        return f"the model lacks the current settings of {', '.join(lacking)}"
    if store.get_setting(NOTES_POSITION, 0) > newest.position:
        return "the model has not weighed the items' new notes"
    unfinished = not newest.live or any(fit["error"] for fit in report.get("fits", {}).values())
    if now >= newest.time + settings.every and (unfinished or store.head() > newest.position):
        return "the model is due for renewal"
    enough = max(settings.min_events, round(settings.growth * report.get("events", 0)))
    return "new events have built up" if _has_events(store, newest.position, enough) else None


def _has_events(store: Store, after: int, count: int) -> bool:
    return store.head() - after >= count and store.count_events(after, count) >= count
