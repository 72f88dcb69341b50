"""The `[training]` table."""

from pydantic import Field

from thawline.config.base import Duration, Settings
from thawline.domain.clock import DAY


class TrainingSettings(Settings):
    auto: bool = True
    """Lets the server start trainings on its own."""
    budget: float = Field(600.0, gt=0)
    """Seconds for a whole training. A small log needs, and takes, far less."""
    max_events: int = Field(20_000_000, ge=1_000)
    """A longer log is sampled down to so many; to fewer on a short budget or in little memory."""
    grace: float = Field(60.0, gt=0)
    """A fit is stopped once it has taken 1.5 times its share of the budget, plus these seconds."""
    every: Duration = DAY
    """A model this old is replaced, if there are new events."""
    min_events: int = Field(100, ge=1)
    """New events that the server waits for before it trains early, or for the first time."""
    growth: float = Field(0.25, gt=0)
    """The server trains early once the log has grown by this share."""
    forget_within: Duration = 7 * DAY
    """No model that learnt from an erased user is kept for longer than this after the erasure."""
    held_out: int = Field(12_000, ge=100)
    """The most requests that are replayed to train blends and to check a new model."""
    tolerance: float = Field(0.1, ge=0, le=1)
    """A model stays out of service if it surely loses more than this share of held-out NDCG."""
    keep: int = Field(5, ge=1)
    """How many versions are kept to roll back to."""
    ray_address: str | None = None
    """A Ray cluster for fits and tuning trials, such as "auto". Needs the `ray` extra."""
