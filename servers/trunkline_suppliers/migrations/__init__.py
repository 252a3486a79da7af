"""The store's Alembic revisions."""
