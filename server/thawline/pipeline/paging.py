"""A page token lists the items that the feed has shown, so any worker can go on from it."""

import base64
import zlib

import numpy as np

from thawline.domain import limits
from thawline.domain.errors import InvalidInput
from thawline.plugin import Ints

_LONGEST = (4 * limits.FEED_LENGTH + 4) * 4 // 3 + 4


def encode(items: Ints) -> str:
    if len(items) >= limits.FEED_LENGTH:
        return ""
    body = items.astype("<u4").tobytes()
    return base64.urlsafe_b64encode(_checksum(body) + body).decode()


def decode(token: str) -> Ints:
    try:
        raw = base64.urlsafe_b64decode(token[:_LONGEST])
        if len(token) <= _LONGEST and len(raw) > 4 and raw[:4] == _checksum(raw[4:]):
            return np.frombuffer(raw, "<u4", offset=4).astype(np.int64)
    except ValueError:
        pass
    raise InvalidInput("page_token is not one that this service gave out")


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "little")
