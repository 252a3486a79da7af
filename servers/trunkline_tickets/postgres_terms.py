"""The PostgreSQL part of `TermIndex`. It is apart because SQLAlchemy's dialect loads slowly."""

from collections.abc import Sequence

import sqlalchemy as sa

from trunkline_common.search.fts5 import Ids, TermQuery
from trunkline_common.search.tsvector import TsvectorTable


class PostgresTerms(TsvectorTable):
    """The keyword index in PostgreSQL, as a source of ids for other queries."""

    def with_all(self, clauses: Sequence[Sequence[str]]) -> Ids:
        """Select the documents that hold one term of every clause."""
        conditions = [self._matches(TermQuery(clause)) for clause in clauses]
        return sa.select(self.table.c.rowid).where(*conditions)
