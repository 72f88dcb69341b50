from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from thawline.cli.shared import ConfigPath, load_config

if TYPE_CHECKING:
    from thawline.config.server import ServerSettings


def serve(
    *,
    host: str | None = None,
    port: int | None = None,
    workers: int | None = None,
    http_port: int | None = None,
    open: Annotated[bool | None, Parameter(negative="")] = None,
    config: ConfigPath = None,
) -> None:
    """Serve recommendations over gRPC and HTTP, with the console and /metrics.

    Parameters
    ----------
    host
        The address to listen on; 127.0.0.1 by default.
    port
        The gRPC port; 50051 by default, and 0 takes any free one.
    workers
        Serving processes; 1 by default.
    http_port
        The HTTP port; 0 takes any free one. By default 8080, or a free one if that is taken.
    open
        Listen beyond loopback with no credentials.
    """
    from pydantic import ValidationError

    from thawline.config import DEFAULT_FILE
    from thawline.config.base import refusal
    from thawline.runtime import logs, supervisor

    loaded = load_config(config)
    flags = {"host": host, "port": port, "workers": workers, "http_port": http_port, "open": open}
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        settings = loaded.server.model_validate(
            loaded.server.model_dump(exclude_unset=True) | given
        )
    except ValidationError as error:
        raise refusal(error) from None
    logs.configure(loaded)
    supervisor.serve(config or DEFAULT_FILE, settings, _announce)


def _announce(settings: "ServerSettings") -> None:
    console = f"http{'s' if settings.tls_key else ''}://{settings.address(settings.http_port)}"
    print(f"Serving gRPC on {settings.address(settings.port)}, console on {console}", flush=True)
