"""Finds the few tools that a request needs. docs/ranking.md gives the reasons for the numbers."""

import math
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from trunkline.catalog import query_hints
from trunkline.catalog.card import ToolCard
from trunkline.catalog.chinese_glossary import gloss
from trunkline.catalog.tool_index import IndexView, ToolIndex
from trunkline_common.progress import track
from trunkline_common.search.embedder import MAX_CHARS, Embedder
from trunkline_common.search.fusion import FusedScores, RankerScores, Scores, top_indexes
from trunkline_common.search.glossary import Glossary
from trunkline_common.search.settings import Embeddings, Fusion
from trunkline_common.search.vector_cache import Vector
from trunkline_common.search.vector_table import cosines

__all__ = ["RankedTools", "ToolCard", "ToolRanker"]

_MAX_QUERY_CHARS = 20_000
_BATCH = 128

# What meaning counts where keywords count 1: for the request itself, and for a gloss of it.
_WEIGHTS = {"score": (2.5, 0.7), "rrf": (1.0, 0.02)}
_SERVER = 0.5
_BEFORE_FILE_STEPS = 3


@dataclass(frozen=True, slots=True)
class RankedTools:
    names: list[str]
    confident: bool
    """False when no tool seems to fit."""


@dataclass(frozen=True, slots=True)
class _Ranking:
    scores: Scores
    """For each tool of a view. NaN for one that no ranker found."""
    confident: bool


class ToolRanker:
    """Safe to share between threads. A search never waits for `update` or `embed`."""

    def __init__(
        self,
        embeddings: Embeddings,
        *,
        fusion: Fusion = "score",
        glossary: Mapping[str, Sequence[str]] = MappingProxyType({}),
    ) -> None:
        self._embedder, self._glossary = Embedder(embeddings), Glossary(glossary)
        self._fusion: Fusion = fusion
        self._shelf = ToolIndex()
        self._changing, self._embedding = threading.Lock(), threading.Lock()

    def update(self, cards: Iterable[ToolCard]) -> None:
        """Make this whole list searchable by keywords. Only what changed is indexed again."""
        with self._changing:
            self._shelf = self._shelf.listing(cards)

    def embed(self, progress: bool = False) -> None:
        """Block until every tool has its vector, or the model has failed, or `close` is called."""
        if not self._embedder.load():
            return
        with self._embedding:
            self._embedder.calibrate()
            while waiting := sorted(self._shelf.waiting):
                pairs = self._vectors_of(waiting)
                made = dict(track(pairs, "Indexing tools", len(waiting)) if progress else pairs)
                with self._changing:
                    self._shelf = self._shelf.with_vectors(made)
                if len(made) < len(waiting):
                    return

    @property
    def can_embed_more(self) -> bool:
        """Some tools lack a vector because the model failed, and it may be asked again by now."""
        embedder = self._embedder
        return bool(self._shelf.waiting) and bool(embedder.identity) and not embedder.is_paused

    def search(self, query: str, limit: int, allowed: frozenset[str] | None = None) -> RankedTools:
        """The best of the `allowed` tools, ranked as if there were no others."""
        shelf, query = self._shelf, query[:_MAX_QUERY_CHARS]
        view = shelf.keywords.view(allowed)
        if not len(view.places):
            return RankedTools([], False)
        ranking = self._rank(shelf, view, self._glossary.expand(query))
        order: list[int] = view.places[
            top_indexes(_with_servers(ranking.scores, view), limit)
        ].tolist()
        for step in query_hints.file_steps(query[:MAX_CHARS]):
            if (for_step := self._rank(shelf, view, step)).confident:
                order.insert(
                    _BEFORE_FILE_STEPS, int(view.places[top_indexes(for_step.scores, 1)[0]])
                )
        named = _named(shelf, view, query)
        names = [shelf.keywords.entries[at].card.name for at in dict.fromkeys(named + order)]
        return RankedTools(names[:limit], bool(named) or ranking.confident)

    def close(self) -> None:
        self._embedder.close()

    def _rank(self, shelf: ToolIndex, view: IndexView, query: str) -> _Ranking:
        terms = query_hints.weighted_terms(query)
        keywords = shelf.keywords.postings.scores(terms, view.mask)
        votes = [RankerScores("keywords", keywords)]
        readable = self._readable(query)
        meaning = self._cosines(shelf, view, readable)
        if meaning is not None:
            weight = _WEIGHTS[self._fusion][readable != query]
            votes.append(RankerScores("meaning", meaning, weight))
        scores = FusedScores(votes, self._fusion).scores
        overlap = _overlap(keywords, terms)
        if meaning is None:
            scores[keywords == 0] = np.nan
            return _Ranking(scores, overlap > 0.45)
        closeness = self._embedder.rescale_cosine(float(np.nanmax(meaning)))
        if readable == query:
            return _Ranking(scores, closeness + 0.3 * overlap > 0.43)
        return _Ranking(scores, closeness > 0.4 or overlap > 0.7)

    def _cosines(self, shelf: ToolIndex, view: IndexView, query: str) -> Scores | None:
        if shelf.vectors is None or (vector := self._embedder.query(query)) is None:
            return None
        found = cosines(shelf.vectors, vector)[view.mask]
        return None if np.isnan(found).all() else found

    def _readable(self, text: str) -> str:
        return text if self._embedder.can_read(text) else gloss(text[:MAX_CHARS])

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
    return (scores + _SERVER * tops[view.servers]).astype(np.float32)


def _named(shelf: ToolIndex, view: IndexView, query: str) -> list[int]:
    """The tools whose name is the whole query; first those that are spelled just so."""
    name = query.strip().strip("`'\"")
    places = [at for at in shelf.keywords.by_name.get(name.casefold(), ()) if view.mask[at]]
    cards = {at: shelf.keywords.entries[at].card for at in places}
    return sorted(places, key=lambda at: (cards[at].name != name, cards[at].own_name != name))
