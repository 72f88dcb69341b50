"""Runs inside the store's own transaction."""

from alembic import context

from thawline_migrations import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
