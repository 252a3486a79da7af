"""The inode of each folder, and the target of each link. Indexing fills both tables."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "knowledge_folders",
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("machine", sa.Text, nullable=False),
        sa.Column("inodes", sa.JSON, nullable=False),
    )
    op.create_table(
        "knowledge_source_names",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("target", sa.Text, nullable=False),
    )
