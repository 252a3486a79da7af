"""Records that recognise restricted files and folders. The next `index` fills the table."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "knowledge_marks",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("value", sa.Text, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("collection", sa.Text, nullable=False),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Index("knowledge_marks_by_path", "path"),
    )
