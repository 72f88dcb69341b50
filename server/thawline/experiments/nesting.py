"""An experiment on a placement that gets its users only as another experiment's variant."""

from collections.abc import Collection, Mapping

from thawline.config import Config
from thawline.config.experiments import Experiment
from thawline.store import Store

_LISTS = 2_000


def is_paused(config: Config, store: Store, name: str, path: Collection[str] = ()) -> bool:
    """By its own settings, or with all the experiments that it is nested in."""
    experiment = config.experiments[name]
    if not experiment.live_traffic:
        return True
    around = [each for each in _outer(name, config.experiments) if each not in path]
    return (
        bool(around)
        and all(is_paused(config, store, each, (*path, name)) for each in around)
        and experiment.placement not in _asked_directly(store)
    )


def why_starved(
    config: Config, store: Store, name: str, past: Mapping[str, Experiment], now: int
) -> str:
    """Empty if users can reach it. `past` has experiments that have left the config."""
    around = _outer(name, {**past, **config.experiments})
    causes = [(each, _why_closed(config, store, each, now)) for each in around]
    placement = config.experiments[name].placement
    if not (causes and all(why for _, why in causes)) or placement in _asked_directly(store):
        return ""
    through = " and ".join(f"{each}, which {why}" for each, why in causes)
    return f"users reach the placement {placement!r} only through {through}"


def _why_closed(config: Config, store: Store, name: str, now: int) -> str:
    experiment = config.unshipped_experiments.get(name)
    if not experiment or experiment.period[1] <= now:
        return "has ended"
    if now < experiment.period[0]:
        return "has not started"
    return "is paused" if is_paused(config, store, name) else ""


def _outer(name: str, experiments: Mapping[str, Experiment]) -> list[str]:
    """Those with a variant that leads to this one's placement."""
    placement = experiments[name].placement
    return [
        other
        for other, each in experiments.items()
        if each.placement != placement and any(v.redirect == placement for v in each.variants)
    ]


def _asked_directly(store: Store) -> set[str]:
    """The placements that requests have named lately."""
    return {each.placement for each in store.exposures.latest(_LISTS)}
