"""Tokens: JWTs that a backend signs for one user, and their rate limit."""

import time
from typing import Any

import jwt
from cachetools import LRUCache

from thawline.domain import clock, keys, limits
from thawline.domain.errors import Overloaded, TooLarge, Unauthenticated
from thawline.service import Service

_CLOCK_SKEW_SECONDS = 60
_EXPIRED = "the token has expired"
_MINUTE = 60.0
_USERS = 50_000  # about 10 MB


class Tokens:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._secrets = [jwt.Key.from_secret(each, "HS256") for each in keys.token_secrets()]
        # The generic cell rate algorithm: when each user's spending will have been paid off.
        self._paid_off: LRUCache[int, float] = LRUCache(_USERS)

    def user_of(self, token: str) -> str | None:
        """None unless it is a token that was signed with one of our secrets."""
        claims = self._claims(token)
        if claims is None:
            return None
        left = int(claims["exp"]) - time.time()
        longest = self._service.config.tokens.max_lifetime // clock.SECOND
        if left <= 0:
            raise Unauthenticated(_EXPIRED)
        if left > longest + _CLOCK_SKEW_SECONDS:
            raise Unauthenticated(f"the token lasts longer than tokens.max_lifetime, {longest} s")
        if not 0 < len(claims["sub"]) <= limits.ID_LENGTH:
            raise Unauthenticated("the token's sub must be a user id")
        return str(claims["sub"])

    def admit(self, user_id: str, size: int) -> None:
        """Before a request is parsed, so that one which is refused later has been paid for."""
        if size > limits.TOKEN_BODY_BYTES:
            raise TooLarge(f"with a token, a request holds at most {limits.TOKEN_BODY_BYTES} bytes")
        if self._paid_off.get(hash(user_id), 0.0) - time.monotonic() >= _MINUTE:
            raise Overloaded("this user is over tokens.rate_limit; retry later")
        self.charge(user_id, 1 + size // 1024)

    def charge(self, user_id: str, cost: float) -> None:
        start = max(self._paid_off.get(hash(user_id), 0.0), time.monotonic())
        rate = self._service.config.tokens.rate_limit
        self._paid_off[hash(user_id)] = start + _MINUTE * cost / rate

    def _claims(self, token: str) -> dict[str, Any] | None:
        for secret in self._secrets:
            try:
                return jwt.decode(
                    token.encode(errors="replace"),
                    secret,
                    algorithms=["HS256"],
                    options={"require": ["sub", "exp"]},
                    leeway=_CLOCK_SKEW_SECONDS,
                )
            except jwt.DecodeError:  # malformed, or signed with another secret
                continue
            except jwt.ExpiredSignatureError:
                raise Unauthenticated(_EXPIRED) from None
            except jwt.InvalidTokenError as error:
                raise Unauthenticated(f"the token is not valid: {error}") from None
        return None
