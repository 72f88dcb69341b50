"""Experiments, and what is kept of their lists."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
ROW_KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "experiments",
        sa.Column("name", ID, primary_key=True),
        sa.Column("definition", sa.Text, nullable=False),
        sa.Column("stop", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "list_totals",
        sa.Column("user_id", ID, primary_key=True),
        sa.Column("experiment", ID, primary_key=True),
        sa.Column("variant", ID, primary_key=True),
        sa.Column("lists", sa.BigInteger, nullable=False),
        sa.Column("slots", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "list_speeds",
        sa.Column("experiment", ID, primary_key=True),
        sa.Column("variant", ID, primary_key=True),
        sa.Column("bucket", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("lists", sa.BigInteger, nullable=False),
        sa.Column("degraded", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "credits",
        sa.Column("position", ROW_KEY, primary_key=True, autoincrement=False),
        sa.Column("experiment", ID, nullable=False),
        sa.Column("variant", ID, nullable=False),
        sa.Column("clicked", ID),
    )
