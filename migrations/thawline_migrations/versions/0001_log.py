"""The log and what surrounds it."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
ROW_KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "log",
        sa.Column("database_id", ID, primary_key=True),
        sa.Column("head", sa.BigInteger, nullable=False),
        sa.Column("item_count", sa.Integer, nullable=False),
        sa.Column("embedding_size", sa.Integer, nullable=False),
        sa.Column("erasure_position", sa.BigInteger, nullable=False),
        sa.Column("erasure_time", sa.BigInteger, nullable=False),
        sa.Column("newest_event_time", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "events",
        sa.Column("position", ROW_KEY, primary_key=True, autoincrement=False),
        sa.Column("user_id", ID, nullable=False),
        sa.Column("item", sa.Integer, nullable=False),
        sa.Column("type", ID, nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("value", sa.Double),
        sa.Column("request_id", ID, nullable=False),
        sa.Column("context", sa.Text, nullable=False),
        sa.Column("event_id", ID, nullable=False),
    )
    op.create_index("events_by_id", "events", ["event_id"], unique=True)
    op.create_index(
        "events_by_user", "events", ["user_id", "time", "position", "item", "type", "value"]
    )
    op.create_table(
        "items",
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("item_id", ID, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("categories", sa.Text, nullable=False),
        sa.Column("attributes", sa.Text, nullable=False),
        sa.Column("hidden", sa.Boolean, nullable=False),
        sa.Column("publish_time", sa.BigInteger),
        sa.Column("expire_time", sa.BigInteger),
        sa.Column("embedding", sa.LargeBinary, nullable=False),
        sa.Column("image_uri", sa.Text, nullable=False),
        sa.Column("bare", sa.Boolean, nullable=False),
        sa.Column("deleted", sa.Boolean, nullable=False),
        sa.Column("added_time", sa.BigInteger, nullable=False),
        sa.Column("first_event_time", sa.BigInteger),
        sa.Column("position", sa.BigInteger, nullable=False),
    )
    op.create_index("items_by_id", "items", ["item_id"], unique=True)
    op.create_index("items_by_position", "items", ["position"])
    op.create_table(
        "users",
        sa.Column("user_id", ID, primary_key=True),
        sa.Column("unit", ID, nullable=False),
        sa.Column("profile", sa.Text, nullable=False),
        sa.Column("interests", sa.Text, nullable=False),
    )
    op.create_table(
        "aliases",
        sa.Column("alias", ID, primary_key=True),
        sa.Column("user_id", ID, nullable=False),
    )
    op.create_index("aliases_by_user", "aliases", ["user_id"])
    op.create_table(
        "notices",
        sa.Column("position", ROW_KEY, primary_key=True, autoincrement=False),
        sa.Column("user_id", ID, nullable=False),
        sa.Column("erased", sa.Boolean, nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "served",
        sa.Column("position", ROW_KEY, primary_key=True, autoincrement=False),
        sa.Column("strategy", ID, nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("items", sa.LargeBinary, nullable=False),
        sa.Column("views", sa.LargeBinary, nullable=False),
    )
    op.create_index("served_by_time", "served", ["time"])
    op.create_table(
        "tombstones",
        sa.Column("digest", ID, primary_key=True),
        sa.Column("time", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "fingerprints",
        sa.Column("position", ROW_KEY, primary_key=True, autoincrement=False),
        sa.Column("token", ID, nullable=False),
    )
    op.create_table(
        "enrolments",
        sa.Column("experiment", ID, primary_key=True),
        sa.Column("user_id", ID, primary_key=True),
        sa.Column("variant", ID, nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("interactions", sa.Integer, nullable=False),
    )
    op.create_index("enrolments_by_user", "enrolments", ["user_id"])
    op.create_table(
        "budgets",
        sa.Column("name", ID, primary_key=True),
        sa.Column("day", ID, primary_key=True),
        sa.Column("spent", sa.Double, nullable=False),
    )
    op.create_table(
        "settings",
        sa.Column("name", ID, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
    )
    op.create_table(
        "exposures",
        sa.Column("id", ROW_KEY, primary_key=True),
        sa.Column("writer", ID, nullable=False),
        sa.Column("request_id", ID, nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("user_id", ID, nullable=False),
        sa.Column("items", sa.LargeBinary, nullable=False),
        sa.Column("placement", ID, nullable=False),
        sa.Column("route", ID, nullable=False),
        sa.Column("strategy", ID, nullable=False),
        sa.Column("model", ID, nullable=False),
        sa.Column("degraded", sa.Boolean, nullable=False),
        sa.Column("latency", sa.Double, nullable=False),
        sa.Column("interactions", sa.Integer, nullable=False),
        sa.Column("experiment", ID, nullable=False),
        sa.Column("variant", ID, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("exposures_by_time", "exposures", ["time"])
    op.create_index("exposures_by_user", "exposures", ["user_id"])
