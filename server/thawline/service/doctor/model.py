"""The state of the model."""

from collections.abc import Iterator

from thawline.domain import clock
from thawline.domain.model import UNFINISHED_TRAININGS
from thawline.pipeline import Engine
from thawline.service.doctor.data import DataStats
from thawline.service.doctor.findings import Finding, note, problem, warning
from thawline.service.service import Service
from thawline.store import ModelStore, Store, Version
from thawline.training.schedule import LEASE


def check_model(service: Service, stats: DataStats) -> Iterator[Finding]:
    training = service.config.training
    yield from map(problem, service.problems)
    yield from model_faults(service.engine, service.store, service.models)
    if (current := service.models.current()) is None:
        few = stats.interactions < training.min_events
        waits = f" The server waits for {training.min_events} events before it trains by itself."
        yield problem(
            "There is no trained model, so only strategies that learn live can personalise. "
            f"Run `thawline train`.{waits if few and training.auto else ''}"
        )
        return
    events = current.report["events"]
    yield note(f"Version {current.number} learnt from {events:,} events.")
    is_whole = current.report.get("sample") is None
    if is_whole and stats.interactions > 2 * events and not training.auto:
        yield warning("The log has more than doubled since then. Run `thawline train`.")


def model_faults(engine: Engine, store: Store, models: ModelStore) -> Iterator[Finding]:
    """Why what serves is not the newest model, or not all of it. It reads no events."""
    versions, current = models.versions(), models.current()
    yield from _unfinished(engine, store)
    yield from _passed_over(versions, current, models)
    if current is None:
        return
    failed = {name: fit for name, fit in current.report["fits"].items() if fit["error"]}
    for name, fit in failed.items():
        older = (
            f" Its fit from version {fit['carried_from']} serves." if fit["carried_from"] else ""
        )
        yield problem(f"{name} could not train: {fit['error'].rstrip('.')}.{older}")
    lacking = [
        name
        for name, each in engine.plugins.items()
        if each.plugin.defines("fit") and not each.fitted and name not in failed
    ]
    if lacking and engine.model == str(current.number):  # else it is still being loaded
        yield problem(
            f"The model was not trained with the current settings of {', '.join(lacking)}. "
            "Run `thawline train`."
        )


def _unfinished(engine: Engine, store: Store) -> Iterator[Finding]:
    """A trainer that is killed cannot say so, but it leaves its mark and frees its lease."""
    if not store.get_setting(UNFINISHED_TRAININGS):
        return
    with store.lease(LEASE) as is_idle:  # read again, since one may just have finished
        begun, first, _ = store.get_setting(UNFINISHED_TRAININGS) or (0, 0, 0)
    if (dead := begun - (not is_idle)) < 1:
        return
    which = "A training" if dead == 1 else f"{dead} trainings"
    remedy = "The server tries again." if engine.config.training.auto else "Run `thawline train`."
    yield problem(
        f"{which} since {clock.to_datetime(first):%Y-%m-%d %H:%M} UTC did not finish: the trainer "
        "crashed, was stopped or was killed, as the system does when memory runs out. "
        f"{remedy if is_idle else 'Another is running now.'}"
    )


def _passed_over(
    versions: list[Version], current: Version | None, models: ModelStore
) -> Iterator[Finding]:
    newer = [each for each in versions if not current or each.number > current.number]
    held = [each for each in newer if each.live and not models.problem(each)]
    if current and held and models.pinned() == current.number:
        yield warning(
            f"Version {current.number} is pinned, so version {held[-1].number} does not serve. "
            "Run `thawline models unpin` to let it."
        )
    if newer and (newest := newer[-1]) not in held:
        reason = models.problem(newest) or newest.report["reason"]
        yield warning(f"The newest model, version {newest.number}, does not serve: {reason}.")
