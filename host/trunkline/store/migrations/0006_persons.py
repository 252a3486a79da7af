"""Persons, their credentials, standing approvals, and the order in which calls are exported."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    for table in ("host_calls", "host_approvals", "host_runs", "host_memories"):
        op.add_column(table, sa.Column("person", sa.Text))
        op.execute(f"UPDATE {table} SET person = principal")
    for table in ("host_results", "host_rates"):
        op.execute(f"ALTER TABLE {table} RENAME COLUMN principal TO person")
    op.create_index("host_calls_person", "host_calls", ["person", "started"])
    op.create_index("host_runs_person", "host_runs", ["person", "started"])
    op.create_index("host_memories_person", "host_memories", ["person"])

    op.add_column("host_calls", sa.Column("predates_persons", sa.Boolean))
    op.execute(
        "UPDATE host_calls SET predates_persons = TRUE"
        " WHERE holds IS NOT NULL OR replay_key IS NOT NULL"
    )
    _index_where_given("host_calls", "predates_persons", "principal")

    op.add_column("host_calls", sa.Column("position", sa.BigInteger))
    op.create_index("host_calls_position", "host_calls", ["position", "started"])
    op.create_table(
        "host_exports",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("last_position", sa.BigInteger, nullable=False),
    )

    for name in ("tool_key", "withdrawn_by"):
        op.add_column("host_approvals", sa.Column(name, sa.Text))
    for name in ("standing_until", "changed"):
        op.add_column("host_approvals", sa.Column(name, sa.DateTime))
    op.create_index("host_approvals_tool_key", "host_approvals", ["tool_key", "standing_until"])
    _index_where_given("host_approvals", "changed")

    op.create_table(
        "host_credentials",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("person", "kind", "name")),
        sa.Column("encrypted", sa.Text, nullable=False),
        sa.Column("updated", sa.DateTime, nullable=False),
        sa.Column("expires", sa.DateTime),
    )


def _index_where_given(table: str, name: str, *more: str) -> None:
    given = sa.column(name).is_not(None)
    op.create_index(
        f"{table}_{name}", table, [name, *more], sqlite_where=given, postgresql_where=given
    )
