"""One strategy's options, searched with Optuna."""

import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from thawline.config import Config, Placement
from thawline.domain.errors import MissingExtra, ThawlineError
from thawline.evaluation.log import Log
from thawline.evaluation.replay import alone
from thawline.evaluation.splits import Protocol
from thawline.training import trial
from thawline.training.cluster import Cluster
from thawline.training.tuning.space import Choice, choices, with_options

try:
    import optuna
except ImportError:
    raise MissingExtra("thawline tune", "tune") from None

_REQUESTS = 3_000
_MIN_TRIALS = 8
"""Each fit is given a share of the time that leaves room for about this many."""
_MAX_DRAWS = 200
_RANDOM_TRIALS = 4


class SearchResult(NamedTuple):
    options: dict[str, Choice]
    """Those that differ from the config's."""
    before: float
    after: float
    trials: int


class _Objective(NamedTuple):
    config: Config
    log: Log
    protocol: Protocol
    name: str
    placement: Placement
    budget: float

    def score(self, options: dict[str, Choice]) -> float | None:
        try:
            config = with_options(self.config, {self.name: options})
            placements = {self.name: self.placement}
            result = trial.run(config, self.log, self.protocol, placements, self.budget, _REQUESTS)
        except ThawlineError:
            if not options:
                raise
            return None  # the options do not go together, or the model fails with them
        return float(result.lists.ndcg(self.name).mean())


def search(
    config: Config, log: Log, protocol: Protocol, name: str, placement: Placement, seconds: float
) -> SearchResult:
    deadline, space = time.monotonic() + seconds, choices(config, name)
    cluster = Cluster(address) if (address := config.training.ray_address) else None
    local = config.model_copy(
        update={"training": config.training.model_copy(update={"ray_address": None})}
    )
    objective = _Objective(
        local, log, protocol, name, alone(placement, name), seconds / _MIN_TRIALS
    )
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=_RANDOM_TRIALS)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.enqueue_trial({key: values[0] for key, values in space.items()})
    results: list[tuple[float, dict[str, Choice]]] = []
    proposals, slowest = _proposals(study, space), 0.0
    while not results or time.monotonic() + slowest < deadline:
        started = time.monotonic()
        if not (batch := list(islice(proposals, cluster.width if cluster else 1))):
            break
        scores = _scores(objective, [options for _, options in batch], cluster)
        for (attempt, options), score in zip(batch, scores, strict=True):
            study.tell(attempt, score or 0.0)
            results.append((score or 0.0, options))
        slowest = max(slowest, time.monotonic() - started)
    best, options = max(results, key=lambda result: result[0])
    return SearchResult(options, results[0][0], best, len(results))


def _proposals(
    study: optuna.Study, space: dict[str, list[Choice]]
) -> Iterator[tuple[optuna.Trial, dict[str, Choice]]]:
    """Each set of options once, as its differences from the current ones."""
    tried = []
    for _ in range(_MAX_DRAWS):
        attempt = study.ask()
        drawn = {key: attempt.suggest_categorical(key, values) for key, values in space.items()}
        options = {key: value for key, value in drawn.items() if value != space[key][0]}
        if options in tried:
            study.tell(attempt, state=optuna.trial.TrialState.FAIL)
        else:
            tried.append(options)
            yield attempt, options


def _scores(
    objective: _Objective, batch: Sequence[dict[str, Choice]], cluster: Cluster | None
) -> list[float | None]:
    if cluster is None:
        return [objective.score(options) for options in batch]
    limit = 4 * (objective.budget + objective.config.training.grace)
    return [result.value for result in cluster.map(objective, "score", batch, limit)]
