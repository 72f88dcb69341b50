"""What it costs to learn from a share of the log, spread over its newest events in several ways.

    python benchmarks/sampling.py DATA_FOLDER... [--rows caixin] [--share 0.1] [--spans 1 4 10]

Each model is scored on the same validation events, and every user is served by their whole history.
"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from cyclopts import Parameter, run
from quality import ROWS, find, imported

from thawline import config as configs
from thawline.evaluation import metrics
from thawline.evaluation.lists import collect
from thawline.evaluation.log import Log
from thawline.evaluation.replay import alone
from thawline.evaluation.splits import Protocol, sample
from thawline.store.sampling import SPAN
from thawline.training import trial

Several = Parameter(consume_multiple=True, negative=())


def main(
    *folders: Path,
    rows: Annotated[tuple[str, ...], Several] = ("caixin", "deskdrop"),
    share: float = 0.1,
    spans: Annotated[tuple[float, ...], Several] = (1, SPAN, 10),
    budget: float = 600,
    requests: int = 3_000,
) -> None:
    config, protocol = configs.parse(""), Protocol(validation=True)
    default = config.placements["default"]
    placements = {"default": default, "item_cf": alone(default, "item_cf")}
    print(f"| Data | Learnt from | Events | {' | '.join(placements)} |\n|---|---|---:|---|---|")
    for name in rows:
        split = protocol.test(imported(ROWS[name].data, find(ROWS[name].data, folders), config))
        asked, pasts = trial.requests(split, placements, requests), {"all": split.past}
        for span in spans:
            label = f"{1 / span:.0%} of users in the newest {span * share:.0%}"
            pasts[label] = _sampled(split.past, span * share, 1 / span)
        whole = None
        for label, past in pasts.items():
            fitted = trial.fit_past(config, replace(split, past=past), protocol, placements, budget)
            # A server does not go back for what a model has left out.
            parts = {
                key: part._replace(position=part.position and len(split.past))
                for key, part in fitted.parts.items()
            }
            lists = collect(config, split, parts, placements, asked)
            whole, cells = whole or lists, []
            for each in placements:
                ndcg, base = lists.ndcg(each), whole.ndcg(each)
                change = metrics.mean((ndcg - base) / base.mean(), lists.users, signed=True)
                margin = change["high"] - change["value"]
                cells.append(f"{ndcg.mean():.4f} ({change['value']:+.0%} ± {margin:.0%})")
            print(f"| {name} | {label} | {len(past):,} | {' | '.join(cells)} |", flush=True)


def _sampled(log: Log, newest: float, user_share: float) -> Log:
    users = np.unique(log.events.users)
    chosen = np.isin(log.events.users, sample(users, round(user_share * len(users))))
    chosen[: round((1 - newest) * len(log))] = False
    return replace(log, user_share=user_share).only(chosen)


if __name__ == "__main__":
    run(main)
