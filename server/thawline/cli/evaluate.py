"""`thawline evaluate`."""

import json as jsonlib
import sys
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from thawline.cli.models import Json
from thawline.cli.scores import print_by_length, print_differences, print_metrics
from thawline.cli.shared import ConfigPath, console, load_config
from thawline.cli.train import Budget
from thawline.domain import limits

Switch = Annotated[bool, Parameter(negative=())]
Strategies = Annotated[tuple[str, ...], Parameter(negative=())]
Positive = Annotated[int | None, Parameter(validator=validators.Number(gt=0))]


def evaluate(
    *,
    split: Literal["replay", "last", "users", "later", "period", "picks"] = "replay",
    strategy: Strategies = (),
    placement: str = "default",
    count: Annotated[int, Parameter(validator=validators.Number(gt=0, lte=limits.COUNT))] = 10,
    same_time: Switch = False,
    repeats: bool | None = None,
    rerank: Switch = False,
    validation: Switch = False,
    sample: Positive = None,
    budget: Budget = None,
    json: Json = False,
    config: ConfigPath = None,
) -> None:
    """Train on the older events, and measure how well the newer ones are predicted.

    Args:
        split: replay walks the newest 20% in time order; last holds out each user's last event;
            users holds out 20% of the users and asks about their first ten events. The others
            judge one list for each user by a set, which is the likes in their own newest 20% for
            later, those in the log's newest 20% for period, and all but five given ones for picks.
        strategy: Fit and score only this one; may be repeated. By default, the whole placement
            and each strategy that it reaches.
        placement: Whose routes and rules apply.
        count: The length of each list.
        same_time: In a replay, let an event see earlier ones that have the same time.
        repeats: Allow and score items that the user has had before; by default as the placement.
        rerank: Pass each strategy's list through the placement's rerankers.
        validation: Set the test events aside, and split what is left in the same way.
        sample: Score a random sample of this many events. An LLM is scored only with it.
    """
    from thawline.evaluation.splits import Protocol
    from thawline.store import Store
    from thawline.training import trial
    from thawline.training.reading import read_affordable

    settings = load_config(config)
    placements = trial.placements_to_score(
        settings, placement, strategy, rerank, sample is not None
    )
    if repeats is not None:
        placements = {n: p.model_copy(update={"repeats": repeats}) for n, p in placements.items()}
    with Store.open(settings.storage) as store:
        log = read_affordable(store, settings, budget or settings.training.budget)
    protocol = Protocol(split, same_time, validation)
    result = trial.run(settings, log, protocol, placements, budget, sample, count, progress)
    report = result.report()
    if json:
        print(jsonlib.dumps(report, indent=2))
        return
    console.print(
        f"{report['requests']:,} lists, split {split}, {count} items each, "
        "with 95% confidence intervals\n"
    )
    print_metrics(report["strategies"])
    console.print()
    print_by_length(report["strategies"])
    if len(report["differences"]) > 1:
        console.print()
        print_differences(report["differences"])
    for name, failures in report["failures"].items():
        console.print(f"\nwarning: {name} raised or timed out {failures:,} times")


def progress(step: str) -> None:
    print(step, file=sys.stderr)
