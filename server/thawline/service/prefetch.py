"""After a write about a user, slow plugins get a head start on that user's next request."""

from collections.abc import Mapping

from thawline.domain import clock
from thawline.pipeline import Engine, Request
from thawline.state import User


def wanted(engine: Engine) -> bool:
    return any(getattr(node.plugin, "prefetches", False) for node in engine.nodes.values())


async def prefetch(engine: Engine, user: User, context: Mapping[str, str]) -> None:
    now = clock.now()
    for name, placement in engine.config.placements.items():
        request = Request(user.user_id, placement=name, context=context, prefetch=True)
        if assigned := engine.assigner.assign(request, user, now):
            placement = assigned.placement
        for node in engine.beneath(placement.route(user.history.count).use):
            if node.plugin.prefetches:
                await engine.begin(request, placement, user, now).rank(node.name)
