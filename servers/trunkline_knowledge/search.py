"""Searching the passages, and building the hits with their explanations."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import sqlalchemy as sa

from trunkline_common.search import words
from trunkline_common.search.glossary import Glossary
from trunkline_common.search.hybrid import KEYWORDS, HybridSearch, SearchMatch
from trunkline_knowledge import feedback
from trunkline_knowledge.access import Access
from trunkline_knowledge.pages import uri_of
from trunkline_knowledge.relevance import contains_code, is_close
from trunkline_knowledge.results import Hit, SearchResult
from trunkline_knowledge.tables import documents, glossaries, passages

_HITS_CHECKED_FOR_RELEVANCE = 3
_MAX_TERMS_SHOWN = 12

_NO_HITS_NOTE = (
    "Nothing in the documents matches. Try other words, or say that no document covers this."
)
_NOT_CLOSE_NOTE = (
    "Nothing in the documents is close to this. These are only the nearest passages: "
    "do not cite one unless it plainly answers the question."
)


@dataclass(frozen=True, slots=True)
class _Candidate:
    match: SearchMatch
    row: sa.Row[Any]
    terms: Counter[str]
    bonus: float

    @property
    def score(self) -> float:
        return self.match.score + self.bonus


class PassageSearch:
    """A hybrid search over the passages that a caller may read, with the caller's glossaries."""

    def __init__(self, engine: HybridSearch) -> None:
        self._engine = engine
        self._glossaries: dict[frozenset[str], Glossary] = {}

    def find(
        self, conn: sa.Connection, access: Access, queries: Sequence[str], limit: int, explain: bool
    ) -> SearchResult:
        glossary = self._glossary(conn, access)
        permitted = sa.select(passages.c.id).where(access.covers(passages))
        within = None if access.is_everything else permitted
        depth = max(limit, feedback.DEPTH)
        ranking = self._engine.search(conn, queries, within=within, limit=depth, glossary=glossary)
        best = _rerank(conn, ranking.matches, queries)[:limit]
        synonyms = {query: glossary.synonyms_in(query) for query in queries}
        confident = any(
            is_close(query, synonyms[query], candidate.terms, ranking.cosine)
            for candidate in best[:_HITS_CHECKED_FOR_RELEVANCE]
            for query in queries
        )
        hits = [_hit(each.row, _explain(each, synonyms) if explain else None) for each in best]
        for at, hit in enumerate(hits[:_HITS_CHECKED_FOR_RELEVANCE] if confident else ()):
            hit.match = "possible" if at else "strong"
        if confident:
            return SearchResult(hits=hits, confident=True)
        note = _NOT_CLOSE_NOTE if hits else _NO_HITS_NOTE
        return SearchResult(hits=hits, confident=False, note=note)

    def _glossary(self, conn: sa.Connection, access: Access) -> Glossary:
        covered = access.covers(glossaries)
        digests = frozenset(conn.scalars(sa.select(glossaries.c.digest).where(covered)))
        if (glossary := self._glossaries.get(digests)) is None:
            merged: dict[str, list[str]] = {}
            for entries in conn.scalars(sa.select(glossaries.c.entries).where(covered)):
                for term, others in entries.items():
                    merged.setdefault(term, []).extend(others)
            glossary = self._glossaries[digests] = Glossary(merged)
        return glossary


def texts_to_embed(conn: sa.Connection, ids: Sequence[int]) -> dict[int, str]:
    return {id: _searchable_text(row) for id, row in _load_rows(conn, ids).items()}


def _rerank(
    conn: sa.Connection, matches: Sequence[SearchMatch], queries: Sequence[str]
) -> list[_Candidate]:
    """Apply relevance feedback, unless the best passage has the error code that was asked for."""
    rows = _load_rows(conn, [match.id for match in matches])
    term_counts = [Counter(words.terms(_searchable_text(rows[match.id]))) for match in matches]
    is_exact = bool(term_counts) and any(contains_code(query, term_counts[0]) for query in queries)
    depth = 0 if is_exact else feedback.DEPTH
    bonuses = feedback.bonuses([match.score for match in matches[:depth]], term_counts[:depth])
    candidates = (
        _Candidate(match, rows[match.id], terms, bonus)
        for match, terms, bonus in zip(
            matches, term_counts, chain(bonuses, repeat(0.0)), strict=False
        )
    )
    return sorted(candidates, key=lambda candidate: -candidate.score)


def _load_rows(conn: sa.Connection, ids: Sequence[int]) -> dict[int, sa.Row[Any]]:
    joined = sa.select(passages, documents.c.name, documents.c.title).join_from(
        passages, documents, passages.c.document == documents.c.key
    )
    return {row.id: row for row in conn.execute(joined.where(passages.c.id.in_(ids)))}


def _searchable_text(row: sa.Row[Any]) -> str:
    """Return the passage after its title and headings, unless it already starts with them."""
    above: dict[str, None] = dict.fromkeys([row.title, *row.heading.split(" > ")])
    return "\n".join([*(name for name in above if not row.text.startswith(name)), row.text])


def _hit(row: sa.Row[Any], why: str | None) -> Hit:
    uri, text = uri_of(row.document, row.number), row.text.strip()
    quote = text
    for heading in row.heading.split(" > "):
        quote = quote.removeprefix(f"{heading}\n\n")
    return Hit(
        document=row.name,
        title=row.title,
        location=row.location,
        text=text,
        uri=uri,
        match="weak",
        quote=quote,
        why=why,
    )


def _explain(candidate: _Candidate, synonyms: Mapping[str, Sequence[str]]) -> str:
    reasons, passage_terms = [f"score {candidate.score:.2f}"], set(candidate.terms)
    phrasing = 0
    for part in candidate.match.contributions:
        if part.ranker == KEYWORDS:  # the first contribution of each phrasing
            phrasing += 1
        name = f"{part.ranker} of phrasing {phrasing}" if len(synonyms) > 1 else part.ranker
        measure = "BM25" if part.ranker == KEYWORDS else "cosine"
        detail = f"rank {part.rank}, {measure} {part.score:.2f}" if part.rank else "no match"
        reasons.append(f"{part.share:+.2f} from {name} ({detail})")
    if candidate.bonus:
        reasons.append(f"{candidate.bonus:+.2f} from likeness to the best hits")
    asked = dict.fromkeys(term for query in synonyms for term in words.query_terms(query))
    if shared := [term for term in asked if term in passage_terms]:
        reasons.append(f"shares {', '.join(shared[:_MAX_TERMS_SHOWN])}")
    added = dict.fromkeys(name for names in synonyms.values() for name in names)
    if used_synonyms := [
        name for name in added if passage_terms.intersection(words.query_terms(name))
    ]:
        reasons.append(f"the glossary added {', '.join(used_synonyms[:_MAX_TERMS_SHOWN])}")
    return "; ".join(reasons)
