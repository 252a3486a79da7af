"""Watchlists and their entries."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "suppliers_watchlists",
        sa.Column("folded", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("edition", sa.Date, nullable=False),
        sa.Column("published", sa.Boolean, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
    )
    op.create_table(
        "suppliers_watchlist_entries",
        sa.Column("list", sa.Text, sa.ForeignKey("suppliers_watchlists.folded"), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("kind", sa.Text),
        sa.Column("aliases", sa.JSON, nullable=False),
        sa.Column("details", sa.Text, nullable=False),
    )
