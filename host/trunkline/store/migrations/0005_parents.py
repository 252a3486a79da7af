"""The call that made a call, such as a workflow's for one of its steps."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("host_calls", sa.Column("parent", sa.Text))
