"""When each file was read, which is unknown for earlier ones, and when the sample was removed."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("knowledge_files", sa.Column("read_at", sa.DateTime))
    op.create_table(
        "knowledge_sample_removals", sa.Column("removed_at", sa.DateTime, primary_key=True)
    )
