"""Each listed item's source, and running totals of lists, clicks and conversions."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
ROW_KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _columns(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False, autoincrement=False) for name in names]


def _create_totals(name: str, key: list[sa.Column[Any]], sums: list[sa.Column[Any]]) -> None:
    key = [*_columns(sa.BigInteger, "width", "time"), *key]
    primary = sa.PrimaryKeyConstraint(*(column.name for column in key))
    op.create_table(name, *key, *sums, primary, sqlite_with_rowid=False)


def _outcomes() -> list[sa.Column[Any]]:
    return _columns(sa.Double, "shown", "clicks", "conversions", "value")


def upgrade() -> None:
    op.add_column("exposures", sa.Column("sources", sa.LargeBinary))
    _create_totals(
        "route_traffic",
        _columns(ID, "placement", "route", "strategy", "maturity"),
        _columns(sa.Double, "lists", "degraded"),
    )
    _create_totals("source_traffic", _columns(ID, "placement", "route", "source"), _outcomes())
    _create_totals("item_traffic", _columns(sa.Integer, "item"), _outcomes())
    op.create_table(
        "traffic_credits",
        sa.Column("position", ROW_KEY, primary_key=True, autoincrement=False),
        *_columns(sa.BigInteger, "time"),
        *_columns(ID, "placement", "route", "source"),
        *_columns(sa.Integer, "item"),
        sa.Column("click", sa.BigInteger),
        *_columns(sa.Integer, "conversions"),
        *_columns(sa.Double, "value"),
    )
    op.create_index("traffic_credits_by_click", "traffic_credits", ["click"])
    op.create_index("traffic_credits_by_time", "traffic_credits", ["conversions", "time"])
