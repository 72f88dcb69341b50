"""The chat completions protocol, and the ways in which servers differ in it."""

import asyncio
import math
import os
import re
import time
from dataclasses import dataclass, replace
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING, Any, NamedTuple

from thawline.config.llm import LlmClientSettings

if TYPE_CHECKING:
    from openai import AsyncOpenAI

_OPENAI = "api.openai.com"
_PLAIN = {"Accept", "Connection", "Content-Type", "User-Agent"}
_THINKING = re.compile(r"\A.*</think>|<think>.*", re.DOTALL)  # some templates open it in the prompt
_TOO_LARGE = re.compile(r"too large|context (length|window)|range|less than|at most|exceed", re.I)
_ABOUT_SCHEMA = re.compile(r"response.format|schema|grammar|structured", re.I)
_MAX_DETAIL = 300
_MAX_RETRY_AFTER = 3_600.0


class NoAnswer(Exception):
    """Why a call failed. The message may be shown to callers, so it never quotes the server."""

    def __init__(self, cause: str, detail: str = "", retry_after: float = 0.0) -> None:
        super().__init__(cause)
        self.detail = detail
        """The server's own words, for the operator."""
        self.retry_after = retry_after
        """Seconds for which the server asked not to be called."""


class NotBilled(NoAnswer):
    """The model never ran."""


class Reply(NamedTuple):
    text: str
    """Without the model's reasoning."""
    tokens: int
    """0 if the server did not count them."""
    cut_off: bool
    refused: bool


@dataclass(frozen=True)
class _Dialect:
    """The optional parameters that a server takes."""

    limit: int
    limit_name: str = "max_tokens"
    temperature: bool = True
    schema: bool = True

    def after_rejection(self, status: int, error: str, least: int) -> "_Dialect | None":
        """What to try next. The limit protects the budget, so under one name it always stays."""
        if self.schema and status in (400, 422, 500, 501) and _ABOUT_SCHEMA.search(error):
            return replace(self, schema=False)
        if status not in (400, 422):
            return None
        if self.temperature and "temperature" in error:
            return replace(self, temperature=False)
        if self.limit > least and (str(self.limit) in error or _TOO_LARGE.search(error)):
            return replace(self, limit=max(self.limit // 2, least))
        if self.limit_name == "max_tokens" and "max_tokens" in error:
            return replace(self, limit_name="max_completion_tokens")
        return replace(self, schema=False) if self.schema else None


class Endpoint:
    def __init__(self, settings: LlmClientSettings) -> None:
        self._settings = settings
        self._dialect = _Dialect(settings.max_tokens)
        self._client: AsyncOpenAI | None = None

    async def complete(self, prompt: str, schema: dict[str, Any], answer_tokens: int) -> Reply:
        dialect = self._dialect
        while not (response := await self._post(self._body(prompt, schema, dialect))).is_success:
            status = response.status_code
            if not (simpler := dialect.after_rejection(status, response.text, answer_tokens)):
                detail = self._detail(response)
                raise NotBilled(f"answered HTTP {status}", detail, _retry_after(response))
            dialect = simpler
        self._dialect = dialect  # only now, since the fault may have lain with one prompt
        try:
            return _reply(response.json())
        except (ValueError, LookupError, TypeError, AttributeError):
            raise NoAnswer("gave a malformed answer", self._detail(response)) from None

    def _body(self, prompt: str, schema: dict[str, Any], dialect: _Dialect) -> dict[str, Any]:
        body: dict[str, Any] = {"messages": [{"role": "user", "content": prompt}]}
        if "max_completion_tokens" not in self._settings.parameters:
            body[dialect.limit_name] = dialect.limit
        if dialect.temperature:
            body["temperature"] = 0
        if dialect.schema:
            form = {"name": "answer", "strict": True, "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": form}
        return body | self._settings.parameters

    async def _post(self, body: dict[str, Any]) -> Any:
        """The HTTP response itself, since the SDK's models do not fit every server's answer."""
        # Importing the SDK and loading certificates would block the event loop.
        client = self._client = self._client or await asyncio.to_thread(self._connect)
        from openai import APIConnectionError, APIStatusError

        try:
            answer = await client.chat.completions.with_raw_response.create(
                model=self._settings.model,
                messages=[],
                extra_body=body,
                extra_headers=self._headers(client),
            )
        except APIStatusError as error:
            return error.response
        except APIConnectionError as error:
            detail = self._redacted(repr(error.__cause__))
            raise NotBilled("could not be reached", detail) from None
        return answer.http_response

    def _connect(self) -> "AsyncOpenAI":
        from openai import AsyncOpenAI, DefaultAsyncHttpxClient

        url, variable = self._settings.base_url, self._key_variable
        if variable and not self._key:
            raise NotBilled("has no API key in its environment variable", variable)
        client = AsyncOpenAI(
            # The SDK would append its path to a query.
            base_url=str(url).partition("?")[0].rstrip("/").removesuffix("/chat/completions"),
            default_query=dict(url.query_params()),
            api_key=self._key or "none",
            default_headers={"Connection": "close"},  # so a client that is dropped holds nothing
            max_retries=0,
            timeout=None,
            http_client=DefaultAsyncHttpxClient(follow_redirects=False),
        )
        client.chat.completions.with_raw_response  # noqa: B018 (imported on first use)
        return client

    def _headers(self, client: "AsyncOpenAI") -> dict[str, Any]:
        from openai import Omit

        url = self._settings.base_url
        if url.host == _OPENAI:
            return {}
        # The SDK adds headers from OPENAI_* variables, which are meant for OpenAI alone.
        headers: dict[str, Any] = dict.fromkeys(client.default_headers.keys() - _PLAIN, Omit())
        headers["Authorization"] = f"Bearer {self._key}" if self._key else Omit()
        if self._key and "api-version" in dict(url.query_params()):  # Azure's dated API
            headers["api-key"] = self._key
        return headers

    @property
    def _key(self) -> str:
        return os.environ.get(self._key_variable, "").strip()

    @property
    def _key_variable(self) -> str:
        default = "OPENAI_API_KEY" if self._settings.base_url.host == _OPENAI else ""
        return self._settings.api_key_env or default

    def _detail(self, response: Any) -> str:
        return " ".join(self._redacted(response.text).split())[:_MAX_DETAIL]

    def _redacted(self, text: str) -> str:
        return text.replace(self._key, "(the key)") if self._key else text


def _reply(completion: Any) -> Reply:
    choice = completion["choices"][0]
    content, finish = choice["message"].get("content") or "", choice.get("finish_reason")
    if not isinstance(content, str):
        content = "".join(part["text"] for part in content if part.get("type", "text") == "text")
    return Reply(
        _THINKING.sub("", content).strip(),
        max(int((completion.get("usage") or {}).get("total_tokens") or 0), 0),
        cut_off=finish == "length",
        refused=bool(choice["message"].get("refusal")) or finish == "content_filter",
    )


def _retry_after(response: Any) -> float:
    """The header holds seconds or a date."""
    header = response.headers.get("Retry-After", "0")
    try:
        seconds = mktime_tz(date) - time.time() if (date := parsedate_tz(header)) else float(header)
    except (ValueError, OverflowError):
        return 0.0
    return min(max(seconds, 0.0), _MAX_RETRY_AFTER) if math.isfinite(seconds) else 0.0
