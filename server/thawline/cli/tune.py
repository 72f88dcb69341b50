"""`thawline tune`."""

from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from thawline.cli.evaluate import Strategies, progress
from thawline.cli.shared import ConfigPath, console, load_config

if TYPE_CHECKING:
    from thawline.evaluation.metrics import Estimate
    from thawline.training.tuning.tuner import Advice


def tune(
    *,
    budget: Annotated[float, Parameter(validator=validators.Number(gt=0, lte=7 * 86_400))] = 1_800,
    strategy: Strategies = (),
    placement: str = "default",
    split: Literal["replay", "last", "users"] = "replay",
    config: ConfigPath = None,
) -> None:
    """Search for better options and route thresholds, and print them as a config.

    Args:
        budget: Seconds for the whole search.
        strategy: Search only this one's options; may be repeated.
        placement: Whose strategies and routes are tuned.
        split: How events are held out, as in `thawline evaluate`.
    """
    from thawline.evaluation.splits import Protocol
    from thawline.store import Store
    from thawline.training.reading import read_affordable
    from thawline.training.tuning import tuner

    settings = load_config(config)
    with Store.open(settings.storage) as store:
        log = read_affordable(store, settings, min(budget, settings.training.budget))
    advice = tuner.tune(settings, log, Protocol(split), placement, strategy, budget, progress)
    for line in _findings(advice):
        console.print(f"# {line}")
    console.print("\n" + advice.toml(placement, settings.placements[placement]))


def _findings(advice: "Advice") -> list[str]:
    from thawline.training.tuning.thresholds import is_significant

    lines = [
        f"{name}: NDCG {found.before:.4f}, and {found.after:.4f} in the best of "
        f"{found.trials} trials{f', with {found.options}' if found.options else ''}."
        for name, found in advice.found.items()
    ]
    if advice.gain:
        verdict = "so they are below" if is_significant(advice.gain) else "so keep the current ones"
        lines.append(
            f"On later events these options change NDCG by {_change(advice.gain)}, {verdict}."
        )
    for each in advice.thresholds:
        scores = ", ".join(f"{value}: {ndcg:.4f}" for value, ndcg in each.ndcg.items())
        lines.append(f"NDCG by the threshold of route {each.route!r}: {scores}.")
        if each.best == each.current or not each.gain:
            lines.append(f"{each.current} is the best threshold on this data.")
        elif each.advised == each.current:
            lines.append(
                f"Keep {each.current}: {each.best} is within noise of it, {_change(each.gain)}."
            )
        else:
            lines.append(
                f"{each.best} is a better threshold than {each.current}: {_change(each.gain)}."
            )
    return lines


def _change(gain: "Estimate") -> str:
    margin = "" if gain["high"] is None else f" ± {gain['high'] - gain['value']:.4f}"
    return f"{gain['value']:+.4f}{margin}"
