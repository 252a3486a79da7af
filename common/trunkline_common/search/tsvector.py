"""The keyword index in PostgreSQL.

A GIN index on a tsvector finds the documents. PostgreSQL's own ranking ignores how rare a term is,
so we compute the BM25 that SQLite uses, and both backends rank alike. Terms arrive already
analysed, so Chinese needs no parser.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, JSONB, TSQUERY, TSVECTOR

from trunkline_common.search.fts5 import Ids, TermQuery, count_ids

_K1, _B = 1.2, 0.75
_MAX_TERM_BYTES = 900_000
"""The limit on the total size of one document's distinct terms. A tsvector holds 1 MB."""


class TsvectorTable:
    """The PostgreSQL counterpart of `Fts5Table`, with the same methods."""

    def __init__(self, name: str, weights: Mapping[str, float]) -> None:
        self._name, self._weights = name, weights
        self.table = sa.Table(
            name,
            sa.MetaData(),
            sa.Column("rowid", sa.Integer, primary_key=True, autoincrement=False),
            *(sa.Column(field, sa.Text, nullable=False) for field in weights),
            sa.Column("terms", TSVECTOR, nullable=False),
            sa.Column("counts", JSONB, nullable=False),
            sa.Column("length", sa.Integer, nullable=False),
            sa.Index(f"{name}_terms", "terms", postgresql_using="gin"),
        )

    def create(self, conn: sa.Connection) -> None:
        self.table.create(conn)

    def insert(self, conn: sa.Connection, rows: Mapping[int, Mapping[str, list[str]]]) -> None:
        values: list[dict[str, Any]] = []
        for id_, fields in rows.items():
            counts: dict[str, float] = {}
            for field, terms in fields.items():
                for term, times in Counter(terms).items():
                    counts[term] = counts.get(term, 0) + times * self._weights[field]
            kept = _terms_that_fit(counts)
            texts = {field: " ".join(terms) for field, terms in fields.items()}
            length = sum(map(len, fields.values()))
            values.append(
                {"rowid": id_, "terms": _quoted(kept, " "), "counts": counts, "length": length}
                | texts
            )
        conn.execute(self.table.insert(), values)

    def delete(self, conn: sa.Connection, ids: Sequence[int]) -> None:
        conn.execute(self.table.delete().where(self.table.c.rowid.in_(ids)))

    def frequencies(
        self, conn: sa.Connection, terms: Sequence[str], at_most: int | None
    ) -> dict[str, int]:
        """Count the documents with each term, in one query. Each phrase takes one more."""
        single = [term for term in terms if " " not in term]
        each_term = sa.func.unnest(sa.literal(single, ARRAY(sa.Text))).column_valued(
            "term", joins_implicitly=True
        )
        matching = sa.select(self.table.c.rowid).where(
            self._matches_tsquery(sa.func.quote_literal(each_term))
        )
        counted = sa.select(sa.func.count()).select_from(
            matching.correlate_except(self.table).limit(at_most).subquery()
        )
        found = dict(conn.execute(sa.select(each_term, counted.scalar_subquery())).all())
        return {
            t: found[t] if t in found else self.count(conn, TermQuery([t]), None, at_most)
            for t in terms
        }

    def count(
        self, conn: sa.Connection, query: TermQuery, within: Ids | None, at_most: int | None = None
    ) -> int:
        return count_ids(conn, self._matching(query, within), at_most)

    def with_all(self, clauses: Sequence[TermQuery]) -> Ids:
        return sa.select(self.table.c.rowid).where(*map(self._matches, clauses))

    def as_row_filter(self, ids: Ids) -> Ids:
        """Return the filter unchanged: PostgreSQL's planner chooses how to apply it."""
        return ids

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
        c, term_counts = self.table.c, Counter(terms)
        total, mean = conn.execute(sa.select(sa.func.count(), sa.func.avg(c.length))).one()
        document_counts = self.frequencies(conn, list(term_counts), None)
        matching = self._matching(TermQuery(terms), within)
        if among:
            matching = matching.where(self._matches(among))
        if outside:
            matching = matching.where(~self._matches(outside))
        phrases = {
            t: self._matches(TermQuery([t])).label(f"p{n}")
            for n, t in enumerate(term_counts)
            if " " in t
        }
        # Appending an empty object decompresses the counts once per document, not once per term.
        counts = c.counts.concat(sa.cast({}, JSONB)).label("counts")
        found = matching.add_columns(counts, c.length, *phrases.values()).offset(0).subquery().c
        damping = _K1 * (1 - _B + _B * sa.cast(found.length, sa.Float) / float(mean or 1))
        parts: list[sa.ColumnElement[float]] = []
        for term, times in term_counts.items():
            frequency = sa.func.least(
                *(sa.cast(found.counts[word].astext, sa.Float) for word in term.split())
            )
            if term in phrases:
                frequency = sa.case((found[phrases[term].name], frequency))
            idf = max(
                math.log((total - document_counts[term] + 0.5) / (document_counts[term] + 0.5)),
                1e-6,
            )
            parts.append(
                sa.func.coalesce(times * idf * (_K1 + 1) * frequency / (frequency + damping), 0.0)
            )
        score = sum(parts[1:], parts[0]).label("score")
        best = sa.select(found.rowid, score).order_by(score.desc(), found.rowid.desc()).limit(limit)
        return [(id_, float(value)) for id_, value in conn.execute(best)]

    def _matching(self, query: TermQuery, within: Ids | None) -> Ids:
        ids = sa.select(self.table.c.rowid).where(self._matches(query))
        return ids if within is None else ids.where(self.table.c.rowid.in_(within))

    def _matches(self, query: TermQuery) -> sa.ColumnElement[bool]:
        single = [term for term in query.any_of if " " not in term]
        choices = [self._all_of([term]) for term in query.any_of if " " in term]
        if single:
            choices.append(self._matches_tsquery(_quoted(single, " | ")))
        if query.all_of:
            choices.append(self._all_of(query.all_of))
        return sa.or_(sa.false(), *choices)

    def _all_of(self, terms: Sequence[str]) -> sa.ColumnElement[bool]:
        """Positions in a tsvector stop at 16,383, so a phrase is looked for in the text."""
        fields = sa.func.concat_ws(" | ", "", *(self.table.c[field] for field in self._weights), "")
        phrase_tests = [sa.func.strpos(fields, f" {term} ") > 0 for term in terms if " " in term]
        return sa.and_(
            self._matches_tsquery(_quoted(" ".join(terms).split(), " & ")), *phrase_tests
        )

    def _matches_tsquery(self, query: object) -> sa.ColumnElement[bool]:
        return self.table.c.terms.bool_op("@@")(sa.cast(query, TSQUERY))


def _terms_that_fit(terms: Iterable[str]) -> list[str]:
    """Return the first terms, up to `_MAX_TERM_BYTES`. Each takes 4 bytes more than its text."""
    kept: list[str] = []
    size = 0
    for term in terms:
        size += len(term.encode()) + 4
        if size >= _MAX_TERM_BYTES:
            break
        kept.append(term)
    return kept


def _quoted(terms: Sequence[str], joiner: str) -> str:
    return joiner.join("'" + term.replace("\\", "\\\\").replace("'", "''") + "'" for term in terms)
