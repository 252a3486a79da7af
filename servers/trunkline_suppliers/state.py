"""Values that describe the whole store, such as the versions that tell a cache to rebuild."""

from typing import Literal
from uuid import uuid4

import sqlalchemy as sa

from trunkline_suppliers.tables import state

StateName = Literal["records", "decisions", "sample_removed"]
"""`records` changes with each import, and `decisions` with each status or cleared match."""

_READ = sa.select(state.c.value).where(state.c.name == sa.bindparam("name"))


def read_version(conn: sa.Connection, name: StateName) -> str | None:
    return conn.scalar(_READ, {"name": name})


def mark_changed(conn: sa.Connection, name: StateName) -> None:
    """A version is random, so that a restored backup cannot repeat one with other data."""
    conn.execute(state.delete().filter_by(name=name))
    conn.execute(state.insert().values(name=name, value=uuid4().hex))
