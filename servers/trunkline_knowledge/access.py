"""Which collections a caller may read. The others are invisible to that caller."""

from dataclasses import dataclass
from typing import Self

import sqlalchemy as sa

from trunkline_common.errors import Code, Failure
from trunkline_common.server_kit.caller import Caller
from trunkline_knowledge.tables import collections


@dataclass(frozen=True, slots=True)
class Access:
    """The collections that one caller may read."""

    names: list[str]
    is_everything: bool
    """Whether these are all the collections, so that no filter is needed."""

    @classmethod
    def of(cls, conn: sa.Connection, caller: Caller, only: str | None = None) -> Self:
        rows = conn.execute(collections.select().order_by(collections.c.name)).all()
        names: list[str] = [row.name for row in rows if caller.has_scope(row.scope)]
        if only:
            listed = ", ".join(names) or "none"
            if not (names := [name for name in names if name.casefold() == only.casefold()]):
                raise Failure(Code.NO_DATA, f"No collection is named {only!r}. Yours: {listed}.")
        return cls(names, len(names) == len(rows))

    def covers(self, table: sa.Table) -> sa.ColumnElement[bool]:
        """Return a filter for the rows of `table` that are in these collections."""
        return sa.true() if self.is_everything else table.c.collection.in_(self.names)
