"""A stored keyword index, ranked by BM25. It changes in the same transaction as its documents."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING

import sqlalchemy as sa

from trunkline_common.errors import Code, Failure
from trunkline_common.search import words
from trunkline_common.search.fts5 import Ids, TermTable, Wanted, count

if TYPE_CHECKING:
    from trunkline_common.search import tsvector

MAX_QUERY_CHARS = 20_000
MAX_QUERY_TERMS = 128
SHORTLIST = 5_000
"""About how many documents one search scores, when more than that match."""
FEW = 10_000
"""Up to this many permitted documents, listing them costs less than asking about each match."""


@dataclass(frozen=True, slots=True)
class Hit:
    id: int
    score: float


@dataclass(frozen=True, slots=True)
class Hits:
    page: Sequence[Hit]
    total: int


class KeywordIndex:
    def __init__(self, name: str, weights: Mapping[str, float]) -> None:
        """`name` is the table's. `weights` names the fields, and what a word in each counts."""
        self.name, self._weights, self._fields = name, weights, tuple(weights)
        self._in_sqlite = TermTable(name, weights)

    def create(self, conn: sa.Connection) -> None:
        """For a store's migration."""
        self._table(conn).create(conn)

    def put(self, conn: sa.Connection, documents: Mapping[int, Mapping[str, str]]) -> None:
        """Add or replace a batch of documents, each given as its text by field."""
        if not documents:
            return
        analysed = {
            id: {field: words.terms(texts.get(field, "")) for field in self._fields}
            for id, texts in documents.items()
        }
        self.remove(conn, list(documents))
        self._table(conn).insert(conn, analysed)

    def remove(self, conn: sa.Connection, ids: Sequence[int]) -> None:
        self._table(conn).delete(conn, ids)

    def top(self, conn: sa.Connection, query: str, *, within: Ids | None, limit: int) -> Hits:
        """The first page of `search`, sooner: `total` stops at one more than the limit."""
        if within is not None and count(conn, within, FEW + 1) > FEW:
            within = self._table(conn).one_by_one(within)
        return self.search(conn, query, within=within, limit=limit, count_to=limit + 1)

    def search(
        self,
        conn: sa.Connection,
        query: str,
        *,
        within: Ids | None = None,
        limit: int,
        offset: int = 0,
        count_to: int | None = None,
    ) -> Hits:
        """The documents that share a term with the query, best first.

        `within` selects the ids that may be found; no other is ranked or counted. A query that is
        one code finds only the documents with that very code, if there are any. Chinese that
        shares no pair of characters with a document finds those that hold all of its characters.
        """
        if len(query) > MAX_QUERY_CHARS:
            raise Failure(
                Code.INVALID_ARGUMENT,
                f"query has {len(query):,} characters. Shorten it to {MAX_QUERY_CHARS:,}.",
            )
        asked, codes = Counter(words.query_terms(query, phrases=True)), words.codes(query)
        is_one_code = len(set(codes)) == 1 and words.has_only_codes(query)
        if is_one_code and (
            total := self._table(conn).count(conn, Wanted(codes), within, count_to)
        ):
            ranked = self._table(conn).rank(conn, codes, within, offset + limit)
        elif (frequencies := self._frequencies(conn, asked)) and (
            total := self._table(conn).count(conn, Wanted(list(frequencies)), within, count_to)
        ):
            # A term counts twice when it is a code, or when the query repeats it.
            stressed = [term for term in frequencies if term in codes or asked[term] > 1]
            ranked = self._rank(conn, frequencies, stressed, within, min(offset + limit, total))
        elif characters := words.characters(query)[:MAX_QUERY_TERMS]:
            all_of_them = Wanted((), every=characters)
            total = self._table(conn).count(conn, all_of_them, within, count_to)
            ranked = self._table(conn).rank(
                conn, characters, within, offset + limit, among=all_of_them
            )
        else:
            return Hits([], 0)
        return Hits([Hit(id, score) for id, score in ranked[offset:]], total)

    def copy(self, source: sa.Connection, target: sa.Connection) -> None:
        """Both databases keep the terms as they were given."""
        stored = sa.table(self.name, sa.column("rowid"), *map(sa.column, self._fields))
        rows = source.execute(stored.select(), execution_options={"yield_per": 1000}).mappings()
        for batch in rows.partitions(1000):
            terms = {row["rowid"]: {f: row[f].split() for f in self._fields} for row in batch}
            self._table(target).insert(target, terms)

    def _table(self, conn: sa.Connection) -> "TermTable | tsvector.TermTable":
        return self._in_sqlite if conn.dialect.name == "sqlite" else self._in_postgres

    @cached_property
    def _in_postgres(self) -> "tsvector.TermTable":
        from trunkline_common.search import tsvector

        return tsvector.TermTable(self.name, self._weights)

    def _frequencies(self, conn: sa.Connection, asked: Counter[str]) -> dict[str, int]:
        """The rarest of the terms that some document holds, rarest first."""
        counts = self._table(conn).frequencies(conn, list(asked), SHORTLIST + 1)
        known = sorted((term for term in counts if counts[term]), key=counts.__getitem__)
        return {term: counts[term] for term in known[:MAX_QUERY_TERMS]}

    def _rank(
        self,
        conn: sa.Connection,
        frequencies: Mapping[str, int],
        stressed: list[str],
        within: Ids | None,
        limit: int,
    ) -> list[tuple[int, float]]:
        """Scoring is what costs, so the rest is scored only for a page past the shortlist."""
        terms = [*frequencies, *stressed]
        shortlist = _shortlist(frequencies)
        ranked = self._table(conn).rank(conn, terms, within, limit, among=shortlist)
        if shortlist and len(ranked) < limit:
            ranked += self._table(conn).rank(
                conn, terms, within, limit - len(ranked), outside=shortlist
            )
        return ranked


def _shortlist(frequencies: Mapping[str, int]) -> Wanted | None:
    """The documents with one of the rare terms, or with all the common ones. None for all."""
    terms = list(frequencies)
    if len(terms) == 1 or max(frequencies.values()) <= SHORTLIST // 2:
        return None
    rare = sum(running <= SHORTLIST for running in accumulate(frequencies.values()))
    common = terms[rare:]
    if not common:
        return None
    return Wanted(some=terms[:rare], every=common if len(common) > 1 else ())
