"""A notice says when only the profile changed, so that workers keep the user's history."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    column = sa.Column("profile_only", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("notices", column)
