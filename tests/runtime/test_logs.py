import logging

import pytest

from thawline import config
from thawline.runtime import logs


@pytest.mark.parametrize(
    ("url", "password"),
    [
        ("postgresql://ann:p%40ssword@db/name", "p@ssword"),
        ("postgresql://ann:a#b/c?d[e@db:5432/name", "a#b/c?d[e"),
        ("postgresql://ann@db/name?password=hunter22&sslmode=require", "hunter22"),
    ],
)
def test_the_database_password_is_blanked_however_it_is_spelt(monkeypatch, url, password):
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)
    monkeypatch.setattr(logging, "captureWarnings", lambda _: None)
    monkeypatch.setenv("THAWLINE_DATABASE_URL", url)
    logs.configure(config.parse(""))
    assert logs.redacted(f"db:5432 refused {password}.") == "db:5432 refused ***."
