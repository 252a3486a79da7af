"""Indexes that answer two filters on calls at once, without reading the rows."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name, other in (("principal", "tool"), ("tool", "status")):
        op.drop_index(f"host_calls_{name}", "host_calls")
        op.create_index(f"host_calls_{name}", "host_calls", [name, "started", other])
    op.create_index("host_calls_principal_status", "host_calls", ["principal", "status", "started"])
