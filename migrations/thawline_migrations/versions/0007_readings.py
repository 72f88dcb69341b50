"""A language model's readings of stated interests."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "readings",
        sa.Column("digest", ID, primary_key=True),
        sa.Column("reader", ID, nullable=False),
        sa.Column("user_id", ID, nullable=False),
        sa.Column("reading", sa.Text, nullable=False),
        sa.Column("expire_time", sa.BigInteger, nullable=False),
    )
    op.create_index("readings_by_user", "readings", ["user_id"])
    op.create_index("readings_by_expiry", "readings", ["expire_time"])
