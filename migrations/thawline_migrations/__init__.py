"""Alembic migrations, which `Store.open` runs. A file `versions/NNNN_name.py` is revision NNNN."""

VERSION_TABLE = "thawline_version"
