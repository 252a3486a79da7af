"""The client that made a call, and the names under which two IDEs had one server."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("host_calls", sa.Column("client", sa.Text))
    op.add_column("host_servers", sa.Column("merged_with", sa.JSON))
