"""Calls to a model, within budgets, a concurrency limit and a circuit breaker."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from typing import Any, TypeVar

from thawline.config.llm import LlmClientSettings
from thawline.plugin.base import Host, Options
from thawline.plugin.llm.circuit_breaker import CircuitBreaker
from thawline.plugin.llm.endpoint import Endpoint, NoAnswer, NotBilled, Reply

log = logging.getLogger(__name__)

_Answer = TypeVar("_Answer")
_PAUSED, _OVER_BUDGET = "is paused after repeated failures", "has spent today's budget"
_BUDGET_RECHECK = 5.0


class LlmOptions(LlmClientSettings, Options):
    """Options that a plugin inherits from the `[llm]` table. Subclass it to add your own."""


class LlmClient:
    """Use each client on one event loop. It counts `calls`, `tokens` and `failures` on `host`."""

    def __init__(self, settings: LlmClientSettings, host: Host) -> None:
        self._settings, self._host = settings, host
        self._endpoint = Endpoint(settings)
        self._semaphore = asyncio.Semaphore(settings.concurrency)
        self._breaker = CircuitBreaker(settings.breaker_failures, settings.breaker_pause)
        self._held_until, self._held_for = -math.inf, ""

    @property
    def unavailable(self) -> str:
        """Why calls are refused right now; empty if they are not."""
        if time.monotonic() < self._held_until:
            return self._held_for
        return _PAUSED if self._breaker.open else ""

    @property
    def pause(self) -> float:
        """Seconds until a call is worth trying again; 0 if one is now."""
        return max(max(self._held_until, self._breaker.until) - time.monotonic(), 0.0)

    async def ask(
        self,
        prompt: str,
        schema: dict[str, Any],
        read: Callable[[str], _Answer | None],
        answer_tokens: int = 400,
    ) -> _Answer:
        """The answer as parsed by `read`, which returns None for an unusable one.

        `answer_tokens` is how long a good answer may be, without reasoning. Any failure raises
        `NoAnswer`, and the call is not repeated: wait for `pause` before trying again.
        """
        async with self._semaphore:
            if time.monotonic() < self._held_until or not self._breaker.admit():
                raise NoAnswer(self.unavailable or _PAUSED)
            # Few tokens are shorter than two bytes. The server's own count replaces this one.
            reserved = len(prompt.encode()) // 2 + min(answer_tokens, self._settings.max_tokens)
            await self._reserve(reserved)
            try:
                answer = _parse(await self._call(prompt, schema, answer_tokens, reserved), read)
            except NoAnswer as error:
                self._failed(error)
                raise
            self._breaker.succeeded()
            return answer

    async def _reserve(self, tokens: int) -> None:
        if await self._spend("calls", 1, self._settings.daily_calls):
            if await self._spend("tokens", tokens, self._settings.daily_tokens):
                return
            await self._spend("calls", -1)
        self._hold(_BUDGET_RECHECK, _OVER_BUDGET)
        raise NoAnswer(_OVER_BUDGET)

    async def _call(
        self, prompt: str, schema: dict[str, Any], answer_tokens: int, reserved: int
    ) -> Reply:
        self._host.count("calls")
        try:
            async with asyncio.timeout(self._settings.call_timeout):
                reply = await self._endpoint.complete(prompt, schema, answer_tokens)
        except TimeoutError:
            raise NoAnswer("timed out") from None
        except NotBilled:
            await self._spend("tokens", -reserved)
            raise
        used = reply.tokens or reserved
        self._host.count("tokens", used)
        await self._spend("tokens", used - reserved)
        return reply

    async def _spend(self, budget: str, amount: int, limit: int | None = None) -> bool:
        return await self._host.spend(budget, amount, limit, self._settings.shared_budget)

    def _failed(self, error: NoAnswer) -> None:
        detail = f": {error.detail}" if error.detail else ""
        log.warning("the LLM %s %s%s", self._settings.model, error, detail)
        self._host.count("failures")
        if error.retry_after:
            self._hold(error.retry_after, "has been asked by its server to wait")
        else:
            self._breaker.failed()

    def _hold(self, seconds: float, cause: str) -> None:
        if (until := time.monotonic() + seconds) > self._held_until:
            self._held_until, self._held_for = until, cause


def _parse(reply: Reply, read: Callable[[str], _Answer | None]) -> _Answer:
    if reply.refused:
        raise NoAnswer("refused to answer")
    # Prose that was cut off may be reasoning whose closing tag never came.
    readable = not reply.cut_off or reply.text.startswith(("{", "[", "```"))
    if readable and (answer := read(reply.text)) is not None:
        return answer
    raise NoAnswer("ran out of max_tokens" if reply.cut_off else "gave no usable answer")
