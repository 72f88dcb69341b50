"""API keys and the secrets that sign tokens, which come from the environment."""

import hashlib
import os
from enum import IntEnum


class Scope(IntEnum):
    """Each includes those before it."""

    NONE = 0
    READ = 1
    WRITE = 2
    ADMIN = 3


def configured() -> dict[str, Scope]:
    return {
        key: scope
        for scope in (Scope.READ, Scope.WRITE, Scope.ADMIN)
        for key in _listed(f"THAWLINE_{scope.name}_KEYS")
    }


def token_secrets() -> list[str]:
    return _listed("THAWLINE_TOKEN_SECRETS")


class Keys:
    def __init__(self) -> None:
        # Looking up a hash takes the same time however much of a key was right.
        self._scopes = {_hash(key): scope for key, scope in configured().items()}
        self.required = bool(self._scopes)

    def scope(self, key: str) -> Scope:
        return self._scopes.get(_hash(key), Scope.NONE) if self.required else Scope.ADMIN


def _listed(variable: str) -> list[str]:
    return os.environ.get(variable, "").replace(",", " ").split()


def _hash(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="surrogateescape")).digest()
