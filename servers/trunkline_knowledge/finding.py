"""Searching the passages, and wording the hits."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from trunkline_common.search import words
from trunkline_common.search.glossary import Glossary
from trunkline_common.search.hybrid import KEYWORDS, MEANING, HybridSearch, Match
from trunkline_knowledge.access import Access
from trunkline_knowledge.closeness import is_close
from trunkline_knowledge.reading import uri_of
from trunkline_knowledge.results import Found, Hit
from trunkline_knowledge.tables import documents, glossaries, passages

_JUDGED = 3
_TERMS_SHOWN = 12

_NOTHING = "Nothing in the documents matches. Try other words, or say that no document covers this."
_NOT_CLOSE = (
    "Nothing in the documents is close to this. These are only the nearest passages: "
    "do not cite one unless it plainly answers the question."
)


class Finder:
    def __init__(self, engine: HybridSearch) -> None:
        self._engine = engine
        self._glossaries: dict[frozenset[str], Glossary] = {}

    def find(
        self, conn: sa.Connection, access: Access, queries: Sequence[str], limit: int, explain: bool
    ) -> Found:
        glossary = self._glossary(conn, access)
        permitted = sa.select(passages.c.id).where(access.covers(passages))
        within = None if access.is_everything else permitted
        matches = self._engine.search(
            conn, queries, within=within, limit=max(limit, _JUDGED), glossary=glossary
        ).matches
        rows = _rows(conn, [match.id for match in matches])
        synonyms = {query: glossary.additions(query) for query in queries}
        confident = any(
            is_close(query, synonyms[query], _searched(rows[match.id]), _cosine(match))
            for match in matches[: min(limit, _JUDGED)]
            for query in queries
        )
        hits = [_hit(rows[match.id]) for match in matches[:limit]]
        for hit, match in zip(hits, matches, strict=False) if explain else ():
            hit.why = _why(match, synonyms, _searched(rows[match.id]))
        note = None if confident else _NOT_CLOSE if hits else _NOTHING
        return Found(hits=hits, confident=confident, note=note)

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
    return {id: _searched(row) for id, row in _rows(conn, ids).items()}


def _rows(conn: sa.Connection, ids: Sequence[int]) -> dict[int, sa.Row[Any]]:
    joined = sa.select(passages, documents.c.name, documents.c.title).join_from(
        passages, documents, passages.c.document == documents.c.key
    )
    return {row.id: row for row in conn.execute(joined.where(passages.c.id.in_(ids)))}


def _searched(row: sa.Row[Any]) -> str:
    """The passage under its title and headings, where it does not begin with them."""
    above: dict[str, None] = dict.fromkeys([row.title, *row.heading.split(" > ")])
    return "\n".join([*(name for name in above if not row.text.startswith(name)), row.text])


def _hit(row: sa.Row[Any]) -> Hit:
    uri = uri_of(row.document, row.number)
    text = row.text.strip()
    return Hit(document=row.name, title=row.title, location=row.location, text=text, uri=uri)


def _cosine(match: Match) -> float | None:
    cosines = (part.score for part in match.contributions if part.ranker == MEANING)
    return max((cosine for cosine in cosines if cosine is not None), default=None)


def _why(match: Match, synonyms: Mapping[str, Sequence[str]], text: str) -> str:
    reasons = [f"score {match.score:.2f}"]
    phrasing = 0
    for part in match.contributions:
        phrasing += part.ranker == KEYWORDS
        name = f"{part.ranker} of phrasing {phrasing}" if len(synonyms) > 1 else part.ranker
        measure = "BM25" if part.ranker == KEYWORDS else "cosine"
        own = f"rank {part.rank}, {measure} {part.score:.2f}" if part.rank else "no match"
        reasons.append(f"{part.share:+.2f} from {name} ({own})")
    held = set(words.terms(text))
    asked = dict.fromkeys(term for query in synonyms for term in words.query_terms(query))
    if shared := [term for term in asked if term in held]:
        reasons.append(f"shares {', '.join(shared[:_TERMS_SHOWN])}")
    added = dict.fromkeys(name for names in synonyms.values() for name in names)
    if bridged := [name for name in added if held.intersection(words.query_terms(name))]:
        reasons.append(f"the glossary added {', '.join(bridged[:_TERMS_SHOWN])}")
    return "; ".join(reasons)
