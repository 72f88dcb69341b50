"""What the shells call."""

import asyncio
import itertools
import math
import secrets
import time
from collections.abc import Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from typing import Any, Self

from thawline.config import Config
from thawline.domain import clock
from thawline.domain.board import Board
from thawline.domain.errors import InvalidInput, NotFound, ThawlineError, Unavailable, quoted
from thawline.domain.log import Exposure, Item
from thawline.domain.tracing import REQUEST_ID
from thawline.domain.validation import check_id
from thawline.domain.writes import CountServed, MergeUsers, Outcome, Write
from thawline.pipeline import Answer, Engine, Request
from thawline.pipeline.lockstep import Lockstep
from thawline.service import metrics, prefetch
from thawline.service.batcher import Batcher
from thawline.service.chores import repeat
from thawline.service.config_file import ConfigFile
from thawline.service.exposures import ExposureLog
from thawline.service.follower import EVENTS_A_STEP, PATIENCE, Follower
from thawline.service.keeper import Keeper
from thawline.service.loader import Loader
from thawline.service.writes import Writes
from thawline.state import User
from thawline.store import ModelStore, Store

NO_DATABASE = "the database is unavailable"

_PREFETCHES = 100
_LISTS_A_TURN = 50


class Service:
    """One worker's recommender. Enter it with `async with`. Deadlines are by `time.monotonic`."""

    def __init__(
        self,
        config: Config,
        *,
        board: Board | None = None,
        worker: int = 0,
        file: ConfigFile | None = None,
        catch_up: float = math.inf,
    ) -> None:
        """It serves after `catch_up` seconds of learning from the log, and learns the rest then."""
        self.store = Store.open(config.storage)
        self.models = ModelStore(config.storage, self.store)
        self.board = board or Board()
        self.writes = Writes(self._commit, self._prefetch)
        # Threads of their own, so that requests never queue behind a report or a model load.
        self._threads = ThreadPoolExecutor(5, "store")
        self.keeper = Keeper(Loader(self.store, self.models, self._threads), file, worker)
        self._start = config, catch_up
        self._worker = worker
        self._commits = Batcher(self._commit_together)
        self._lockstep = Lockstep()
        self._exposures = ExposureLog(self.store)
        self._request_ids = map(f"{secrets.token_hex(6)}{{:08x}}".format, itertools.count())
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as on_failure:
            on_failure.callback(self.store.close)
            await self.keeper.start(*self._start)
            on_failure.pop_all()
        self._spawn(repeat(0.05, self._follow))
        self._spawn(repeat(0.5, self.flush))
        self._spawn(repeat(5.0, self._count_served))
        self._spawn(repeat(0.5, self.keeper.refresh))
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in list(self._tasks):
            task.cancel()
        with suppress(ThawlineError):
            await self.flush()
            await self._count_served()
        self.engine.close()
        self._threads.shutdown()
        self.store.close()

    @property
    def engine(self) -> Engine:
        return self.keeper.follower.engine

    @property
    def config(self) -> Config:
        return self.engine.config

    async def recommend(
        self, request: Request, deadline: float = math.inf, record: bool = True
    ) -> Answer:
        """Without `record`, it is a dry run that leaves no trace."""
        answer, exposure = await self._answer(request, deadline)
        if record:
            self._record(exposure)
        return answer

    async def recommend_many(self, requests: Sequence[Request], deadline: float) -> list[Answer]:
        """If one is invalid, none is recorded."""

        async def one(index: int) -> tuple[Answer, Exposure]:
            try:
                return await self._answer(requests[index], deadline)
            except InvalidInput as error:
                raise InvalidInput(f"requests[{index}]: {error}") from None

        served: list[tuple[Answer, Exposure]] = []
        for first in range(0, len(requests), _LISTS_A_TURN):  # between turns, other calls go on
            turn = range(first, min(first + _LISTS_A_TURN, len(requests)))
            served += await asyncio.gather(*map(one, turn))
        for _, exposure in served:
            self._record(exposure)
        return [answer for answer, _ in served]

    def _record(self, exposure: Exposure) -> None:
        self._exposures.add(exposure)
        self.engine.ignored.add(exposure)

    async def _answer(self, request: Request, deadline: float) -> tuple[Answer, Exposure]:
        started = time.perf_counter()
        request.check()
        REQUEST_ID.set(request_id := next(self._request_ids))
        follower = self.keeper.follower
        engine, sound = follower.engine, not follower.cut_off
        user = follower.cached(request.user_id, max(self.board.acknowledged[:]))
        if user is None:
            try:
                user = await self._user(follower, request.user_id, deadline)
            except ThawlineError:
                user = engine.state.users.get(request.user_id) or User.unknown(request.user_id)
                sound = False
        now = clock.now()
        work = engine.recommend(request, user, now, deadline)
        if engine.direct:  # the time that others take is no part of this list's latency
            before = time.perf_counter() - started
            answer, own = await self._lockstep.run(work)
            latency = before + own
        else:
            answer, latency = await work, time.perf_counter() - started
        answer.request_id = request_id
        if not sound:
            answer.degraded.append(NO_DATABASE)
        in_results = sound and not request.variant
        return answer, Exposure(
            request_id,
            now,
            user.user_id,
            answer.items.astype("<i4").tobytes(),
            request.placement,
            answer.route,
            answer.strategy,
            engine.model,
            bool(answer.degraded),
            latency,
            answer.interactions,
            answer.experiment if in_results and answer.counts else "",
            answer.variant if in_results else "",
        )

    async def user(self, user_id: str, deadline: float = math.inf) -> User:
        check_id("user_id", user_id)
        follower = self.keeper.follower
        user = follower.cached(user_id, max(self.board.acknowledged[:]))
        return user or await self._user(follower, user_id, deadline)

    async def item(self, item_id: str, deadline: float = math.inf) -> Item:
        check_id("item_id", item_id)
        follower = self.keeper.follower
        await self._user(follower, "", deadline)
        number = follower.engine.catalogue.number(item_id)
        if number is None or follower.engine.catalogue[number].deleted:
            raise NotFound(f"item_id {quoted(item_id)} is not in the catalogue")
        return follower.engine.catalogue[number]

    async def _user(self, follower: Follower, user_id: str, deadline: float) -> User:
        """Wait for the database, and for the writes that other workers have acknowledged."""
        if follower.cut_off:
            raise Unavailable(NO_DATABASE)
        try:
            async with asyncio.timeout(min(deadline - time.monotonic(), 2 * PATIENCE)):
                return await follower.user(user_id, max(self.board.acknowledged[:]))
        except TimeoutError:
            raise Unavailable(NO_DATABASE) from None

    async def _commit(self, write: Write, deadline: float) -> Outcome:
        if self.keeper.follower.cut_off:
            raise Unavailable(NO_DATABASE)
        try:
            async with asyncio.timeout(min(deadline - time.monotonic(), 600)):
                if isinstance(write, MergeUsers):  # a merge must see the latest enrolments
                    await self.flush()
                return await self._commits.submit(write)
        except TimeoutError:
            raise Unavailable("the database did not answer in time; retrying is safe") from None

    async def _commit_together(self, writes: list[Write]) -> list[Outcome]:
        loop = asyncio.get_running_loop()
        outcomes, commit = await loop.run_in_executor(self._threads, self.store.commit, writes)
        # Learning first spares this worker's next requests the wait.
        with suppress(ThawlineError):
            await self.keeper.follower.step(commit.entries(EVENTS_A_STEP))
        if not all(isinstance(write, CountServed) for write in writes):
            self.board.acknowledged[self._worker] = outcomes[-1].position
        return outcomes

    async def _follow(self) -> None:
        with suppress(ThawlineError):  # the follower has logged it
            await self.keeper.follower.step()
            while (lag := self.keeper.follower.lag) > 0 and not self.keeper.follower.obsolete:
                metrics.LAG.set(lag)
                await self.keeper.follower.step()
            metrics.LAG.set(0)

    async def flush(self) -> None:
        """Write this worker's exposures, and read the other workers'."""
        await self._exposures.flush()
        await self._exposures.share(self.engine)

    async def _count_served(self) -> None:
        if counts := await self._exposures.take_counts(self.engine):
            await self._commits.submit(CountServed(counts))

    def _prefetch(self, contexts: Mapping[str, Mapping[str, str]]) -> None:
        async def each() -> None:
            with suppress(ThawlineError):
                for user_id, context in itertools.islice(contexts.items(), _PREFETCHES):
                    await prefetch.prefetch(self.engine, await self.user(user_id), context)

        if prefetch.wanted(self.engine):
            self._spawn(each())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
