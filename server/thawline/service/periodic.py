"""Background work that must outlive its own failures."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from thawline.domain.errors import ThawlineError

log = logging.getLogger(__name__)


async def repeat(pause: float, work: Callable[[], Awaitable[object]]) -> None:
    last_failure = ""
    while True:
        await asyncio.sleep(pause)
        try:
            await work()
            last_failure = ""
        except Exception as error:
            if repr(error) != last_failure:
                log.error("%s", error, exc_info=not isinstance(error, ThawlineError))
            last_failure = repr(error)
