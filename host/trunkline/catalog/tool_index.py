"""One list of tools, indexed. It never changes, so a search needs no lock."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from trunkline.catalog.card import ToolCard, summary, weighted_terms
from trunkline_common.search.inverted_index import InvertedIndex, Selection, TermCounts
from trunkline_common.search.vector_cache import Vector


@dataclass(frozen=True, slots=True)
class IndexedTool:
    card: ToolCard
    bag: TermCounts
    summary: str


@dataclass(frozen=True, slots=True)
class IndexView:
    """The tools that one principal may use."""

    mask: Selection
    places: NDArray[np.intp]
    servers: NDArray[np.intp]
    """A number for the server of each."""


class KeywordScores:
    def __init__(self, entries: list[IndexedTool]) -> None:
        self.entries = entries
        self.postings = InvertedIndex([entry.bag for entry in entries])
        self.by_name: dict[str, list[int]] = {}
        for place, entry in enumerate(entries):
            for name in {entry.card.name.casefold(), entry.card.own_name.casefold()}:
                self.by_name.setdefault(name, []).append(place)
        self.view = lru_cache(maxsize=64)(partial(_view, entries))


@dataclass(frozen=True, slots=True)
class ToolIndex:
    keywords: KeywordScores = field(default_factory=lambda: KeywordScores([]))
    vectors: Vector | None = None
    """A row for each entry: NaN where it has no vector."""
    waiting: frozenset[str] = frozenset()
    """The summaries that the model has not seen yet."""

    def listing(self, cards: Iterable[ToolCard]) -> "ToolIndex":
        """The shelf for another list. An unchanged tool keeps its terms and its vector."""
        before = {entry.card.name: entry for entry in self.keywords.entries}
        # In order of name, so that ties do not depend on which server started first.
        entries = [
            old if (old := before.get(card.name)) and old.card == card else _entry(card)
            for card in sorted(cards, key=lambda card: card.name)
        ]
        rows = {entry.summary: row for row, entry in enumerate(self.keywords.entries)}
        waiting = {e.summary for e in entries if e.summary in self.waiting or e.summary not in rows}
        vectors = None
        if self.vectors is not None and rows:
            vectors = self.vectors[[rows.get(entry.summary, 0) for entry in entries]]
            vectors[[entry.summary not in rows for entry in entries]] = np.nan
        return ToolIndex(KeywordScores(entries), vectors, frozenset(waiting))

    def with_vectors(self, made: Mapping[str, Vector | None]) -> Self:
        entries, vectors = self.keywords.entries, self.vectors
        rows = [
            (at, row) for at, e in enumerate(entries) if (row := made.get(e.summary)) is not None
        ]
        if rows:
            shape = len(entries), len(rows[0][1])
            vectors = np.full(shape, np.nan, np.float32) if vectors is None else vectors.copy()
            for at, row in rows:
                vectors[at] = row
        return replace(self, vectors=vectors, waiting=self.waiting.difference(made))


def _entry(card: ToolCard) -> IndexedTool:
    return IndexedTool(card, TermCounts.of(weighted_terms(card)), summary(card))


def _view(entries: list[IndexedTool], allowed: frozenset[str] | None) -> IndexView:
    mask = np.array([allowed is None or entry.card.name in allowed for entry in entries], bool)
    places = np.flatnonzero(mask)
    numbers: dict[str, int] = {}
    servers = [numbers.setdefault(entries[at].card.server, len(numbers)) for at in places.tolist()]
    return IndexView(mask, places, np.array(servers, np.intp))
