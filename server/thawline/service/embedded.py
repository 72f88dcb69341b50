"""A worker without a server, for commands and notebooks. Its calls block."""

import asyncio
from collections.abc import Coroutine, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, Self, TypeVar

from thawline.config import Config
from thawline.domain.errors import Unavailable
from thawline.pipeline import Answer, Request
from thawline.service.log_tailer import NO_DATABASE
from thawline.service.service import Service

_AT_ONCE = 100

_Result = TypeVar("_Result")


class EmbeddedService:
    def __init__(self, config: Config) -> None:
        # A notebook's own thread already runs an event loop.
        self._thread = ThreadPoolExecutor(1, "embedded")
        self._runner = asyncio.Runner()
        try:
            self.service = self.run(Service(config).__aenter__())
        except BaseException:
            self._stop()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.run(self.service.__aexit__())
        self._stop()

    def answers(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Answer]]:
        """In order, and a batch at a time, so that memory does not grow with their number."""
        self.run(self.service.reloader.tailer.catch_up(float("inf")))
        pending = iter(requests)
        while batch := list(islice(pending, _AT_ONCE)):
            yield from zip(batch, self.run(self._answer(batch)), strict=True)

    async def _answer(self, requests: Sequence[Request]) -> list[Answer]:
        answers = await asyncio.gather(*map(self.service.recommender.recommend, requests))
        # A server would rather answer from memory, but a file of such lists would mislead.
        if any(NO_DATABASE in answer.degraded for answer in answers):
            raise Unavailable(NO_DATABASE)
        return answers

    def run(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        return self._thread.submit(self._runner.run, work).result()

    def _stop(self) -> None:
        self._thread.submit(self._runner.close).result()
        self._thread.shutdown()
