"""Why nobody is enrolled in an experiment."""

from collections.abc import Sequence

from thawline.config import Config
from thawline.config.variants import enrols
from thawline.domain import clock
from thawline.experiments.registry import Record
from thawline.store import Store

_LISTS = 2_000


def why_nobody(
    config: Config, store: Store, name: str, record: Record, untrained: Sequence[str], now: int
) -> str:
    experiment = record.experiment
    if record.stop <= now or name not in config.unshipped_experiments:
        return "it ended before anyone took part"
    if not record.is_registered:
        return "no server has loaded it yet"
    if now < experiment.period[0]:
        return f"it starts at {clock.to_datetime(int(experiment.period[0])):%Y-%m-%d %H:%M} UTC"
    if not experiment.live_traffic:
        return "it is paused" if experiment.paused else "its `traffic` is 0"
    if untrained:
        return f"it waits until these are trained: {', '.join(untrained)}"
    return _why_no_list_enrolled(config, store, name, record)


def _why_no_list_enrolled(config: Config, store: Store, name: str, record: Record) -> str:
    experiment, steps = record.experiment, record.history.traffic
    since = max(experiment.period[0], steps[-1][0] if steps else 0)
    where = f"the placement {experiment.placement!r}"
    latest = [each for each in store.exposures.latest(_LISTS) if each.time >= since]
    if not (lists := [each for each in latest if each.placement == experiment.placement]):
        return f"no list has been asked for on {where} " + (
            "lately" if len(latest) == _LISTS else "since it began"
        )
    if not (lists := [each for each in lists if each.user_id]):
        return f"the requests on {where} have no `user_id`"
    variants = config.variants(name).values()
    if experiment.kind != "holdout" and not any(enrols(variants, e.interactions) for e in lists):
        routes = ", ".join(sorted({each.route for each in lists}))
        return f"its variants agree on the only route that users have taken: {routes}"
    limits = {
        f"named a variant in `context.{experiment.assigned_by}`": experiment.assigned_by,
        "matched its `target`": experiment.target.profile or experiment.target.context,
        f"fell into its {experiment.traffic:g}% of traffic": experiment.traffic < 100,
    }
    if missed := " and ".join(text for text, applies in limits.items() if applies):
        return f"no request on {where} has {missed}"
    return f"{where} has served lists outside it. `thawline doctor` says if it waits for a training"
