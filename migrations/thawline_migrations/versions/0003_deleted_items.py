"""Deleted items lose their content."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    content = "title", "text", "attributes", "image_uri"
    items = sa.table("items", *map(sa.column, (*content, "deleted")))
    op.execute(items.update().where(items.c.deleted).values(dict.fromkeys(content, "")))
