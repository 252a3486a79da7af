"""Ranking tools for a request. docs/ranking.md gives the reasons for the numbers."""

import math
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from trunkline.catalog import query_hints
from trunkline.catalog.card import ToolCard
from trunkline.catalog.chinese_glossary import to_english
from trunkline.catalog.tool_index import IndexView, ToolIndex
from trunkline_common.progress import track
from trunkline_common.search.embedder import MAX_CHARS, Embedder
from trunkline_common.search.fusion import FusedScores, RankerScores, Scores, top_indexes
from trunkline_common.search.glossary import Glossary
from trunkline_common.search.settings import Embeddings, Fusion
from trunkline_common.search.vector_cache import Vector
from trunkline_common.search.vector_table import cosines

_MAX_QUERY_CHARS = 20_000
_BATCH = 128

# The weight of meaning for each fusion, where keywords weigh 1.
_MEANING_WEIGHTS = {"score": 2.5, "rrf": 1.0}
_TRANSLATED_MEANING_WEIGHTS = {"score": 0.7, "rrf": 0.02}
_SERVER_WEIGHT = 0.5
_FILE_STEP_POSITION = 3


@dataclass(frozen=True, slots=True)
class RankedTools:
    """The names of the best tools for a request, best first."""

    names: list[str]
    confident: bool
    """False when no tool seems to fit."""


@dataclass(frozen=True, slots=True)
class _Ranking:
    scores: Scores
    """For each tool of a view. NaN for one that no ranker found."""
    confident: bool


class ToolRanker:
    """A search engine over tools. It is thread-safe, and a search never waits for indexing."""

    def __init__(
        self,
        embeddings: Embeddings,
        *,
        fusion: Fusion = "score",
        glossary: Mapping[str, Sequence[str]] = MappingProxyType({}),
    ) -> None:
        self._embedder, self._glossary = Embedder(embeddings), Glossary(glossary)
        self._fusion: Fusion = fusion
        self._index = ToolIndex()
        self._changing, self._embedding = threading.Lock(), threading.Lock()

    def update(self, cards: Iterable[ToolCard]) -> None:
        """Make this whole list searchable by keywords. Only what changed is indexed again."""
        with self._changing:
            self._index = self._index.with_tools(cards)

    def embed(self, progress: bool = False) -> None:
        """Block until every tool has its vector, or the model has failed, or `close` is called."""
        if not self._embedder.load():
            return
        with self._embedding:
            self._embedder.calibrate()
            while unembedded := sorted(self._index.unembedded):
                pairs = self._vectors_of(unembedded)
                made = dict(track(pairs, "Indexing tools", len(unembedded)) if progress else pairs)
                with self._changing:
                    self._index = self._index.with_vectors(made)
                if len(made) < len(unembedded):
                    return

    @property
    def can_embed_more(self) -> bool:
        """Some tools lack a vector because the model failed, and it may be asked again by now."""
        embedder = self._embedder
        return bool(self._index.unembedded) and bool(embedder.identity) and not embedder.is_paused

    def search(self, query: str, limit: int, allowed: frozenset[str] | None = None) -> RankedTools:
        """The best of the `allowed` tools, ranked as if there were no others."""
        index, query = self._index, query[:_MAX_QUERY_CHARS]
        view = index.keywords.view(allowed)
        if not len(view.positions):
            return RankedTools([], False)
        ranking = self._rank(index, view, self._glossary.expand(query))
        order: list[int] = view.positions[
            top_indexes(_with_servers(ranking.scores, view), limit)
        ].tolist()
        for step in query_hints.file_steps(query[:MAX_CHARS]):
            if (for_step := self._rank(index, view, step)).confident:
                order.insert(
                    _FILE_STEP_POSITION, int(view.positions[top_indexes(for_step.scores, 1)[0]])
                )
        named = _named(index, view, query)
        names = [index.keywords.entries[at].card.key for at in dict.fromkeys(named + order)]
        return RankedTools(names[:limit], bool(named) or ranking.confident)

    def close(self) -> None:
        self._embedder.close()

    def _rank(self, index: ToolIndex, view: IndexView, query: str) -> _Ranking:
        terms = query_hints.weighted_terms(query)
        keywords = index.keywords.postings.scores(terms, view.mask)
        rankings = [RankerScores("keywords", keywords)]
        readable = self._readable(query)
        meaning = self._cosines(index, view, readable)
        if meaning is not None:
            weights = _MEANING_WEIGHTS if readable == query else _TRANSLATED_MEANING_WEIGHTS
            weight = weights[self._fusion]
            rankings.append(RankerScores("meaning", meaning, weight))
        scores = FusedScores(rankings, self._fusion).scores
        overlap = _overlap(keywords, terms)
        if meaning is None:
            scores[keywords == 0] = np.nan
            return _Ranking(scores, overlap > 0.45)
        similarity = self._embedder.rescale_cosine(float(np.nanmax(meaning)))
        if readable == query:
            return _Ranking(scores, similarity + 0.3 * overlap > 0.43)
        return _Ranking(scores, similarity > 0.4 or overlap > 0.7)

    def _cosines(self, index: ToolIndex, view: IndexView, query: str) -> Scores | None:
        if index.vectors is None or (vector := self._embedder.query(query)) is None:
            return None
        found = cosines(index.vectors, vector)[view.mask]
        return None if np.isnan(found).all() else found

    def _readable(self, text: str) -> str:
        return text if self._embedder.can_read(text) else to_english(text[:MAX_CHARS])

    def _vectors_of(self, summaries: Sequence[str]) -> Iterator[tuple[str, Vector | None]]:
        for at in range(0, len(summaries), _BATCH):
            batch = summaries[at : at + _BATCH]
            vectors = self._embedder.documents([self._readable(text) for text in batch])
            if vectors is None or self._embedder.closed:
                return
            yield from zip(batch, vectors, strict=True)


def _overlap(keywords: Scores, terms: Mapping[str, float]) -> float:
    """The best keyword score, on a scale that holds for any size of list and length of request."""
    rarest = math.log1p((len(keywords) - 0.5) / 1.5)
    return float(keywords.max()) / rarest / math.sqrt(max(sum(terms.values()), 1))


def _with_servers(scores: Scores, view: IndexView) -> Scores:
    """A task tends to need several tools of one server, so each gains from its server's best."""
    tops = np.zeros(len(scores), np.float32)
    np.maximum.at(tops, view.servers, np.nan_to_num(scores))
    return (scores + _SERVER_WEIGHT * tops[view.servers]).astype(np.float32)


def _named(index: ToolIndex, view: IndexView, query: str) -> list[int]:
    """The tools whose name or title is the whole query; first those whose name is exactly so."""
    name = query.strip().strip("`'\"")
    positions = [at for at in index.keywords.by_name.get(name.casefold(), ()) if view.mask[at]]
    cards = {at: index.keywords.entries[at].card for at in positions}
    return sorted(positions, key=lambda at: (cards[at].name != name, cards[at].own_name != name))
