"""The `[storage]` table."""

import os
from pathlib import Path
from typing import Self

from pydantic import ConfigDict, Field, PrivateAttr, field_validator

from thawline.config.base import Duration, Settings
from thawline.domain.clock import DAY

URL_VARIABLE = "THAWLINE_DATABASE_URL"
_SQLITE = "sqlite:///"


class StorageSettings(Settings):
    model_config = ConfigDict(hide_input_in_errors=True)  # `url` may hold a password

    url: str = Field(default="sqlite:///.thawline/thawline.db", repr=False)
    """sqlite:///PATH or postgresql://USER@HOST/NAME. THAWLINE_DATABASE_URL overrides it."""
    models: str | None = None
    """The folder or fsspec URL (s3://BUCKET/PREFIX) of trained models. By default `models`
    beside a SQLite file, else .thawline/models."""
    timeout: float = Field(default=10.0, gt=0, le=3600)
    """Seconds to wait for a connection, a lock, a statement or a listing of models."""
    event_retention: Duration | None = None
    """[Drop events](storage.md#dropping-old-events) that are older than this, such as "365d". By
    default all are kept."""
    exposure_retention: Duration = 14 * DAY
    """How long served lists are kept."""
    max_exposures: int = Field(default=2_000_000, gt=0)
    """The most served lists kept. The oldest go first, once they are two minutes old."""
    rewrite_interval: Duration = 7 * DAY
    """After an erasure, SQLite's files are rewritten to drop its last fragments, at most this
    often. Writes wait meanwhile."""

    _fixed: bool = PrivateAttr(default=False)

    @field_validator("event_retention")
    @classmethod
    def _at_least_a_day(cls, period: int | None) -> int | None:
        if period is not None and period < DAY:
            raise ValueError('it must be at least "1d" ("m" is minutes)')
        return period

    @property
    def database_url(self) -> str:
        return self.url if self._fixed else os.environ.get(URL_VARIABLE) or self.url

    def under(self, folder: Path) -> Self:
        """These settings with their relative paths taken from `folder`."""
        url, models = self.database_url, self.models
        if url.startswith(_SQLITE):
            url = f"{_SQLITE}{folder / Path(url.removeprefix(_SQLITE)).expanduser()}"
        elif not models:
            models = ".thawline/models"
        if models and "://" not in models:
            models = str(folder / Path(models).expanduser())
        return self.model_copy(update={"models": models}).at(url)

    def only(self, folder: Path) -> Self:
        """These settings with the database and the models in `folder`, whatever they name.

        It is for trials, so it takes events of any age.
        """
        plain = self.model_copy(update={"models": None, "event_retention": None})
        return plain.at(f"{_SQLITE}{folder / 'thawline.db'}")

    def at(self, url: str) -> Self:
        """These settings for another database, whatever the environment says."""
        settings = self.model_copy(update={"url": url})
        settings._fixed = True
        return settings
