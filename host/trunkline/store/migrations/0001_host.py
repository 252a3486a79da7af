"""The record and journal, approvals, pins, long results and rates."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "host_calls",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("started", sa.DateTime, nullable=False),
        *_required("principal", "tool", "status"),
        *_optional("tool_call_id", "server", "effect", "answer", "note", "approval_id"),
        sa.Column("arguments", sa.JSON),
        sa.Column("duration_ms", sa.Float),
        sa.Column("attempts", sa.Integer, nullable=False),
        *_optional("holds", "replay_key", "idempotency_value"),
        sa.Column("lease", sa.DateTime),
        sa.Column("result", sa.JSON),
    )
    op.create_index("host_calls_started", "host_calls", ["started"])
    for name in ("principal", "tool", "status"):
        op.create_index(f"host_calls_{name}", "host_calls", [name, "started"])
    for name in ("holds", "replay_key"):
        given = sa.column(name).is_not(None)
        op.create_index(
            f"host_calls_{name}", "host_calls", [name], sqlite_where=given, postgresql_where=given
        )
    op.create_table(
        "host_approvals",
        sa.Column("id", sa.Text, primary_key=True),
        *_required("fingerprint", "principal", "tool", "summary", "status"),
        sa.Column("arguments", sa.JSON, nullable=False),
        *(sa.Column(name, sa.DateTime, nullable=False) for name in ("asked", "expires")),
        sa.Column("decided", sa.DateTime),
        *_optional("decided_by", "reason", "call_id"),
    )
    op.create_index("host_approvals_fingerprint", "host_approvals", ["fingerprint"])
    op.create_index("host_approvals_status", "host_approvals", ["status", "expires"])
    op.create_table(
        "host_pins",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("server", "tool")),
        *_required("digest"),
        sa.Column("definition", sa.JSON, nullable=False),
        sa.Column("accepted", sa.DateTime, nullable=False),
        *_optional("accepted_by"),
    )
    op.create_table(
        "host_results",
        sa.Column("handle", sa.Text, primary_key=True),
        sa.Column("stored", sa.DateTime, nullable=False, index=True),
        *_required("principal", "text"),
    )
    op.create_table(
        "host_rates",
        sa.Column("principal", sa.Text, primary_key=True),
        sa.Column("full_at", sa.Double, nullable=False),
    )


def _required(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=False) for name in names]


def _optional(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text) for name in names]
