"""What outlives a process: the SQL log, and the model folders."""

from thawline.domain.model import Part
from thawline.store.columns import EventColumns
from thawline.store.housekeeping import NOTICE_LIFETIME
from thawline.store.models import ModelStore
from thawline.store.parts import UnusableModel, load_part, save_part
from thawline.store.store import Erasure, Store
from thawline.store.versions import PartInfo, Version

__all__ = [
    "NOTICE_LIFETIME",
    "Erasure",
    "EventColumns",
    "ModelStore",
    "Part",
    "PartInfo",
    "Store",
    "UnusableModel",
    "Version",
    "load_part",
    "save_part",
]
