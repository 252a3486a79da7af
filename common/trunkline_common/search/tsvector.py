"""All of the index's SQL that only PostgreSQL understands.

Its full-text index finds the documents. Its own ranking knows nothing of how rare a word is, so
they are scored by the BM25 that SQLite uses, and both rank alike. Terms come already analysed,
which is why Chinese needs no parser.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, JSONB, TSQUERY, TSVECTOR

from trunkline_common.search.fts5 import Ids, Wanted, count

_K1, _B = 1.2, 0.75
_MOST_BYTES = 900_000
"""Of one document's distinct terms. A tsvector holds 1 MB."""


class TermTable:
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
            room = _MOST_BYTES
            kept = [term for term in counts if (room := room - len(term.encode()) - 4) > 0]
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
        """In one round trip, but for phrases."""
        single = [term for term in terms if " " not in term]
        asked = sa.func.unnest(sa.literal(single, ARRAY(sa.Text))).column_valued(
            "term", joins_implicitly=True
        )
        holding = sa.select(self.table.c.rowid).where(self._has(sa.func.quote_literal(asked)))
        counted = sa.select(sa.func.count()).select_from(
            holding.correlate_except(self.table).limit(at_most).subquery()
        )
        found = dict(conn.execute(sa.select(asked, counted.scalar_subquery())).all())
        return {
            t: found[t] if t in found else self.count(conn, Wanted([t]), None, at_most)
            for t in terms
        }

    def count(
        self, conn: sa.Connection, wanted: Wanted, within: Ids | None, at_most: int | None = None
    ) -> int:
        return count(conn, self._matching(wanted, within), at_most)

    def one_by_one(self, ids: Ids) -> Ids:
        """The planner chooses for itself."""
        return ids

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
        c, asked = self.table.c, Counter(terms)
        total, mean = conn.execute(sa.select(sa.func.count(), sa.func.avg(c.length))).one()
        holding = self.frequencies(conn, list(asked), None)
        matching = self._matching(Wanted(terms), within)
        matching = matching.where(self._holds(among)) if among else matching
        matching = matching.where(~self._holds(outside)) if outside else matching
        phrases = {
            t: self._holds(Wanted([t])).label(f"p{n}") for n, t in enumerate(asked) if " " in t
        }
        # The join with nothing unpacks the counts once for a document, and not once for each term.
        counts = c.counts.concat(sa.cast({}, JSONB)).label("counts")
        found = matching.add_columns(counts, c.length, *phrases.values()).offset(0).subquery().c
        damping = _K1 * (1 - _B + _B * sa.cast(found.length, sa.Float) / float(mean or 1))
        parts: list[sa.ColumnElement[float]] = []
        for term, times in asked.items():
            often = sa.func.least(
                *(sa.cast(found.counts[word].astext, sa.Float) for word in term.split())
            )
            if term in phrases:
                often = sa.case((found[phrases[term].name], often))
            rarity = max(math.log((total - holding[term] + 0.5) / (holding[term] + 0.5)), 1e-6)
            parts.append(
                sa.func.coalesce(times * rarity * (_K1 + 1) * often / (often + damping), 0.0)
            )
        score = sum(parts[1:], parts[0]).label("score")
        best = sa.select(found.rowid, score).order_by(score.desc(), found.rowid.desc()).limit(limit)
        return [(id_, float(value)) for id_, value in conn.execute(best)]

    def _matching(self, wanted: Wanted, within: Ids | None) -> Ids:
        ids = sa.select(self.table.c.rowid).where(self._holds(wanted))
        return ids if within is None else ids.where(self.table.c.rowid.in_(within))

    def _holds(self, wanted: Wanted) -> sa.ColumnElement[bool]:
        single = [term for term in wanted.some if " " not in term]
        choices = [self._all_of([term]) for term in wanted.some if " " in term]
        choices += [self._has(_quoted(single, " | "))] if single else []
        return sa.or_(sa.false(), *choices, *([self._all_of(wanted.every)] if wanted.every else []))

    def _all_of(self, terms: Sequence[str]) -> sa.ColumnElement[bool]:
        """Positions in a tsvector stop at 16,383, so a phrase is looked for in the text."""
        fields = sa.func.concat_ws(" | ", "", *(self.table.c[field] for field in self._weights), "")
        side_by_side = [sa.func.strpos(fields, f" {term} ") > 0 for term in terms if " " in term]
        return sa.and_(self._has(_quoted(" ".join(terms).split(), " & ")), *side_by_side)

    def _has(self, query: object) -> sa.ColumnElement[bool]:
        return self.table.c.terms.bool_op("@@")(sa.cast(query, TSQUERY))


def _quoted(terms: Sequence[str], joiner: str) -> str:
    return joiner.join("'" + term.replace("\\", "\\\\").replace("'", "''") + "'" for term in terms)
