"""Logs are lines of JSON on standard error, with secrets blanked out."""

import json
import logging
import os
import re
from datetime import UTC, datetime
from urllib.parse import unquote, urlsplit

from thawline.config import Config
from thawline.domain import keys
from thawline.domain.tracing import REQUEST_ID

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")
_SHORTEST_SECRET = 6  # blanking anything shorter would garble the log


class _Formatter(logging.Formatter):
    def __init__(self, secrets: set[str]) -> None:
        super().__init__()
        self._secrets = sorted(secrets, key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        error = self.formatException(record.exc_info) if record.exc_info else ""
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "process": record.processName,
            "message": self._blanked(record.getMessage()),
            "request_id": REQUEST_ID.get(),
            "error": self._blanked(error),
        }
        return json.dumps({name: value for name, value in fields.items() if value})

    def _blanked(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text


def configure(config: Config) -> None:
    password = urlsplit(config.storage.database_url).password or ""
    named = (value for name, value in os.environ.items() if _SECRET_NAME.search(name))
    secrets = {*keys.configured(), *named, password, unquote(password)}
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter({each for each in secrets if len(each) >= _SHORTEST_SECRET}))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("thawline").setLevel(logging.INFO)
