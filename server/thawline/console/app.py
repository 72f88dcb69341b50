"""The routes, and how a page's figures become HTML."""

import asyncio
import zlib
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import jinja2
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from thawline.console import experiments, items, models, overview, playground
from thawline.console.axis import Axis
from thawline.console.notices import notices
from thawline.domain import clock
from thawline.domain.errors import InvalidInput, NotFound, ThawlineError, Unavailable
from thawline.service import Service

Page = Callable[[Service, Request], Awaitable[dict[str, Any]]]

_PAGES: list[tuple[str, Page, str]] = [
    ("/", overview.page, "overview"),
    ("/playground", playground.page, "playground"),
    ("/items", items.index, "items"),
    ("/item", items.page, "item"),
    ("/experiments", experiments.index, "experiments"),
    ("/experiments/{name}", experiments.page, "experiment"),
    ("/models", models.page, "models"),
]
_STATUS = {InvalidInput: 400, NotFound: 404}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

_FOLDER = Path(__file__).parent
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["as"] = lambda value, spec: "–" if value is None else format(value, spec)
_TEMPLATES.filters["tone"] = lambda name: f"series-{zlib.crc32(name.encode()) % 7}"
_TEMPLATES.filters["utc"] = lambda time, spec="%Y-%m-%d %H:%M": f"{clock.to_datetime(time):{spec}}"
_TEMPLATES.globals["axis_covering"] = Axis.covering


def create_app(service: Service) -> Starlette:
    def route(path: str, page: Page, template: str) -> Route:
        async def respond(request: Request) -> Response:
            try:
                if service.reloader.tailer.cut_off and page is not playground.page:
                    raise Unavailable("this page needs the database; the playground works without")
                name, context = template, await page(service, request)
            except ThawlineError as error:
                name, context = "error", {"error": error}
            failure = context.setdefault("error", None)
            status = _STATUS.get(type(failure), 503) if failure else 200
            context |= {
                "path": path,
                "model": service.engine.model,
                "is_empty": not len(service.engine.catalogue),
                "notices": await notices(service),
            }
            html = await asyncio.to_thread(_render, name, context)
            return HTMLResponse(html, status, _HEADERS)

        return Route(path, respond)

    static = Mount("/static", StaticFiles(directory=_FOLDER / "static"))
    return Starlette(routes=[*(route(*each) for each in _PAGES), static])


def _render(name: str, context: dict[str, Any]) -> str:
    return _TEMPLATES.get_template(f"{name}.html").render(context)
