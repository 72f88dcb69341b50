"""Answers requests, with users and items as the latest acknowledged write left them."""

import asyncio
import itertools
import math
import secrets
import time
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from thawline.domain import clock
from thawline.domain.batcher import Batcher
from thawline.domain.errors import InvalidInput, NotFound, ThawlineError, quoted
from thawline.domain.log import Exposure, Item
from thawline.domain.shared_state import SharedWorkerState
from thawline.domain.time_slice import pause
from thawline.domain.validation import check_id
from thawline.pipeline import Answer, Request, RequestContext, recommend
from thawline.plugin.arrays import NO_ITEMS
from thawline.service.exposures import ExposureLog
from thawline.service.log_tailer import NO_DATABASE, LogTailer
from thawline.service.prefetcher import Prefetcher
from thawline.service.reloader import EngineReloader
from thawline.state import User

_BATCH_COST = 50
"""In plain requests. Other calls wait while a batch runs."""

Served = tuple[Answer, Exposure]


class Recommender:
    def __init__(
        self,
        reloader: EngineReloader,
        shared: SharedWorkerState,
        exposures: ExposureLog,
        prefetcher: Prefetcher,
    ) -> None:
        self._reloader = reloader
        self._acknowledged = shared.acknowledged
        self._exposures = exposures
        self._prefetcher = prefetcher
        self._batcher = Batcher(_answer_together, capacity=_BATCH_COST)
        self._request_ids = map(f"{secrets.token_hex(6)}{{:08x}}".format, itertools.count())

    async def recommend(
        self, request: Request, deadline: float = math.inf, record: bool = True
    ) -> Answer:
        """Without `record` it is not logged, like a dry run, but may still call an LLM."""
        ((answer, exposure),) = await self._answer([request], request.cost, deadline)
        if record:
            self._record(exposure)
        return answer

    async def recommend_many(
        self, requests: Iterable[Request], deadline: float, distinct: bool = False
    ) -> list[Answer]:
        """If one is invalid, none is recorded. With `distinct`, no item is in two lists."""
        served: list[Served] = []
        for chunk, cost in _chunks(requests):
            if served:
                await pause()
            if not distinct:
                served += await self._answer(chunk, cost, deadline, len(served))
                continue
            for request in chunk:
                request.taken = np.concatenate([NO_ITEMS, *(each.items for each, _ in served)])
                served += await self._answer([request], request.cost, deadline, len(served))
        for _, exposure in served:
            self._record(exposure)
        return [answer for answer, _ in served]

    async def user(self, user_id: str, deadline: float = math.inf) -> User:
        check_id("user_id", user_id)
        tailer, position = self._reloader.tailer, max(self._acknowledged[:])
        return tailer.cached(user_id, position) or await tailer.user(user_id, position, deadline)

    async def item(self, item_id: str, deadline: float = math.inf) -> Item:
        check_id("item_id", item_id)
        if not (found := await self.items([item_id], deadline)):
            raise NotFound(f"item_id {quoted(item_id)} is not in the catalogue")
        return found[0]

    async def items(self, item_ids: Sequence[str], deadline: float = math.inf) -> list[Item]:
        """Less unknown and deleted ones."""
        tailer = self._reloader.tailer
        await tailer.user("", max(self._acknowledged[:]), deadline)
        catalogue = tailer.engine.catalogue
        known = map(catalogue.__getitem__, catalogue.numbers(item_ids).tolist())
        return [item for item in known if not item.deleted]

    async def _answer(
        self, requests: Sequence[Request], cost: float, deadline: float, first: int | None = None
    ) -> list[Served]:
        """`first` is the index in a batch call, for errors to name."""
        started, tailer = time.perf_counter(), self._reloader.tailer
        engine, position = tailer.engine, max(self._acknowledged[:])
        database_ok, index = not tailer.cut_off, 0
        try:
            users: list[User | None] = []
            for index, request in enumerate(requests):  # noqa: B007
                request.check()
                users.append(tailer.cached(request.user_id, position))
            if not all(users):
                database_ok &= await _load_missing(tailer, requests, users, position, deadline)
            if engine.config.llm and database_ok:
                await self._prefetcher.load_readings(engine, requests, users, deadline)
            now, contexts = clock.now(), []
            for index, request in enumerate(requests):
                user = users[index] or _last_known(tailer, request.user_id)
                request_id = next(self._request_ids)
                contexts.append(RequestContext(engine, request, user, now, deadline, request_id))
                if contexts[-1].filter or contexts[-1].rules:
                    await _apply_filters(contexts[-1])
        except (InvalidInput, NotFound) as error:
            if first is None:
                raise
            raise type(error)(f"requests[{first + index}]: {error}") from None
        preparing = (time.perf_counter() - started) / len(requests)

        if all(each.is_inline for each in contexts):
            answers = await self._batcher.submit(contexts, cost)
        else:  # those that wait for a plugin go alone, each to its own deadline
            self._prefetcher.remember(contexts)
            alone = (
                self._batcher.submit([each], each.request.cost)
                if each.is_inline
                else recommend([each])
                for each in contexts
            )
            answers = [answer for (answer,) in await asyncio.gather(*alone)]
        return [
            _served(context, answer, preparing + context.seconds, database_ok)
            for context, answer in zip(contexts, answers, strict=True)
        ]

    def _record(self, exposure: Exposure) -> None:
        if exposure.request_id:  # a dry run has none, and nor has a row about nothing
            self._exposures.add(exposure)
            self._reloader.tailer.engine.recently_shown.add(exposure)


