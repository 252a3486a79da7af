"""Tickets, their comments and their index."""

import sqlalchemy as sa
from alembic import op

from trunkline_common.search.index import KeywordIndex

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "tickets_projects", sa.Column("folded", sa.Text, primary_key=True), *_required("name")
    )
    op.create_table(
        "tickets_counters",
        sa.Column("prefix", sa.Text, primary_key=True),
        sa.Column("last", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "tickets_tickets",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("folded_key", sa.Text, nullable=False, unique=True),
        *_required("key", "project", "title", "status", "folded_status", "stage"),
        *(sa.Column(name, sa.Text) for name in ("resolution", "priority", "reporter", "assignee")),
        *(sa.Column(name, sa.JSON, nullable=False) for name in ("labels", "links", "edited")),
        *(sa.Column(name, sa.DateTime) for name in ("created", "updated", "resolved")),
        sa.Column("tracker_updated", sa.DateTime),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("made_here", sa.Boolean, nullable=False),
        *_required("description"),
    )
    op.create_index("tickets_by_project", "tickets_tickets", ["project", "stage", "folded_status"])
    op.create_index("tickets_by_status", "tickets_tickets", ["folded_status"])
    op.create_index("tickets_by_created", "tickets_tickets", ["created"])
    op.create_table(
        "tickets_comments",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("ticket_id", sa.Integer, sa.ForeignKey("tickets_tickets.id"), nullable=False),
        sa.Column("author", sa.Text),
        sa.Column("created", sa.DateTime),
        *_required("body"),
    )
    op.create_index("tickets_comments_by_ticket", "tickets_comments", ["ticket_id"])
    op.create_table(
        "tickets_requests",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("ticket_id", sa.Integer, sa.ForeignKey("tickets_tickets.id"), nullable=False),
        *_required("fingerprint", "receipt"),
    )
    fields = ("key", "title", "labels", "description", "comments")
    KeywordIndex("tickets_index", dict.fromkeys(fields, 1)).create(op.get_bind())


def _required(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=False) for name in names]
