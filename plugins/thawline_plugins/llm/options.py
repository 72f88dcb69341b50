from pathlib import Path

from pydantic import Field, field_validator

from thawline.plugin import LlmOptions
from thawline_plugins.llm import prompts


class RankerOptions(LlmOptions):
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
    weight: float | None = Field(
        None,
        gt=0,
        le=1,
        description="The model's share in the fused order; the rest is sources'. Unset, it is "
        "learnt from clicks.",
    )
    change: float = Field(
        3, gt=0, description="The weight of new events, at 1 a click, that is worth a new call."
    )

    wait: float = Field(
        0, ge=0, le=60, description="Seconds that a request with no earlier answer may wait."
    )
    wait_placements: tuple[str, ...] = Field(
        (), description="Only these placements wait, and they do so despite an earlier answer."
    )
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
