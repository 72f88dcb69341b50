"""Calls to the model, within budgets, a concurrency limit and a circuit breaker."""

import asyncio
import logging
import math
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from thawline.plugin import Host
from thawline_plugins.llm.circuit_breaker import CircuitBreaker
from thawline_plugins.llm.options import LlmOptions

if TYPE_CHECKING:
    from openai.resources.chat import AsyncCompletions
    from openai.types.chat import ChatCompletion

log = logging.getLogger(__name__)

_Entry = TypeVar("_Entry")
_PAUSED, _OVER_BUDGET = "is paused after repeated failures", "has spent today's budget"
_BUDGET_RECHECK = 5.0


class NoAnswer(Exception):
    """The message follows the strategy's name in `degraded`, so it never quotes the server."""


class LlmClient:
    def __init__(self, options: LlmOptions, host: Host) -> None:
        self._options, self._host = options, host
        self._semaphore = asyncio.Semaphore(options.concurrency)
        self._breaker = CircuitBreaker(options.breaker_failures, options.breaker_pause)
        self._spent_until = -math.inf
        self._connecting = asyncio.Lock()
        self._completions: AsyncCompletions | None = None
        self._rejected: set[str] = set()
        """Optional parameters that this server has refused."""

    @property
    def unavailable(self) -> str:
        """Why calls are refused right now; empty if they are not."""
        if time.monotonic() < self._spent_until:
            return _OVER_BUDGET
        return _PAUSED if self._breaker.open else ""

    async def ask(
        self, prompt: str, schema: dict[str, Any], read: Callable[[str], list[_Entry]]
    ) -> list[_Entry]:
        """The answer as parsed by `read`. Raises `NoAnswer` if that is empty."""
        async with self._semaphore:
            if not self._breaker.admit():
                raise NoAnswer(_PAUSED)
            # Few tokens are shorter than two bytes. The server's own count replaces this one.
            reserved = len(prompt.encode()) // 2 + self._options.max_tokens
            await self._reserve(reserved)
            try:
                completion = await self._call(prompt, schema, reserved)
                if not (entries := read(_text(completion))):
                    cut = completion.choices[0].finish_reason == "length"
                    raise NoAnswer("ran out of max_tokens" if cut else "gave no usable answer")
            except Exception as error:
                cause = _cause(error)
                log.warning("the LLM %s %s", self._options.model, cause)
                self._host.count("failures")
                self._breaker.failed()
                raise NoAnswer(cause) from error
            self._breaker.succeeded()
            return entries

    async def _reserve(self, tokens: int) -> None:
        if await self._host.spend("calls", 1, self._options.daily_calls):
            if await self._host.spend("tokens", tokens, self._options.daily_tokens):
                return
            await self._host.spend("calls", -1, None)
        self._spent_until = time.monotonic() + _BUDGET_RECHECK
        raise NoAnswer(_OVER_BUDGET)

    async def _call(self, prompt: str, schema: dict[str, Any], reserved: int) -> "ChatCompletion":
        async with self._connecting:
            # Importing the SDK takes about a second, which would block the event loop.
            self._completions = self._completions or await asyncio.to_thread(self._connect)
        from openai import APIError

        self._host.count("calls")
        try:
            async with asyncio.timeout(self._options.call_timeout):
                completion = await self._complete(self._completions, prompt, schema)
        except APIError:  # unlike a call that timed out, it was not billed
            await self._host.spend("tokens", -reserved, None)
            raise
        used = (completion.usage and completion.usage.total_tokens) or reserved
        self._host.count("tokens", used)
        await self._host.spend("tokens", used - reserved, None)
        return completion

    async def _complete(
        self, completions: "AsyncCompletions", prompt: str, schema: dict[str, Any]
    ) -> "ChatCompletion":
        from openai import BadRequestError, UnprocessableEntityError

        while True:
            optional = self._optional(schema)
            try:
                return await completions.create(
                    model=self._options.model,
                    messages=[{"role": "user", "content": prompt}],
                    extra_body=optional | self._options.parameters,
                )
            except (BadRequestError, UnprocessableEntityError) as error:
                # The length limit protects the budget, so under one name it always stays.
                named = {name for name in optional if name in error.message}
                if not (named := named - {"max_completion_tokens"}):
                    raise
                self._rejected |= named

    def _optional(self, schema: dict[str, Any]) -> dict[str, Any]:
        form = {"name": "answer", "strict": True, "schema": schema}
        limit = "max_completion_tokens" if "max_tokens" in self._rejected else "max_tokens"
        wanted = {
            limit: self._options.max_tokens,
            "temperature": 0,
            "response_format": {"type": "json_schema", "json_schema": form},
        }
        return {name: value for name, value in wanted.items() if name not in self._rejected}

    def _connect(self) -> "AsyncCompletions":
        from openai import AsyncOpenAI

        url, variable = self._options.base_url, self._options.api_key_env
        variable = variable or ("OPENAI_API_KEY" if url.host == "api.openai.com" else "")
        if variable and not os.environ.get(variable):
            raise NoAnswer("has no API key in its environment variable")
        key = os.environ.get(variable, "none")
        client = AsyncOpenAI(base_url=str(url), api_key=key, max_retries=0, timeout=None)
        return client.chat.completions


def _text(completion: "ChatCompletion") -> str:
    choice = completion.choices[0]
    if choice.message.refusal or choice.finish_reason == "content_filter":
        raise NoAnswer("refused to answer")
    return choice.message.content or ""


def _cause(error: Exception) -> str:
    from openai import APIConnectionError, APIStatusError

    match error:
        case NoAnswer():
            return str(error)
        case TimeoutError():
            return "timed out"
        case APIStatusError():
            return f"answered HTTP {error.status_code}"
        case APIConnectionError():
            return "could not be reached"
    return f"gave a malformed answer ({type(error).__name__})"
