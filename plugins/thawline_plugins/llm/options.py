from pathlib import Path

from pydantic import Field, HttpUrl, JsonValue, field_validator

from thawline.plugin import Options
from thawline_plugins.llm import prompts


class LlmOptions(Options):
    model: str = Field(min_length=1, description="The model's name on the server.")
    base_url: HttpUrl = Field(
        HttpUrl("https://api.openai.com/v1"), description="An OpenAI-compatible endpoint."
    )
    api_key_env: str = Field(
        "",
        pattern=r"^([A-Za-z_][A-Za-z0-9_]*)?$",
        description="The environment variable with the key. By default `OPENAI_API_KEY` for "
        "OpenAI's own endpoint, and none for any other.",
    )
    parameters: dict[str, JsonValue] = Field(
        {}, description="More fields for each request's body, such as `reasoning_effort`."
    )
    max_tokens: int = Field(400, ge=16, description="The longest answer, reasoning included.")

    profile_fields: tuple[str, ...] = Field((), description="The only profile fields sent.")
    context_fields: tuple[str, ...] = Field(
        ("device", "country", "language"), description="The only context keys sent."
    )
    template: Path | None = Field(None, description="A Jinja file that replaces the prompt.")
    history: int = Field(10, ge=0, le=100, description="How many of the latest titles are sent.")
    shortlist: int = Field(20, ge=2, le=100, description="How many items the model chooses from.")
    search: bool = Field(
        False,
        description="First have the model turn stated interests into search phrases, whose "
        "matches join the shortlist.",
    )
    weight: float = Field(
        0.5, gt=0, le=1, description="The model's share in the fused order; the rest is sources'."
    )

    wait: float = Field(
        0.3, ge=0, le=60, description="Seconds that a request with no earlier answer may wait."
    )
    call_timeout: float = Field(30, gt=0, description="Seconds before a call is given up.")
    concurrency: int = Field(8, ge=1, description="Calls at a time, for each worker.")
    daily_calls: int = Field(10_000, ge=0, description="Calls in a UTC day, for all workers.")
    daily_tokens: int = Field(10_000_000, ge=0, description="Tokens in a UTC day, for all workers.")
    breaker_failures: int = Field(5, ge=1, description="Failures in a row that pause calls.")
    breaker_pause: float = Field(30, gt=0, description="Seconds until one call tries again.")
    cache_size: int = Field(20_000, ge=1, description="Prompts, and users, that a worker keeps.")
    cache_seconds: float = Field(3_600, gt=0, description="How long an answer stays in use.")

    @field_validator("template")
    @classmethod
    def _renders(cls, path: Path | None) -> Path | None:
        try:
            prompts.load(path).render(prompts.SAMPLE)
        except Exception as error:
            raise ValueError(f"{path} is not a usable template: {error}") from error
        return path
