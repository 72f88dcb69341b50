"""Logs are lines of JSON on standard error, with secrets redacted."""

import json
import logging
import os
import re
from datetime import UTC, datetime
from urllib.parse import unquote

from thawline.config import Config
from thawline.domain import keys
from thawline.domain.tracing import REQUEST_ID

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")
_PASSWORD = re.compile(r"(?:://[^:/]*:(?=[^@]*@)([^@]*)|password=([^&]*))")
_SHORTEST_SECRET = 6  # redacting anything shorter would garble the log

_secrets: list[str] = []


def configure(config: Config) -> None:
    found = _PASSWORD.findall(config.storage.database_url)
    passwords = [password for pair in found for password in pair]
    named = [value for name, value in os.environ.items() if _SECRET_NAME.search(name)]
    secrets = {
        *keys.configured(),
        *keys.token_secrets(),
        *named,
        *passwords,
        *map(unquote, passwords),
    }
    long_enough = (each for each in secrets if len(each) >= _SHORTEST_SECRET)
    _secrets[:] = sorted(long_enough, key=len, reverse=True)
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("thawline").setLevel(logging.INFO)


def redacted(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, "***")
    return text


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        error = self.formatException(record.exc_info) if record.exc_info else ""
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "process": "supervisor" if record.processName == "MainProcess" else record.processName,
            "message": redacted(record.getMessage()),
            "request_id": REQUEST_ID.get(),
            "error": redacted(error),
        }
        return json.dumps({name: value for name, value in fields.items() if value})
