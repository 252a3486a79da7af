"""Notifications that wait to be sent, and those that were."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "host_notifications",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("destination", sa.Text, nullable=False),
        sa.Column("once", sa.Text, index=True),
        sa.Column("event", sa.JSON, nullable=False),
        sa.Column("created", sa.DateTime, nullable=False, index=True),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("due", sa.DateTime),
    )
    op.create_index("host_notifications_due", "host_notifications", ["destination", "due"])
