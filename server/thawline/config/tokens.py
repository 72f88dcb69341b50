"""What a browser or an app may do with a user's token."""

from pydantic import Field

from thawline.config.base import Duration, EventType, Settings
from thawline.domain.clock import HOUR
from thawline.domain.event_types import ORDERING, SYNONYMS, standard_type

# Orders decide experiments and best sellers, so they are for the backend to report.
_NOT_ORDERS = frozenset(SYNONYMS) - set(ORDERING)


class TokenSettings(Settings):
    placements: tuple[str, ...] = ("default", "similar")
    """The placements that a token may ask for."""
    event_types: tuple[EventType, ...] | None = None
    """The types that a token may record. Unset, every standard one but `purchase`, `return` and
    `cancel_order`."""
    max_lifetime: Duration = HOUR
    """A token that expires later than this from now is refused."""
    rate_limit: int = Field(600, ge=1)
    """Lists and events a minute for one user, in each worker."""

    def allows(self, event_type: str) -> bool:
        allowed = _NOT_ORDERS if self.event_types is None else map(standard_type, self.event_types)
        return standard_type(event_type) in allowed
