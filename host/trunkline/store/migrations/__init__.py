"""Alembic revisions of the host's store."""
