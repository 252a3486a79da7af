"""The searches for tools that search learns from."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "host_searches",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("person", sa.Text, nullable=False),
        sa.Column("client", sa.Text),
        sa.Column("run_id", sa.Text),
        sa.Column("query", sa.Text, nullable=False),
        sa.Column("searched", sa.DateTime, nullable=False),
        sa.Column("seen", sa.DateTime, nullable=False),
        sa.Column("open_until", sa.DateTime),
        sa.Column("found", sa.JSON, nullable=False),
        sa.Column("tools", sa.JSON, nullable=False),
        sa.Column("taught", sa.DateTime),
        sa.Column("vector", sa.LargeBinary),
    )
    op.create_index("host_searches_person", "host_searches", ["person", "searched"])
    op.create_index("host_searches_open", "host_searches", ["open_until"])
    op.create_index("host_searches_taught", "host_searches", ["taught", "searched", "id"])
