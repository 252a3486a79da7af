"""What tells a retry from a separate write, a server from its key, and a new tool from a pin."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for name in ("retry_key", "batch", "follows", "clock", "write"):
        op.add_column("host_calls", sa.Column(name, sa.Text))
    for name in ("arrived", "ended"):
        op.add_column("host_calls", sa.Column(name, sa.DateTime))
    _index_where_given("host_calls", "retry_key", "ended")
    _index_where_given("host_calls", "follows")

    for name in ("fingerprint", "owner", "clock"):
        op.add_column("host_workflows", sa.Column(name, sa.Text))
    for name in ("arrived", "ended", "lease"):
        op.add_column("host_workflows", sa.Column(name, sa.DateTime))
    for name in ("keyed", "finished"):
        op.add_column("host_workflows", sa.Column(name, sa.Boolean))
    _index_where_given("host_workflows", "fingerprint")

    op.add_column("host_results", sa.Column("tool", sa.Text))
    op.add_column("host_pins", sa.Column("pending", sa.Boolean))

    servers = op.create_table(
        "host_servers",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("prefix", sa.Text, nullable=False),
        sa.Column("connection", sa.Text),
        sa.Column("address", sa.Text),
        sa.Column("formers", sa.JSON),
    )
    # Stored fingerprints and pins hold a server's key, so that key becomes its id.
    known = op.get_bind().execute(
        sa.text(
            "SELECT server, max(tool) FROM host_calls WHERE server IS NOT NULL"
            " AND (holds IS NOT NULL OR replay_key IS NOT NULL) GROUP BY server"
        )
    )
    prefixes = {name: tool.rpartition("__")[0] for name, tool in known}
    pinned = op.get_bind().scalars(sa.text("SELECT DISTINCT server FROM host_pins"))
    rows = [
        {"id": name, "name": name, "prefix": prefixes.get(name, name)}
        for name in {*prefixes, *pinned}
    ]
    op.bulk_insert(servers, rows)


def _index_where_given(table: str, name: str, *more: str) -> None:
    given = sa.column(name).is_not(None)
    op.create_index(
        f"{table}_{name}", table, [name, *more], sqlite_where=given, postgresql_where=given
    )
