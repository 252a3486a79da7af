"""Record who approved a new ticket or a comment."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for table in ("tickets_tickets", "tickets_comments"):
        op.add_column(table, sa.Column("approved_by", sa.Text))
