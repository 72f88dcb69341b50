"""The order of a training's fits, and each one's share of the time."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from thawline.config import Config, Placement
from thawline.domain.model import CONTENT_PART, INTERESTS_PART, Part
from thawline.evaluation.lists import Lists
from thawline.evaluation.log import Log
from thawline.pipeline import registry
from thawline.plugin import Ints, State
from thawline.training.cluster import Cluster
from thawline.training.plan import SECONDS_PER_REQUEST, Plan
from thawline.training.process import Failure, Outcome, Process
from thawline.training.schedule import digests
from thawline.training.workshop import Job, Workshop, depth

Tell = Callable[[str], None]

_SECONDS_PER_EVENT = 0.001
_LEAST_SECONDS = 2.0
_QUICK_SHARE = 0.1
_REPLAY_SHARE = 0.1
_BEFORE_CUT_SHARE = 0.7
_OVERRUN = 1.5


@dataclass
class Fitted:
    parts: dict[str, Part] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)


class Fitter:
    """Call `before_cut`, then any checks, then `catch_up`."""

    def __init__(
        self, config: Config, log: Log, plan: Plan | None, seconds: float, tell: Tell
    ) -> None:
        self.fitted = Fitted()
        self._config, self._log, self._plan, self._tell = config, log, plan, tell
        self._digests = digests(config)
        self._grace = config.training.grace
        replay_seconds = max(_REPLAY_SHARE * seconds, self._grace / 2)
        self._workshop = Workshop(config, log, plan, replay_seconds)
        self._process = Process(self._workshop)
        self._cluster = Cluster(address) if (address := config.training.ray_address) else None
        # More time than this would only let a model learn a small log by heart.
        useful = _LEAST_SECONDS + _SECONDS_PER_EVENT * len(log)
        self._seconds = max(min(seconds, useful), 0.0)
        self._deadline = time.monotonic() + seconds
        self._left = self._seconds
        """What the slow fits may still be given."""
        self._overrun = 0.0
        self._previous: dict[str, State] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.close()

    def before_cut(self, previous: Mapping[str, State]) -> None:
        """Fit leaves on the past, and parents on the requests that teach."""
        self._previous = dict(previous)
        self._run(self._jobs([CONTENT_PART], True, (self._deadline - time.monotonic()) / 2))
        if self._plan:
            requests = self._plan.requests
            reserve = min(SECONDS_PER_REQUEST * requests, 2 * self._workshop.replay_seconds)
            self._stage(False, _BEFORE_CUT_SHARE, reserve)

    def check(self, placements: Mapping[str, Placement]) -> Lists:
        return self._replay("check", placements)

    def challenge(
        self, parts: Mapping[str, Part], placements: Mapping[str, Placement], rows: Ints
    ) -> Lists:
        return self._replay("challenge", parts, placements, rows)

    def catch_up(self) -> Fitted:
        """Fit everything on the whole log, starting from what was fitted before the cut."""
        self._stage(True, 1.0, self._overrun + 0.02 * self._seconds)
        return self.fitted

    def _stage(self, final: bool, share: float, reserve: float) -> None:
        config, errors = self._config, self.fitted.errors
        plugins = {
            n: registry.resolve(config, n)[0] for n in config.plugins_in_use() if n not in errors
        }
        fits = [name for name, plugin in plugins.items() if plugin.defines("fit")]
        for name in (name for name in plugins if name not in fits):
            # What only learns online has learnt nothing yet, so it starts from the beginning.
            self._keep(name, {}, final, learnt=not plugins[name].defines("update"))
        parents = sorted((n for n in fits if depth(config, n)), key=lambda n: depth(config, n))
        slow = [name for name in fits if name not in parents and plugins[name].needs_fit]
        quick = [name for name in (INTERESTS_PART, *fits) if name not in (*parents, *slow, *errors)]

        brief = max(_QUICK_SHARE * self._seconds, 1.0)
        self._run(self._jobs(quick, final, brief), leaves=True)
        # Before the cut, parents need their sources first. Afterwards they have their examples,
        # and going first leaves the slow fits all the time that remains.
        self._run(self._jobs(parents if final else (), final, brief))
        self._run_slow(
            slow, final, share * min(self._left, self._deadline - time.monotonic() - reserve)
        )
        self._run(self._jobs(() if final else parents, final, brief))

    def _run_slow(self, names: Sequence[str], final: bool, seconds: float) -> None:
        """Plugins that cannot answer without a fit are the ones that make use of more time."""
        started, seconds = time.monotonic(), max(seconds, 0.5)
        rounds = math.ceil(len(names) / (self._cluster.width if self._cluster else 1))
        self._run(self._jobs(names, final, seconds / max(rounds, 1)), leaves=True)
        self._left -= seconds
        # Half of a first overrun is start-up, such as imports; the rest will come again.
        self._overrun = max(time.monotonic() - started - seconds, 0.0) / 2

    def _jobs(self, names: Sequence[str], final: bool, seconds: float) -> list[Job]:
        return [Job(name, final, seconds, self._previous.get(name)) for name in names]

    def _run(self, jobs: Sequence[Job], leaves: bool = False) -> None:
        """Leaves need only the log, so they can go to a cluster. Parents need the replay."""
        outcomes: Iterable[Outcome] = map(self._fit, jobs)
        if self._cluster and leaves and jobs:
            self._tell(f"Fitting {', '.join(job.name for job in jobs)} on the Ray cluster")
            outcomes = self._cluster.map(self._workshop, "fit", jobs, self._limit(jobs[0]))
        for job, (state, seconds, error) in zip(jobs, outcomes, strict=True):
            self.fitted.seconds[job.name] = self.fitted.seconds.get(job.name, 0.0) + seconds
            if error:
                self.fitted.errors[job.name] = error
            else:
                self._keep(job.name, state, job.final)

    def _fit(self, job: Job) -> Outcome:
        stage = "the whole log" if job.final else "the events before the cut"
        self._tell(f"Fitting {job.name.strip('_')} on {stage}")
        started, state, error = time.monotonic(), None, ""
        try:
            state = self._process.call(self._limit(job), "fit", job)
        except Failure as failure:
            error = str(failure)
        return Outcome(state, time.monotonic() - started, error)

    def _limit(self, job: Job) -> float:
        replays = self._plan is not None and depth(self._config, job.name) > 0
        return _OVERRUN * job.seconds + self._grace + replays * self._workshop.replay_seconds

    def _keep(self, name: str, state: State, final: bool, learnt: bool = True) -> None:
        log = self._plan.split.past if self._plan and not final else self._log
        part = Part(state, log.position if learnt else 0, self._digests[name])
        if final:
            self.fitted.parts[name] = part
        else:
            self._previous[name] = state
        if name == CONTENT_PART or not final:
            self._process.tell("keep", name, part)

    def _replay(self, method: str, *arguments: Any) -> Lists:
        self._tell("Checking on held-out events")
        seconds = self._workshop.replay_seconds + self._grace
        lists: Lists = self._process.call(seconds, method, *arguments)
        return lists
