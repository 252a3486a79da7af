"""The console's sessions, its forms that wait for approval, and requests to stop a run."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "host_sessions",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("person", sa.Text, index=True),
        sa.Column("principal", sa.Text),
        sa.Column("data", sa.JSON),
        sa.Column("expires", sa.DateTime, nullable=False, index=True),
    )
    op.create_table(
        "host_forms",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("person", sa.Text, nullable=False, index=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("principal", "tool", "key")),
        sa.Column("request", sa.Text, nullable=False),
        sa.Column("arguments", sa.Text),
        sa.Column("approval_id", sa.Text, nullable=False, index=True),
        sa.Column("updated", sa.DateTime, nullable=False),
        sa.Column("lease", sa.DateTime),
        sa.Column("result", sa.JSON),
    )
    op.add_column("host_runs", sa.Column("stop_requested", sa.DateTime))
