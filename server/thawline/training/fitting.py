"""The order of a training's fits, and each one's share of the time."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from thawline.config import Config, Placement
from thawline.domain.errors import ThawlineError
from thawline.domain.model import CONTENT_PART, INTERESTS_PART, Part
from thawline.evaluation.lists import ReplayedLists
from thawline.evaluation.log import Log
from thawline.pipeline import registry
from thawline.plugin import Ints, State
from thawline.store.parts import load_part, save_part
from thawline.training.cluster import Cluster
from thawline.training.fit_worker import FitWorker, Job, depth
from thawline.training.plan import SECONDS_PER_REQUEST, Plan
from thawline.training.process import CallResult, Failure, InProcess, Process
from thawline.training.schedule import digests
from thawline.training.sharing import shared

Progress = Callable[[str], None]

_SECONDS_PER_EVENT = 0.001
_MIN_SECONDS = 2.0
_START_SECONDS, _REST_PER_EVENT = 10.0, 0.0001
_QUICK_SHARE = 0.1
_REPLAY_SHARE = 0.1
_BEFORE_CUT_SHARE = 0.7
_OVERRUN = 1.5
_GRACE_PER_EVENT, _GRACE_PER_ITEM = 1e-5, 1e-4
"""A fit must get through the log and the catalogue, however small its share of the budget."""
_NEGLIGIBLE_SHARE = 0.02
_SLACK, _SLACK_SHARE = 3.0, 0.1
"""How far past the budget first fits go on in full: blends come last, and matter most."""


class BrokenPlugins(ThawlineError):
    def __init__(self, errors: Mapping[str, str]) -> None:
        super().__init__("\n".join(f"{name} failed: {cause}" for name, cause in errors.items()))


@dataclass
class Fitted:
    parts: dict[str, Part] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)


class Fitter:
    """Call `before_cut`, then any replays, then `catch_up`."""

    def __init__(
        self, config: Config, log: Log, plan: Plan | None, seconds: float, progress: Progress
    ) -> None:
        self.fitted = Fitted()
        self._config, self._plan, self._progress = config, plan, progress
        self._digests = digests(config)
        self._grace = config.training.grace
        replay_seconds = max(_REPLAY_SHARE * seconds, self._grace / 2)
        self._replay_limit = replay_seconds + self._grace
        self._worker = FitWorker(config, log, plan, replay_seconds)
        self._process: Process | InProcess = Process(self._worker)
        # More time than this would only let a model overfit a small log.
        useful = _MIN_SECONDS + _SECONDS_PER_EVENT * len(log)
        self._seconds = max(min(seconds, useful), 0.0)
        self._deadline = self._clock() + seconds
        self._slack = max(_SLACK, _SLACK_SHARE * seconds)
        self._left = self._seconds
        """What the slow fits may still be given."""
        self._overrun = 0.0
        self._previous: dict[str, State] = {}
        self._rest_end = self._clock() + _START_SECONDS + _REST_PER_EVENT * len(log)
        self._rest_end += 3 * SECONDS_PER_REQUEST * (plan.requests if plan else 0)
        """When all but the slow fits are expected to be done."""

    @property
    def seconds_left(self) -> float:
        """An estimate on the high side: a fit may be done before its time is up."""
        config, now = self._config, self._clock()
        slow = any(registry.resolve(config, n)[0].needs_fit for n in config.plugins_in_use())
        expected = max(self._rest_end - now, _MIN_SECONDS) + slow * max(self._left, 0.0)
        return min(expected, self._deadline - now)

    @cached_property
    def _cluster(self) -> Cluster | None:
        return Cluster(address) if (address := self._config.training.ray_address) else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.close()

    def before_cut(self, previous: Mapping[str, State]) -> None:
        """Fit base strategies on the past, and composite ones on replayed requests."""
        self._previous = dict(previous)
        self._run(self._jobs([CONTENT_PART], True, (self._deadline - self._clock()) / 2))
        if self._plan:
            requests = self._plan.requests
            reserve = min(SECONDS_PER_REQUEST * requests, 2 * self._worker.replay_seconds)
            self._stage(False, _BEFORE_CUT_SHARE, reserve)
            if len(self._plan.check_rows):
                self._smoke_test(None)

    def working(self, names: Iterable[str]) -> list[str]:
        """Those of these strategies that have not failed, nor any of their sources."""
        failed = self.fitted.errors.keys()
        return [name for name in names if failed.isdisjoint(self._config.with_sources([name]))]

    def replay(
        self,
        placements: Mapping[str, Placement],
        rows: Ints,
        other: Mapping[str, Part] | None = None,
    ) -> ReplayedLists:
        self._progress("Checking on held-out events")
        lists: ReplayedLists = self._process.call(
            self._replay_limit, "replay", placements, rows, other, self._patience()
        )
        return lists

    def catch_up(self) -> Fitted:
        """Fit everything on the whole log, starting from what was fitted before the cut."""
        self._stage(True, 1.0, self._overrun + 0.02 * self._seconds)
        self._smoke_test(self.fitted.parts)
        return self.fitted

    def _smoke_test(self, final: dict[str, Part] | None) -> None:
        self._progress("Loading the model and asking it for lists")
        errors = self.fitted.errors
        names = [name for name in self._config.plugins_in_use() if name not in errors]
        try:
            errors |= self._process.call(self._replay_limit, "smoke_test", names, final)
        except Failure:  # a crash or a hang names no plugin, so each is tried alone
            for name in (n for n in names if n in self._config.rerankers or self.working([n])):
                try:
                    errors |= self._process.call(self._replay_limit, "smoke_test", [name], final)
                except Failure as failure:
                    errors[name] = f"it could not be loaded and asked: {failure}"
        for name in errors:
            self.fitted.parts.pop(name, None)

    def _stage(self, final: bool, share: float, reserve: float) -> None:
        config, errors = self._config, self.fitted.errors
        plugins = {
            n: registry.resolve(config, n)[0] for n in config.plugins_in_use() if n not in errors
        }
        fits = [name for name, plugin in plugins.items() if plugin.defines("fit")]
        for name in (name for name in plugins if name not in fits):
            # What only learns online has learnt nothing yet, so it starts from the beginning.
            self._keep(name, {}, final, learnt=not plugins[name].defines("update"))
        composite = sorted((n for n in fits if depth(config, n)), key=lambda n: depth(config, n))
        slow = [name for name in fits if name not in composite and plugins[name].needs_fit]
        quick = [n for n in (INTERESTS_PART, *fits) if n not in (*composite, *slow, *errors)]

        if final:
            quick, slow = self._worth_refitting(quick, slow, composite)
        brief = max(_QUICK_SHARE * min(self._seconds, self._deadline - self._clock()), 1.0)
        self._run(self._jobs(quick, final, brief), remote=True)
        # Before the cut, composites need their sources first. Afterwards they have their
        # examples, and going first leaves the slow fits all the time that remains.
        self._run(self._jobs(composite if final else (), final, brief))
        reserve += 0 if final else self._spent(quick)  # they are fitted again
        self._run_slow(
            slow, final, share * min(self._left, self._deadline - self._clock() - reserve)
        )
        self._run(self._jobs(() if final else composite, final, brief))

    def _worth_refitting(
        self, quick: list[str], slow: list[str], composite: list[str]
    ) -> tuple[list[str], list[str]]:
        """Short of time on a long log, what does not follow events anyway keeps its first fit."""
        config, plan, log = self._config, self._plan, self._worker.log
        needed = self._spent([*quick, *composite]) + (1 - _BEFORE_CUT_SHARE) * self._spent(slow)
        if (
            not plan
            or len(plan.split.future) > _NEGLIGIBLE_SHARE * len(log)
            or self._clock() + needed < self._deadline
        ):
            return quick, slow
        plugins = {n: registry.resolve(config, n)[0] for n in config.plugins_in_use()}
        learners = {
            n for n, each in plugins.items() if each.defines("update") and each.reads_events
        }
        for name in {*quick, *slow} - learners:
            self.fitted.parts[name] = Part(self._previous[name], log.position, self._digests[name])
        return [n for n in quick if n in learners], [n for n in slow if n in learners]

    def _spent(self, names: Iterable[str]) -> float:
        return sum(self.fitted.seconds.get(name, 0.0) for name in names)

    def _run_slow(self, names: Sequence[str], final: bool, seconds: float) -> None:
        """Plugins that cannot answer without a fit are the ones that make use of more time."""
        started, seconds = self._clock(), max(seconds, 0.5)
        rounds = math.ceil(len(names) / (self._cluster.width if self._cluster else 1))
        self._run(self._jobs(names, final, seconds / max(rounds, 1)), remote=True)
        self._left -= seconds
        self._rest_end += self._clock() - started
        # Half of a first overrun is start-up, such as imports; the rest will come again.
        self._overrun = max(self._clock() - started - seconds, 0.0) / 2

    def _jobs(self, names: Sequence[str], final: bool, seconds: float) -> list[Job]:
        return [Job(name, final, seconds, self._previous.get(name)) for name in names]

    def _run(self, jobs: Sequence[Job], remote: bool = False) -> None:
        """A fit that needs only the log, and no replay, can be `remote`: on a cluster."""
        results: Iterable[CallResult] = map(self._fit, jobs)
        if self._cluster and remote and jobs:
            self._progress(f"Fitting {', '.join(job.name for job in jobs)} on the Ray cluster")
            results = self._cluster.map(self._worker, "fit", jobs, self._limit(jobs[0]))
        for job, (state, seconds, error) in zip(jobs, results, strict=True):
            self.fitted.seconds[job.name] = self.fitted.seconds.get(job.name, 0.0) + seconds
            if error:
                self.fitted.errors[job.name] = error
            else:
                self._keep(job.name, state, job.final)

    def _fit(self, job: Job) -> CallResult:
        stage = "the whole log" if job.final else "the events before the cut"
        self._progress(f"Fitting {job.name.strip('_')} on {stage}")
        started, state, error = self._clock(), None, ""
        job = job._replace(overdue=self._is_overdue(job), patience=self._patience())
        is_base = not depth(self._config, job.name)  # a composite's products are too small to share
        try:
            state = self._process.call(self._limit(job), "fit", job, parallel=is_base)
        except Failure as failure:
            error = str(failure)
        return CallResult(state, self._clock() - started, error)

    def _clock(self) -> float:
        """It stops while kernels compile, or a first training would give a worse model."""
        return time.monotonic() - self._process.compiling

    def _is_overdue(self, job: Job) -> bool:
        """A second fit must end in time, and takes about as long as the first."""
        left, first = self._deadline - self._clock(), self.fitted.seconds.get(job.name)
        return left < -self._slack or (first is not None and left < first)

    def _patience(self) -> float:
        """Short of time, a replay gives up requests for the fits that have yet to come."""
        return (max(self._deadline - self._clock(), 0.0) + self._slack) / 4

    def _limit(self, job: Job) -> float:
        replays = self._plan is not None and depth(self._config, job.name) > 0
        log = self._worker.log
        grace = self._grace + _GRACE_PER_EVENT * len(log) + _GRACE_PER_ITEM * len(log.items)
        return _OVERRUN * job.seconds + grace + replays * self._worker.replay_seconds

    def _keep(self, name: str, state: State, final: bool, learnt: bool = True) -> None:
        try:
            state = as_stored(state, shared)
        except (TypeError, ValueError) as error:
            self.fitted.errors[name] = f"its state cannot be stored: {error}"
            return
        part = Part(
            state, self._worker.log_for(final).position if learnt else 0, self._digests[name]
        )
        if final:
            self.fitted.parts[name] = part
        else:
            self._previous[name] = state
        if name == CONTENT_PART or not final:
            self._process.update("keep", name, part)


class InProcessFitter(Fitter):
    """For tests: every fit gets `seconds`, and runs in this process, where it may raise."""

    def __init__(
        self, config: Config, log: Log, plan: Plan | None, seconds: float, seed: int
    ) -> None:
        super().__init__(config, log, plan, seconds, lambda _: None)
        self._worker.seed, self._each = seed, seconds
        self._process, self._cluster = InProcess(self._worker), None
        self._deadline = math.inf

    def _jobs(self, names: Sequence[str], final: bool, seconds: float) -> list[Job]:
        # Nothing is checked, so before the cut only the examples need a fit.
        sources = {name for spec in self._config.plugins_in_use().values() for name in spec.sources}
        needed = [name for name in names if final or name in sources]
        return super()._jobs(needed, final, math.inf if CONTENT_PART in names else self._each)

    def _smoke_test(self, final: dict[str, Part] | None) -> None:
        """Left to the test, which loads the model and asks it anyway."""


def as_stored(state: State, keep: Callable[[State], State] = dict) -> State:
    """A state as it comes back from a model folder. `keep` sees it while its files have names."""
    with TemporaryDirectory() as folder:
        save_part(Path(folder), "part", state)
        return keep(load_part(Path(folder), "part"))
