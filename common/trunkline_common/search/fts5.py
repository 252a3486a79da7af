"""The keyword index in SQLite, which uses FTS5."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from trunkline_common.search.words import JOINERS

Ids = sa.Select[int]
"""A query that selects document ids."""


def count_ids(conn: sa.Connection, ids: Ids, at_most: int | None) -> int:
    counted = ids if at_most is None else ids.limit(at_most)
    return conn.execute(sa.select(sa.func.count()).select_from(counted.subquery())).scalar_one()


@dataclass(frozen=True, slots=True)
class TermQuery:
    """A match for documents that contain one term of `any_of`, or every term of `all_of`.

    A term with spaces is a phrase: its words must be adjacent and in order.
    """

    any_of: Sequence[str]
    all_of: Sequence[str] = ()

    def expression(self) -> str:
        choices = [f'"{term}"' for term in self.any_of]
        if self.all_of:
            choices.append("(" + " AND ".join(f'"{term}"' for term in self.all_of) + ")")
        return " OR ".join(choices)


class Fts5Table:
    """An FTS5 table of text that is already analysed: its tokenizer only splits at spaces.

    It keeps the terms it was given, so a document can be removed even after the analyser changed.
    """

    def __init__(self, name: str, weights: Mapping[str, float]) -> None:
        self._name, self._weights = name, weights
        self._table = sa.table(name, sa.column("rowid", sa.Integer), *map(sa.column, weights))

    def create(self, conn: sa.Connection) -> None:
        conn.exec_driver_sql(
            f"CREATE VIRTUAL TABLE {self._name} USING fts5({', '.join(self._weights)}, "
            f"""tokenize="ascii tokenchars '{JOINERS}'")"""
        )

    def insert(self, conn: sa.Connection, rows: Mapping[int, Mapping[str, list[str]]]) -> None:
        values = [
            {"rowid": id, **{field: " ".join(terms) for field, terms in fields.items()}}
            for id, fields in rows.items()
        ]
        conn.execute(self._table.insert(), values)

    def delete(self, conn: sa.Connection, ids: Sequence[int]) -> None:
        conn.execute(self._table.delete().where(self._table.c.rowid.in_(ids)))

    def frequencies(
        self, conn: sa.Connection, terms: Sequence[str], at_most: int
    ) -> dict[str, int]:
        """Count the documents that contain each term. Counting stops at `at_most`."""
        sql = f"SELECT count(*) FROM (SELECT 1 FROM {self._name}(?) LIMIT ?)"
        return {t: conn.exec_driver_sql(sql, (f'"{t}"', at_most)).scalar_one() for t in terms}

    def count(
        self, conn: sa.Connection, query: TermQuery, within: Ids | None, at_most: int | None = None
    ) -> int:
        return count_ids(conn, self._matching(query, within), at_most)

    def with_all(self, clauses: Sequence[TermQuery]) -> Ids:
        """Select the documents that match every clause."""
        expression = " AND ".join(f"({clause.expression()})" for clause in clauses)
        matches = sa.literal_column(self._name, sa.String).match(expression)
        return sa.select(self._table.c.rowid).where(matches)

    def as_row_filter(self, ids: Ids) -> Ids:
        """Rewrite a filter so that it is tested for each match, and not listed in advance."""
        column = ids.subquery().c[0]
        return sa.select(column).where(column == sa.literal_column(f"{self._name}.rowid"))

    def rank(
        self,
        conn: sa.Connection,
        terms: Sequence[str],
        within: Ids | None,
        limit: int,
        *,
        among: TermQuery | None = None,
        outside: TermQuery | None = None,
    ) -> list[tuple[int, float]]:
        """Return the best ids with their BM25 scores. In a tie, the newest comes first."""
        matching = self._matching(TermQuery(terms), None)
        if among:
            matching = matching.where(self._is_in(self._matching(among, None)))
        if outside:
            matching = matching.where(~self._is_in(self._matching(outside, None)))
        # This test comes last, because it may be the most expensive and SQLite keeps the order.
        if within is not None:
            matching = matching.where(self._is_in(within))
        cost = sa.func.bm25(sa.literal_column(self._name), *self._weights.values(), type_=sa.Float)
        labelled = cost.label("cost")
        best = matching.add_columns(labelled).order_by(labelled, self._table.c.rowid.desc())
        return [(id, -float(cost)) for id, cost in conn.execute(best.limit(limit))]

    def _matching(self, query: TermQuery, within: Ids | None) -> Ids:
        matches = sa.literal_column(self._name, sa.String).match(query.expression())
        ids = sa.select(self._table.c.rowid).select_from(self._table).where(matches).correlate(None)
        return ids if within is None else ids.where(self._is_in(within))

    def _is_in(self, ids: Ids) -> sa.ColumnElement[bool]:
        # The plus keeps SQLite from running the whole match again for each of the ids.
        return sa.literal_column(f"+{self._name}.rowid", sa.Integer).in_(ids)
