"""The tables. A change here needs a migration, and a test holds the two together."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
)

metadata = MetaData()

# Ids are compared as bytes, whatever the database's locale.
Id = Text().with_variant(Text(collation="C"), "postgresql")
# SQLite keys its rows directly only by a column declared INTEGER, which has 64 bits there.
RowKey = BigInteger().with_variant(Integer(), "sqlite")


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


# One row.
log = Table(
    "log",
    metadata,
    _key("database_id", Id),
    _required("head", BigInteger),
    _required("item_count", Integer),
    _required("embedding_size", Integer),
    _required("erasure_position", BigInteger),
    _required("erasure_time", BigInteger),
    _required("newest_event_time", BigInteger),
)

events = Table(
    "events",
    metadata,
    _key("position", RowKey),
    _required("user_id", Id),  # after aliases: a merge rewrites it
    _required("item", Integer),
    _required("type", Id),
    _required("time", BigInteger),
    Column("value", Double),
    _required("request_id", Id),
    _required("context", Text),  # JSON, or empty
    _required("event_id", Id),
    Column("order_id", Id, nullable=False, server_default=""),
    Index("events_by_id", "event_id", unique=True),
    # Holds whole histories in order, so that loading a user reads neighbouring pages only.
    Index("events_by_user", "user_id", "time", "position", "item", "type", "value"),
)

# In the order of `Item`'s fields.
items = Table(
    "items",
    metadata,
    _key("number", Integer),
    _required("item_id", Id),
    _required("title", Text),
    _required("text", Text),
    _required("categories", Text),  # JSON, or empty
    _required("attributes", Text),  # JSON, or empty
    _required("hidden", Boolean),
    Column("publish_time", BigInteger),
    Column("expire_time", BigInteger),
    _required("embedding", LargeBinary),
    _required("image_uri", Text),
    _required("bare", Boolean),
    _required("deleted", Boolean),
    _required("added_time", BigInteger),
    Column("first_event_time", BigInteger),
    _required("position", BigInteger),
    _required("notes", Text),  # JSON, or empty
    Index("items_by_id", "item_id", unique=True),
    Index("items_by_position", "position"),
)

# Only users who were upserted or merged into have a row.
users = Table(
    "users",
    metadata,
    _key("user_id", Id),
    _required("unit", Id),
    _required("profile", Text),  # JSON, or empty
    _required("interests", Text),  # JSON, or empty
)

aliases = Table(
    "aliases",
    metadata,
    _key("alias", Id),
    _required("user_id", Id),  # never itself an alias
    Index("aliases_by_user", "user_id"),
)

# Tells workers to drop a cached user, or only to read their profile again.
notices = Table(
    "notices",
    metadata,
    _key("position", RowKey),
    _required("user_id", Id),
    _required("erased", Boolean),
    _required("time", BigInteger),
    Column("profile_only", Boolean, nullable=False, server_default=false()),
)

served = Table(
    "served",
    metadata,
    _key("position", RowKey),
    _required("strategy", Id),
    _required("time", BigInteger),
    _required("items", LargeBinary),  # little-endian int32
    _required("views", LargeBinary),  # little-endian float64
    Index("served_by_time", "time"),
)

# Keyed hashes of erased user ids and event ids, and of orders that were reversed.
tombstones = Table("tombstones", metadata, _key("digest", Id), _required("time", BigInteger))

fingerprints = Table("fingerprints", metadata, _key("position", RowKey), _required("token", Id))

enrolments = Table(
    "enrolments",
    metadata,
    _key("experiment", Id),
    _key("user_id", Id),
    _required("variant", Id),
    _required("time", BigInteger),
    _required("interactions", Integer),
    Index("enrolments_by_user", "user_id"),
)

# What a language model made of stated interests.
readings = Table(
    "readings",
    metadata,
    _key("digest", Id),
    _required("reader", Id),
    _required("user_id", Id),  # who stated it first; a merge leaves it, and erasure follows aliases
    _required("reading", Text),  # JSON, or empty while it is being made
    _required("expire_time", BigInteger),
    Index("readings_by_user", "user_id"),
    Index("readings_by_expiry", "expire_time"),
)

budgets = Table("budgets", metadata, _key("name", Id), _key("day", Id), _required("spent", Double))

settings = Table("settings", metadata, _key("name", Id), _required("value", Text))

# After `id` and `writer`, in the order of `Exposure`'s fields.
exposures = Table(
    "exposures",
    metadata,
    Column("id", RowKey, primary_key=True),
    _required("writer", Id),
    _required("request_id", Id),
    _required("time", BigInteger),
    _required("user_id", Id),
    _required("items", LargeBinary),
    _required("placement", Id),
    _required("route", Id),
    _required("strategy", Id),
    _required("model", Id),
    _required("degraded", Boolean),
    _required("latency", Double),
    _required("interactions", Integer),
    _required("experiment", Id),
    _required("variant", Id),
    Column("sources", LargeBinary),  # null in lists from before they were recorded
    Column("participations", Text, nullable=False, server_default=""),  # JSON, or empty
    Column("teams", Text, nullable=False, server_default=""),
    Index("exposures_by_user", "user_id"),
    Index("exposures_by_time", "time"),
    sqlite_autoincrement=True,
)

experiments = Table(
    "experiments",
    metadata,
    _key("name", Id),
    _required("definition", Text),  # JSON
    _required("stop", BigInteger),  # its end, or when it left the config
    Column("history", Text, nullable=False, server_default=""),  # JSON, or empty
)

# A merge leaves these rows alone, and readers follow the alias.
list_totals = Table(
    "list_totals",
    metadata,
    _key("user_id", Id),
    _key("experiment", Id),
    _key("variant", Id),
    _required("lists", BigInteger),
    _required("slots", BigInteger),
)

# A histogram of latency, over the lists where the variants differ.
list_speeds = Table(
    "list_speeds",
    metadata,
    _key("experiment", Id),
    _key("variant", Id),
    _key("bucket", Integer),
    _required("lists", BigInteger),
    _required("degraded", BigInteger),
)

# The events that came from an experiment's lists.
credits = Table(
    "event_credits",
    metadata,
    _key("position", RowKey),
    _key("experiment", Id),
    _required("variant", Id),
    Column("clicked", Id),  # names the list and item, if the event is a sign of interest
)


def _totals(name: str, key: list[Column[Any]], *sums: str) -> Table:
    """Sums for each period of `width` microseconds that starts at `time`."""
    period = _key("width", BigInteger), _key("time", BigInteger)
    columns = *period, *key, *(_required(each, Double) for each in sums)
    return Table(name, metadata, *columns, sqlite_with_rowid=False)


_OUTCOMES = "shown", "clicks", "conversions", "value"

route_traffic = _totals(
    "route_traffic",
    [_key(name, Id) for name in ("placement", "route", "strategy", "maturity")],
    "lists",
    "degraded",
)

source_traffic = _totals(
    "source_traffic", [_key(name, Id) for name in ("placement", "route", "source")], *_OUTCOMES
)

item_traffic = _totals("item_traffic", [_key("item", Integer)], *_OUTCOMES)

# In the order of `traffic.credits.Credit`'s fields.
traffic_credits = Table(
    "traffic_credits",
    metadata,
    _key("position", RowKey),
    _required("time", BigInteger),
    _required("placement", Id),
    _required("route", Id),
    _required("source", Id),
    _required("item", Integer),
    Column("click", BigInteger),
    _required("conversions", Integer),
    _required("value", Double),
    Index("traffic_credits_by_click", "click"),
    Index("traffic_credits_by_time", "conversions", "time"),
)

TRAFFIC = route_traffic, source_traffic, item_traffic, traffic_credits
"""On SQLite these are filled in the exposures' file."""
