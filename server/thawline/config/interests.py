"""How a user's interests are summed up, and how ranking responds when they change."""

from pydantic import Field

from thawline.config.base import Duration, Settings
from thawline.domain.clock import DAY


class InterestSettings(Settings):
    half_life: Duration = DAY
    """Of the recent profile. Ages count back from the user's latest event."""
    window_events: int = Field(100, ge=1, le=512)
    """The recent profile takes at most this many events."""
    window: Duration = 30 * DAY
    """The recent profile takes no event older than this."""
    long_half_life: Duration = 365 * DAY
    """Of the long-term profile."""
    false_alarms: float = Field(0.05, ge=0, le=0.5)
    """The share of ordinary histories in which the trained detector may find a sudden shift."""
    discount: float = Field(0.03, gt=0, le=1)
    """Multiplies the weight of events from before a sudden shift, for up to 20 events."""
    follow_shifts: bool = True
    """Strategies get that discount too, and not only the recent profile."""
