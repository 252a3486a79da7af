"""The desk's Alembic revisions."""
