"""What outlives a process: the SQL log, and the model folders."""

from thawline.store.columns import EventColumns
from thawline.store.housekeeping import NOTICE_LIFETIME
from thawline.store.stats import Stats
from thawline.store.store import Erasure, Store

__all__ = ["NOTICE_LIFETIME", "Erasure", "EventColumns", "Stats", "Store"]
