"""Runs with their moves and calls, memories, and workflows that wait."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("host_calls", sa.Column("run_id", sa.Text))
    given = sa.column("run_id").is_not(None)
    op.create_index(
        "host_calls_run_id", "host_calls", ["run_id"], sqlite_where=given, postgresql_where=given
    )
    op.create_table(
        "host_runs",
        sa.Column("id", sa.Text, primary_key=True),
        *_required(sa.Text, "conversation", "principal", "goal", "state"),
        *_required(sa.DateTime, "started", "updated"),
        *(sa.Column(name, sa.Text) for name in ("parent", "driver")),
        sa.Column("lease", sa.DateTime),
        *_required(sa.Text, "data"),
    )
    op.create_index("host_runs_started", "host_runs", ["started"])
    for name in ("conversation", "principal", "state", "parent"):
        op.create_index(f"host_runs_{name}", "host_runs", [name, "started"])
    op.create_table(
        "host_moves",
        sa.Column("run_id", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        *_required(sa.Text, "source", "target", "why"),
        *_required(sa.DateTime, "at"),
        *_required(sa.Integer, "ms", "tokens"),
    )
    op.create_table(
        "host_memories",
        sa.Column("id", sa.Text, primary_key=True),
        *_required(sa.Text, "principal", "text", "source"),
        sa.Column("project", sa.Text),
        *_required(sa.DateTime, "time", "used"),
        *_required(sa.Integer, "version"),
    )
    op.create_index("host_memories_principal", "host_memories", ["principal", "used"])
    op.create_table(
        "host_workflows",
        sa.Column("id", sa.Text, primary_key=True),
        *_required(sa.Text, "data"),
        *_required(sa.DateTime, "updated"),
    )


def _required(
    kind: type[sa.Text | sa.DateTime | sa.Integer], *names: str
) -> list[sa.schema.SchemaItem]:
    return [sa.Column[object](name, kind(), nullable=False) for name in names]  # pyright: ignore[reportArgumentType]
