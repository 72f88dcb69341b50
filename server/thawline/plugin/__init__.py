"""Everything that a plugin may import.

A strategy ranks items for a query, and a reranker reorders a ranking. The host does the rest:
eligibility, duplicates, deadlines, fallbacks, storage of fitted state and metrics.
"""

from thawline.domain.clock import DAY, HOUR, MINUTE, SECOND
from thawline.domain.errors import MissingExtra
from thawline.domain.event_types import standard_type
from thawline.domain.log import Item, Served
from thawline.domain.model import State
from thawline.domain.notes import MAX_APPEAL, Notes
from thawline.domain.records import IMPRESSION, PURCHASE, WATCH, Attribute
from thawline.plugin.arrays import (
    Flags,
    Floats,
    Ints,
    Vectors,
    compiled,
    compiled_in_place,
    read_only,
    writable,
)
from thawline.plugin.base import Host, Options, Plugin, Reranker, Strategy
from thawline.plugin.catalogue import GOOD_MATCH, Appeal, Catalogue, Likeness, Matches
from thawline.plugin.changes import Changes, Signal
from thawline.plugin.counters import Counters
from thawline.plugin.history import History, PastEvents
from thawline.plugin.llm.client import LlmClient, LlmOptions
from thawline.plugin.llm.endpoint import NoAnswer
from thawline.plugin.llm.text import json_objects, object_schema, quote
from thawline.plugin.query import Query
from thawline.plugin.ranking import Label, Ranking, text_of
from thawline.plugin.repeats import (
    contains,
    first_choices,
    is_first_choice,
    repeat_share,
    user_tag,
    user_tags,
)
from thawline.plugin.table import Table
from thawline.plugin.taste import Shift, Taste
from thawline.plugin.top_k import top_k
from thawline.plugin.training import Events, Example, TrainingData
from thawline.plugin.vectors import EXACT_ITEMS, VectorIndex

__all__ = [
    "DAY",
    "EXACT_ITEMS",
    "GOOD_MATCH",
    "HOUR",
    "IMPRESSION",
    "MAX_APPEAL",
    "MINUTE",
    "PURCHASE",
    "SECOND",
    "WATCH",
    "Appeal",
    "Attribute",
    "Catalogue",
    "Changes",
    "Counters",
    "Events",
    "Example",
    "Flags",
    "Floats",
    "History",
    "Host",
    "Ints",
    "Item",
    "Label",
    "Likeness",
    "LlmClient",
    "LlmOptions",
    "Matches",
    "MissingExtra",
    "NoAnswer",
    "Notes",
    "Options",
    "PastEvents",
    "Plugin",
    "Query",
    "Ranking",
    "Reranker",
    "Served",
    "Shift",
    "Signal",
    "State",
    "Strategy",
    "Table",
    "Taste",
    "TrainingData",
    "VectorIndex",
    "Vectors",
    "compiled",
    "compiled_in_place",
    "contains",
    "first_choices",
    "is_first_choice",
    "json_objects",
    "object_schema",
    "quote",
    "read_only",
    "repeat_share",
    "standard_type",
    "text_of",
    "top_k",
    "user_tag",
    "user_tags",
    "writable",
]
