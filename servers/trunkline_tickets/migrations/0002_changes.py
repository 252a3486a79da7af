"""A log of changed tickets, from which their vectors are updated."""

import sqlalchemy as sa
from alembic import op

from trunkline_common.search.changes import ChangeLog

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    existing = sa.select(sa.column("id", sa.Integer)).select_from(sa.table("tickets_tickets"))
    ChangeLog("tickets_changes").create(op.get_bind(), existing)
