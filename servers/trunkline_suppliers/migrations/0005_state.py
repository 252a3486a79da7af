"""Add the store's state, the times of imports, and cleared matches."""

from uuid import uuid4

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "suppliers_state",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
    )
    # A new store must have no rows, or it could not be the target of a copy.
    op.execute(
        f"""INSERT INTO suppliers_state (name, value) SELECT 'records', '{uuid4().hex}'
        WHERE EXISTS (SELECT 1 FROM suppliers_suppliers)"""
    )
    op.create_table(
        "suppliers_imports",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("tenant", "kind", "file")),
        sa.Column("imported", sa.DateTime, nullable=False),
    )
    op.add_column("suppliers_watchlists", sa.Column("files", sa.Text))
    op.add_column("suppliers_watchlists", sa.Column("imported", sa.DateTime))
    required = ("folded_name", "name", "entry", "list", "listed_name", "decided_by", "reason")
    op.create_table(
        "suppliers_clearances",
        sa.Column("key", sa.Integer, primary_key=True),
        sa.Column("tenant", sa.Text),
        *(sa.Column(name, sa.Text, nullable=False) for name in required),
        sa.Column("decided", sa.DateTime, nullable=False),
        sa.Column("undone_by", sa.Text),
        sa.Column("undo_reason", sa.Text),
        sa.Column("undone", sa.DateTime),
    )
    # A match may be cleared for a name that is no supplier's.
    with op.batch_alter_table("suppliers_requests") as requests:
        requests.alter_column("supplier", existing_type=sa.Integer, nullable=True)
