"""What users' latest requests said about them, which their next ones are likely to say too."""

from cachetools import TTLCache

from thawline.pipeline.request import Request

_BYTES, _SECONDS = 16 << 20, 3_600


class LastRequests:
    def __init__(self) -> None:
        self._by_user: TTLCache[str, Request] = TTLCache(_BYTES, _SECONDS, getsizeof=_bytes)

    def get(self, user_id: str) -> Request | None:
        return self._by_user.get(user_id)

    def put(self, user_id: str, request: Request) -> None:
        self._by_user[user_id] = Request(
            interests=tuple(request.interests), context=dict(request.context)
        )

    def forget(self, user_id: str) -> None:
        self._by_user.pop(user_id, None)


def _bytes(request: Request) -> int:
    texts = *request.interests, *request.context, *request.context.values()
    return 2_000 + sum(80 + 4 * len(text) for text in texts)
