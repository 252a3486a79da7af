"""The calls that code has made, from which it goes on, and how long unfinished work is kept."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("host_workflows", sa.Column("kept_until", sa.DateTime))
    op.create_table(
        "host_code_calls",
        sa.Column("progress_id", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("data", sa.Text, nullable=False),
    )
