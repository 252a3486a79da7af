"""Record who asked for a decision, beside who made it."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("suppliers_approvals", sa.Column("asked_by", sa.Text))
    op.add_column("suppliers_suppliers", sa.Column("status_asked_by", sa.Text))
    op.add_column("suppliers_clearances", sa.Column("asked_by", sa.Text))
    op.add_column("suppliers_clearances", sa.Column("undo_asked_by", sa.Text))
