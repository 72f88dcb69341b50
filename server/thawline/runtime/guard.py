"""Keeps other sites' pages from using a visitor's browser to reach the HTTP port."""

import re
from ipaddress import ip_address

from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from thawline.config.server import ServerSettings
from thawline.domain.errors import PermissionDenied
from thawline.domain.keys import Keys, Scope
from thawline.rpc.http import credentials

_UNKNOWN_HOST = "unknown Host; list it in server.http_names"
_CROSS_SITE = "cross-site requests are refused"


class Guard:
    def __init__(self, settings: ServerSettings) -> None:
        self._keys = Keys()
        self._origins = settings.cors_origins
        self._names = {name.lower() for name in ("localhost", *settings.http_names)}

    def check_call(self, request: Request) -> bool:
        """Refuses other sites, and says whether a listed site's page is calling."""
        # A page that rebinds a name has no key, so with keys any name will do.
        if not (self._keys.required or self._is_known_host(request)):
            raise PermissionDenied(_UNKNOWN_HOST)
        if not _is_cross_site(request):
            return False
        if request.headers.get("origin") not in self._origins:
            raise PermissionDenied(f"{_CROSS_SITE} unless the site is in server.cors_origins")
        return True

    async def console(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        return self._refusal(request) or await call_next(request)

    def _refusal(self, request: Request) -> Response | None:
        is_metrics = request.scope["path"] == "/metrics"
        any_host = is_metrics and self._keys.required  # scrapers use service names
        if not (any_host or self._is_known_host(request)):
            return PlainTextResponse(_UNKNOWN_HOST, 400)
        if _is_cross_site(request):
            return PlainTextResponse(_CROSS_SITE, 403)
        held = self._keys.scope(credentials(request).password)
        # Never 403, after which a browser would keep the key and not ask for another.
        if held is Scope.NONE or (held < Scope.ADMIN and not is_metrics):
            challenge = {"WWW-Authenticate": 'Basic realm="Thawline"'}
            wanted = "an API key" if is_metrics else "an admin key"
            return PlainTextResponse(f"give {wanted} as the password", 401, challenge)
        return None

    def _is_known_host(self, request: Request) -> bool:
        """A page can rebind a name of its own to this address, but cannot pose as an address."""
        host = re.sub(r":\d+$", "", request.headers.get("host", "")).strip("[]").lower()
        try:
            ip_address(host)
        except ValueError:
            return host in self._names
        return True


def _is_cross_site(request: Request) -> bool:
    """Following a link here is fine; nothing else that another site starts is."""
    headers = request.headers
    if request.method == "GET" and headers.get("sec-fetch-dest", "document") == "document":
        return False
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
