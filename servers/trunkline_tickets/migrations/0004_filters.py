"""Indexes for the filters, a table of labels, and what `status` and `remove-sample` remember."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for column in ("priority", "resolution", "assignee"):
        op.create_index(f"tickets_by_{column}", "tickets_tickets", [column, "project"])
    op.create_index("tickets_by_status_text", "tickets_tickets", ["status", "project"])
    op.add_column("tickets_projects", sa.Column("imported_from", sa.Text))
    op.add_column("tickets_projects", sa.Column("imported_at", sa.DateTime))
    op.create_table("tickets_flags", sa.Column("name", sa.Text, primary_key=True))
    labels = op.create_table(
        "tickets_labels",
        sa.Column("ticket_id", sa.Integer, sa.ForeignKey("tickets_tickets.id"), nullable=False),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("project", sa.Text, nullable=False),
    )
    op.create_index("tickets_labels_by_ticket", "tickets_labels", ["ticket_id"])
    columns: list[sa.ColumnClause[Any]] = [
        sa.column("id", sa.Integer),
        sa.column("project", sa.Text),
        sa.column("labels", sa.JSON),
    ]
    stored = op.get_bind().execute(sa.table("tickets_tickets", *columns).select()).all()
    rows = [
        {"ticket_id": row.id, "label": label, "project": row.project}
        for row in stored
        for label in dict.fromkeys(row.labels)
    ]
    if rows:
        op.get_bind().execute(labels.insert(), rows)
