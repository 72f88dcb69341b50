"""Where the server listens, and what it may use."""

import re
from typing import Self

from pydantic import Field, FilePath, field_validator, model_validator

from thawline.config.base import Settings


class ServerSettings(Settings):
    host: str = "127.0.0.1"
    """The address to listen on. Any but loopback needs API keys, client certificates or `open`."""
    port: int = Field(50051, ge=0, le=65535)
    """The gRPC port; 0 takes any free one."""
    http_port: int = Field(8080, ge=0, le=65535)
    """The port of HTTP calls, the console and `/metrics`; 0 takes any free one. Left unset, it
    moves to a free one if 8080 is taken."""
    workers: int = Field(1, ge=1, le=256)
    """Serving processes; one for each core is a good start."""
    user_cache_mb: int = Field(256, ge=1)
    """Memory in each worker for users' histories."""
    max_calls: int = Field(1000, ge=1)
    """Calls that a worker has in progress, or queued, before it answers RESOURCE_EXHAUSTED."""
    frozen_after: float = Field(20.0, ge=1)
    """Seconds without a heartbeat after which a worker is replaced."""
    max_connection_age: float = Field(300.0, ge=1, le=1_000_000)
    """Seconds after which a client is asked to reconnect, so that new replicas and workers get
    their share. Its calls in progress finish first."""
    open: bool = False
    """Listen beyond loopback with no credentials, so that anyone who connects has full access."""
    http_names: tuple[str, ...] = ()
    """Host names by which the HTTP port may be reached, besides `host` and localhost."""
    cors_origins: tuple[str, ...] = ()
    """Sites whose pages may call with a [token](browsers.md), such as `https://shop.example`."""
    tls_certificate: FilePath | None = None
    """A PEM certificate chain, which turns on TLS for both ports."""
    tls_key: FilePath | None = None
    """The certificate's PEM private key."""
    tls_client_ca: FilePath | None = None
    """A PEM authority that must have signed each client's certificate."""

    @field_validator("cors_origins")
    @classmethod
    def _check_origins(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        for origin in origins:
            if not re.fullmatch(r"[a-z][a-z\d+.-]*://[a-z\d.:_\[\]-]+", origin):
                raise ValueError(
                    f"{origin!r} is not an origin like https://shop.example: "
                    "in lower case, with no path, last slash or *"
                )
        return origins

    @model_validator(mode="after")
    def _check_tls(self) -> Self:
        if bool(self.tls_certificate) != bool(self.tls_key):
            raise ValueError("tls_certificate and tls_key go together")
        if self.tls_client_ca and not self.tls_key:
            raise ValueError("tls_client_ca needs tls_certificate and tls_key")
        return self

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"
