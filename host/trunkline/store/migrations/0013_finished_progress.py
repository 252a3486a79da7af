"""An index by which a claim of progress passes over the identical calls that finished earlier."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0013", "0012"


def upgrade() -> None:
    name, given = "host_workflows_fingerprint", sa.column("fingerprint").is_not(None)
    op.drop_index(name, "host_workflows")
    op.create_index(
        name,
        "host_workflows",
        ["fingerprint", "finished", "ended", "arrived"],
        sqlite_where=given,
        postgresql_where=given,
    )
