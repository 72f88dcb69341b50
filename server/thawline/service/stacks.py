"""Names the plugin that a thread is stuck in."""

import sys
import traceback
from types import FrameType

from thawline.plugin import Plugin


def plugin_in(frame: FrameType | None) -> str:
    owners = (each.f_locals.get("self") for each, _line in traceback.walk_stack(frame))
    return next((owner.name for owner in owners if isinstance(owner, Plugin)), "")


def busy_plugins() -> list[str]:
    return sorted({plugin_in(frame) for frame in sys._current_frames().values()} - {""})
