"""Which language model to call, and within what limits."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, HttpUrl, JsonValue

from thawline.config.base import Duration, Settings
from thawline.domain.clock import DAY


class LlmClientSettings(Settings):
    model: str = Field(min_length=1)
    """The model's name on the server."""
    base_url: HttpUrl = HttpUrl("https://api.openai.com/v1")
    """An OpenAI-compatible endpoint."""
    about: str = Field("", max_length=500)
    """A line about the site and its audience, which every prompt includes."""
    api_key_env: str = Field("", pattern=r"^([A-Za-z_][A-Za-z0-9_]*)?$")
    """The environment variable with the key. By default `OPENAI_API_KEY` for OpenAI's own
    endpoint, and none for any other."""
    parameters: dict[str, JsonValue] = Field(default_factory=dict)
    """More fields for each request's body, such as `reasoning_effort`."""
    max_tokens: int = Field(8_192, ge=16)
    """The longest answer, reasoning included."""
    call_timeout: float = Field(120, gt=0)
    """Seconds before a call is given up."""
    concurrency: int = Field(8, ge=1)
    """Calls at a time, for each use of the model in each worker."""
    daily_calls: int = Field(10_000, ge=0)
    """Calls in a UTC day, for all workers."""
    daily_tokens: int = Field(10_000_000, ge=0)
    """Tokens in a UTC day, for all workers."""
    shared_budget: bool = False
    """Spend from the one budget of `[llm]`. On for a strategy that inherits it and its server."""
    breaker_failures: int = Field(5, ge=1)
    """Failures in a row that pause calls."""
    breaker_pause: float = Field(30, gt=0)
    """Seconds until one call tries again."""


class LlmSettings(LlmClientSettings):
    shared_budget: bool = True
    """The daily limits hold for all uses of the model together, and not for each."""
    notes: bool = True
    """The server has new and edited items read in the background. Off, only `enrich` does."""
    items_per_call: int = Field(25, ge=1, le=100)
    """How many items the model reads in one call."""
    daily_interests: int = Field(2_000, ge=0)
    """New stated interests that are read in a UTC day, at a call each. 0 turns that off."""
    interest_lifetime: Duration = 30 * DAY
    """How long the reading of an interest is kept."""

    def inherited_by(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """A plugin's options, with this table's values for those that it leaves out."""
        names = set(LlmClientSettings.model_fields)
        if str(options.get("base_url", self.base_url)).rstrip("/") != str(self.base_url).rstrip(
            "/"
        ):
            names = {"model", "about"}  # above all, a key is for one server only
        if "daily_calls" in options or "daily_tokens" in options:
            names.discard("shared_budget")
        return {name: getattr(self, name) for name in names} | dict(options)
