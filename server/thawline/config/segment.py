"""How Segment's and RudderStack's messages become events and profiles."""

from functools import cached_property

from pydantic import Field

from thawline.config.base import EventType, Settings
from thawline.domain.event_types import normalised


class EventMapping(Settings):
    type: EventType
    """Empty to pass the event over."""
    item: str = ""
    """The property that holds the item's id, in place of `item_properties`."""
    value: str = ""
    """The property that holds the value."""


class SegmentSettings(Settings):
    item_properties: tuple[str, ...] = Field(
        ("product_id", "item_id", "sku", "article_id", "video_id", "content_id"), min_length=1
    )
    """Properties that may hold an item's id. The first that a product has is taken."""
    events: dict[str, EventMapping] = Field(default_factory=dict)
    """Your own events by name, each with a `type`, and maybe the `item` and `value` properties."""
    traits: tuple[str, ...] = ()
    """The traits that are stored in profiles. `interests` becomes the user's stated interests."""

    def mapping(self, name: str) -> EventMapping | None:
        return self._normalised.get(normalised(name))

    @cached_property
    def _normalised(self) -> dict[str, EventMapping]:
        return {normalised(name): mapping for name, mapping in self.events.items()}
