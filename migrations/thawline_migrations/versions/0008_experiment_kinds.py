"""A list can count for several experiments, and each experiment keeps what it has served."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
ROW_KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    for table, column in (
        ("exposures", "participations"),
        ("exposures", "teams"),
        ("experiments", "history"),
    ):
        op.add_column(table, sa.Column(column, sa.Text, nullable=False, server_default=""))
    op.create_table(
        "event_credits",
        sa.Column("position", ROW_KEY, primary_key=True, autoincrement=False),
        sa.Column("experiment", ID, primary_key=True),
        sa.Column("variant", ID, nullable=False),
        sa.Column("clicked", ID),
    )
    op.execute(
        "INSERT INTO event_credits SELECT position, experiment, variant, clicked FROM credits"
    )
    op.drop_table("credits")
