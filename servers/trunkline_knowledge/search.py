"""Searching the passages, and building the hits with their explanations."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any

import sqlalchemy as sa

from trunkline_common.search import words
from trunkline_common.search.embedder import Embedder
from trunkline_common.search.glossary import Glossary
from trunkline_common.search.hybrid import KEYWORDS, HybridSearch, SearchMatch
from trunkline_knowledge import feedback, quotes, relevance, sample
from trunkline_knowledge.access import Access
from trunkline_knowledge.pages import uri_of
from trunkline_knowledge.passage_terms import PassageTerms
from trunkline_knowledge.question import Question, WeightedWord, rarities, total_credit
from trunkline_knowledge.relevance import Verdict
from trunkline_knowledge.results import Hit, SearchResult
from trunkline_knowledge.tables import documents, glossaries, index, passages

_MAX_TERMS_SHOWN = 12
_MATCH_ORDER = ("strong", "possible", "weak")
_CLEAR_LEAD = 2.0
_MIN_CREDIT_TO_CHOOSE_A_QUOTE = 0.5

_NO_HITS_NOTE = (
    "Nothing in the documents matches. Try other words, or say that no document covers this."
)
_NOT_CLOSE_NOTE = (
    "Nothing in the documents is close to this. These are only the nearest passages: "
    "do not cite one unless it plainly answers the question."
)


@dataclass(frozen=True, slots=True)
class _Found:
    """A passage, with its verdict for the phrasing that it fits best."""

    match: SearchMatch
    row: sa.Row[Any]
    terms: PassageTerms
    verdict: Verdict
    query: str
    asked: Sequence[WeightedWord]


class PassageSearch:
    """A hybrid search over the passages that a caller may read, with the caller's glossaries."""

    def __init__(self, engine: HybridSearch, embedder: Embedder) -> None:
        self._engine, self._embedder = engine, embedder
        self._glossaries: dict[frozenset[str], Glossary] = {}

    def find(
        self, conn: sa.Connection, access: Access, queries: Sequence[str], limit: int, explain: bool
    ) -> SearchResult:
        glossary = self._glossary(conn, access)
        permitted = sa.select(passages.c.id).where(access.covers(passages))
        within = None if access.is_everything else permitted
        depth = max(limit, feedback.DEPTH)
        ranking = self._engine.search(conn, queries, within=within, limit=depth, glossary=glossary)
        if not ranking.matches:
            return SearchResult(hits=[], confident=False, note=_NO_HITS_NOTE)
        found = self._judge(conn, ranking.matches, queries, glossary)
        synonyms = {query: glossary.synonyms_in(query) for query in queries}
        best = _rerank(found)[:limit]
        samples = sample.stored_documents(conn, {each.row.document for each, _ in best})
        hits = [
            _hit(
                each,
                self._quote(each, is_first=at == 0),
                _explain(each, bonus, synonyms) if explain else None,
                is_sample=each.row.document in samples,
            )
            for at, (each, bonus) in enumerate(best)
        ]
        if any(hit.match != "weak" for hit in hits):
            return SearchResult(hits=hits, confident=True)
        return SearchResult(hits=hits, confident=False, note=_NOT_CLOSE_NOTE)

    def _judge(
        self,
        conn: sa.Connection,
        matches: Sequence[SearchMatch],
        queries: Sequence[str],
        glossary: Glossary,
    ) -> list[_Found]:
        by_id = _load_rows(conn, [match.id for match in matches])
        rows = [by_id[match.id] for match in matches]
        names = {name: other for each in queries for name, other in glossary.names_in(each).items()}
        terms = [PassageTerms.of(row.title, row.heading, row.text, names) for row in rows]
        questions = [Question(query) for query in queries]
        rarity = _rarity(conn, questions, terms)
        by_phrasing: list[list[_Found]] = []
        for number, (query, question) in enumerate(zip(queries, questions, strict=True)):
            asked = question.weigh(rarity)
            candidates = [
                relevance.Candidate(
                    each, self._cosine(match, number), row.document, row.heading, row.number
                )
                for match, row, each in zip(matches, rows, terms, strict=True)
            ]
            verdicts = relevance.judge(question, asked, candidates)
            judged = zip(matches, rows, terms, verdicts, strict=True)
            by_phrasing.append([_Found(*each, query, asked) for each in judged])
        return [min(each, key=_by_verdict) for each in zip(*by_phrasing, strict=True)]

    def _cosine(self, match: SearchMatch, phrasing: int) -> float | None:
        cosine = match.cosines()[phrasing]
        return None if cosine is None else self._embedder.rescale_cosine(cosine)

    def _quote(self, found: _Found, *, is_first: bool) -> str:
        """Choose by shared words. Without any, as between two languages, choose by meaning."""
        has_words = total_credit(found.asked, found.terms.own) >= _MIN_CREDIT_TO_CHOOSE_A_QUOTE
        # Embedding takes time, so only the hit that may be shown as the answer gets it.
        if is_first and not has_words and found.verdict.match != "weak":
            choices = quotes.possible_quotes(found.terms)
            if (
                len(choices) > 1
                and (at := self._embedder.nearest(found.query, choices)) is not None
            ):
                return choices[at]
        return quotes.best_quote(found.terms, found.asked)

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