async def _answer_together(calls: list[list[RequestContext]]) -> list[list[Answer] | Exception]:
    contexts = [context for call in calls for context in call]
    try:
        answers = iter(await recommend(contexts))
    except Exception as error:
        if len(calls) == 1:
            return [error]
        for context in contexts:  # each call is tried alone, so that only a bad one fails
            context.reset()
        return [result for call in calls for result in await _answer_together([call])]
    return [[next(answers) for _ in call] for call in calls]


def _chunks(requests: Iterable[Request]) -> Iterator[tuple[list[Request], float]]:
    chunk, cost = [], 0.0
    for request in requests:
        chunk.append(request)
        if (cost := cost + request.cost) >= _BATCH_COST:
            yield chunk, cost
            chunk, cost = [], 0.0
    if chunk:
        yield chunk, cost


async def _load_missing(
    tailer: LogTailer,
    requests: Sequence[Request],
    users: list[User | None],
    position: int,
    deadline: float,
) -> bool:
    """Fill in the users that are not in memory, and say whether the database answered."""
    missing = [index for index, user in enumerate(users) if user is None]
    loads = (tailer.user(requests[index].user_id, position, deadline) for index in missing)
    try:
        for index, user in zip(missing, await asyncio.gather(*loads), strict=True):
            users[index] = user
    except ThawlineError:
        return False
    return True


async def _apply_filters(context: RequestContext) -> None:
    """Before the batch, since a new filter can take long."""
    for filter in context.filters:
        await context.engine.catalogue.filters.prepare(filter)
    context.begin()


def _last_known(tailer: LogTailer, user_id: str) -> User:
    return tailer.engine.state.users.get(user_id) or User.unknown(user_id)


def _served(context: RequestContext, answer: Answer, latency: float, database_ok: bool) -> Served:
    if not database_ok:
        answer.degraded.append(NO_DATABASE)
    in_results = database_ok and not context.request.variant
    return answer, Exposure(
        request_id=answer.request_id,
        time=context.now,
        user_id=context.user.user_id,
        items=answer.items,
        placement=context.request.placement,
        route=answer.route,
        strategy=answer.strategy,
        model=context.engine.model,
        degraded=bool(answer.degraded),
        latency=latency,
        interactions=answer.interactions,
        experiment=answer.experiment if in_results and answer.enrols else "",
        variant=answer.variant if in_results else "",
        sources=answer.sources,
        participations=answer.participations if in_results else (),
        teams=answer.teams,
    )
