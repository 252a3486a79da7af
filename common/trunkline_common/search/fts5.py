"""All of the index's SQL that only SQLite understands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from trunkline_common.search.words import JOINERS

Ids = sa.Select[int]


def count(conn: sa.Connection, ids: Ids, at_most: int | None) -> int:
    counted = ids if at_most is None else ids.limit(at_most)
    return conn.execute(sa.select(sa.func.count()).select_from(counted.subquery())).scalar_one()


@dataclass(frozen=True, slots=True)
class Wanted:
    """The documents that hold one term of `some`, or else every term of `every`.

    A term with spaces is a phrase: its words, side by side.
    """

    some: Sequence[str]
    every: Sequence[str] = ()

    def expression(self) -> str:
        choices = [f'"{term}"' for term in self.some]
        if self.every:
            choices.append("(" + " AND ".join(f'"{term}"' for term in self.every) + ")")
        return " OR ".join(choices)


class TermTable:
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
        """How many documents hold each term. Counting stops at `at_most`."""
        counting = f"SELECT count(*) FROM (SELECT 1 FROM {self._name}(?) LIMIT ?)"
        return {t: conn.exec_driver_sql(counting, (f'"{t}"', at_most)).scalar_one() for t in terms}

    def count(
        self, conn: sa.Connection, wanted: Wanted, within: Ids | None, at_most: int | None = None
    ) -> int:
        return count(conn, self._matching(wanted, within), at_most)

    def one_by_one(self, ids: Ids) -> Ids:
        """The same filter, asked for each match instead of being listed first."""
        column = ids.subquery().c[0]
        return sa.select(column).where(column == sa.literal_column(f"{self._name}.rowid"))

    def rank(
        self,
        conn: sa.Connection,
        terms: Sequence[str],
        within: Ids | None,
        limit: int,
        *,
        among: Wanted | None = None,
        outside: Wanted | None = None,
    ) -> list[tuple[int, float]]:
        """The best ids with their BM25 scores; of equals, the newest first."""
        matching = self._matching(Wanted(terms), None)
        if among:
            matching = matching.where(self._is_in(self._matching(among, None)))
        if outside:
            matching = matching.where(~self._is_in(self._matching(outside, None)))
        # Last, because it may be the dearest test and SQLite keeps their order.
        if within is not None:
            matching = matching.where(self._is_in(within))
        cost = sa.func.bm25(sa.literal_column(self._name), *self._weights.values(), type_=sa.Float)
        labelled = cost.label("cost")
        best = matching.add_columns(labelled).order_by(labelled, self._table.c.rowid.desc())
        return [(id, -float(cost)) for id, cost in conn.execute(best.limit(limit))]

    def _matching(self, wanted: Wanted, within: Ids | None) -> Ids:
        matches = sa.literal_column(self._name, sa.String).match(wanted.expression())
        ids = sa.select(self._table.c.rowid).select_from(self._table).where(matches).correlate(None)
        return ids if within is None else ids.where(self._is_in(within))

    def _is_in(self, ids: Ids) -> sa.ColumnElement[bool]:
        # The plus keeps SQLite from running the whole match again for each of the ids.
        return sa.literal_column(f"+{self._name}.rowid", sa.Integer).in_(ids)