def _rarity(
    conn: sa.Connection, questions: Sequence[Question], found: Sequence[PassageTerms]
) -> dict[str, float]:
    """Count only terms that the caller's hits have, so that hidden documents show in no verdict."""
    asked = {term for question in questions for term in question.terms}
    present = {term for each in found for term in asked & (each.own | each.title)}
    total = conn.execute(sa.select(sa.func.count()).select_from(passages)).scalar_one()
    return rarities(index.frequencies(conn, sorted(present)), total)


def _rerank(found: Sequence[_Found]) -> list[tuple[_Found, float]]:
    """Return each passage with its bonus from relevance feedback, best first.

    Feedback is not used if the best passage has the error code that was asked for.
    """
    top = found[: 0 if found[0].verdict.has_code else feedback.DEPTH]
    term_counts = [Counter(words.terms(_searchable_text(each.row))) for each in top]
    bonuses = feedback.bonuses([each.match.score for each in top], term_counts)
    ranked = list(zip(found, chain(bonuses, repeat(0.0)), strict=False))
    ranked.sort(key=lambda pair: -_final_score(*pair))
    # Feedback favours a subject that has many passages. It must not hide one that fits better.
    best = min(range(len(ranked)), key=lambda at: _by_verdict(ranked[at][0]))
    if ranked[best][0].verdict.score - ranked[0][0].verdict.score >= _CLEAR_LEAD:
        ranked.insert(0, ranked.pop(best))
    if ranked[0][0].verdict.match == "strong":
        return ranked
    return [(_as_unsure(each), bonus) for each, bonus in ranked]


def _as_unsure(found: _Found) -> _Found:
    """A strong passage is in doubt if the ranking prefers one that is not."""
    if found.verdict.match != "strong":
        return found
    return replace(found, verdict=replace(found.verdict, match="possible"))


def _final_score(found: _Found, bonus: float) -> float:
    return found.match.score + bonus + found.verdict.score


def _by_verdict(found: _Found) -> tuple[int, float]:
    return _MATCH_ORDER.index(found.verdict.match), -found.verdict.score


def _load_rows(conn: sa.Connection, ids: Sequence[int]) -> dict[int, sa.Row[Any]]:
    joined = sa.select(passages, documents.c.name, documents.c.title).join_from(
        passages, documents, passages.c.document == documents.c.key
    )
    return {row.id: row for row in conn.execute(joined.where(passages.c.id.in_(ids)))}


def _searchable_text(row: sa.Row[Any]) -> str:
    """Return the passage after its title and headings, unless it already starts with them."""
    above: dict[str, None] = dict.fromkeys([row.title, *row.heading.split(" > ")])
    return "\n".join([*(name for name in above if not row.text.startswith(name)), row.text])


def _hit(found: _Found, quote: str, why: str | None, *, is_sample: bool) -> Hit:
    row = found.row
    return Hit(
        document=row.name,
        title=row.title,
        location=row.location,
        text=row.text.strip(),
        uri=uri_of(row.document, row.number),
        match=found.verdict.match,
        quote=quote,
        sample=is_sample,
        why=why,
    )


def _explain(found: _Found, bonus: float, synonyms: Mapping[str, Sequence[str]]) -> str:
    reasons = [f"score {_final_score(found, bonus):.2f}"]
    passage_terms = set(words.terms(_searchable_text(found.row)))
    phrasing = 0
    for part in found.match.contributions:
        if part.ranker == KEYWORDS:  # the first contribution of each phrasing
            phrasing += 1
        name = f"{part.ranker} of phrasing {phrasing}" if len(synonyms) > 1 else part.ranker
        measure = "BM25" if part.ranker == KEYWORDS else "cosine"
        detail = f"rank {part.rank}, {measure} {part.score:.2f}" if part.rank else "no match"
        reasons.append(f"{part.share:+.2f} from {name} ({detail})")
    if bonus:
        reasons.append(f"{bonus:+.2f} from likeness to the best hits")
    verdict = found.verdict
    reasons.append(
        f"{verdict.score:+.2f} from the evidence of a match "
        f"({verdict.match}, {verdict.coverage:.0%} of the question in one place)"
    )
    asked = dict.fromkeys(term for query in synonyms for term in words.query_terms(query))
    if shared := [term for term in asked if term in passage_terms]:
        reasons.append(f"shares {', '.join(shared[:_MAX_TERMS_SHOWN])}")
    added = dict.fromkeys(name for names in synonyms.values() for name in names)
    if used_synonyms := [
        name for name in added if passage_terms.intersection(words.query_terms(name))
    ]:
        reasons.append(f"the glossary added {', '.join(used_synonyms[:_MAX_TERMS_SHOWN])}")
    return "; ".join(reasons)
