"""The `[storage]` table."""

import os
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr

URL_VARIABLE = "THAWLINE_DATABASE_URL"


class StorageSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    url: str = Field(
        default="sqlite:///.thawline/thawline.db",
        repr=False,  # it may hold a password
        description=f"sqlite:///PATH or postgresql://USER@HOST/NAME. {URL_VARIABLE} overrides it.",
    )
    models: str | None = Field(
        default=None,
        description="The folder or fsspec URL (s3://BUCKET/PREFIX) of trained models. "
        "By default `models` beside a SQLite file, else .thawline/models.",
    )
    timeout: float = Field(
        default=10.0,
        gt=0,
        le=3600,
        description="Seconds to wait for a connection, a lock or a statement.",
    )
    exposure_days: float = Field(default=14.0, gt=0, description="How long served lists are kept.")
    max_exposures: int = Field(
        default=2_000_000, gt=0, description="The most served lists kept. The oldest go first."
    )

    _fixed: bool = PrivateAttr(default=False)

    @property
    def database_url(self) -> str:
        return self.url if self._fixed else os.environ.get(URL_VARIABLE) or self.url

    def at(self, url: str) -> Self:
        """These settings for another database, whatever the environment says."""
        settings = self.model_copy(update={"url": url})
        settings._fixed = True
        return settings
