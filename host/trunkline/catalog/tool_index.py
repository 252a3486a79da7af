"""One list of tools, indexed. It never changes, so a search needs no lock."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from trunkline.catalog.actions import ToolActions
from trunkline.catalog.card import ToolCard, summary, weighted_terms
from trunkline_common.search.inverted_index import InvertedIndex, Selection, TermCounts
from trunkline_common.search.vector_cache import Vector


@dataclass(frozen=True)
class IndexedTool:
    """A tool with its terms, and the text that is embedded for it."""

    card: ToolCard
    terms: TermCounts
    summary: str

    @cached_property
    def actions(self) -> ToolActions:
        return ToolActions.of(self.card)


@dataclass(frozen=True)
class IndexView:
    """The part of an index that one principal may use."""

    mask: Selection
    positions: NDArray[np.intp]
    servers: NDArray[np.intp]
    """A number for the server of each."""
    tools: list[IndexedTool]

    @cached_property
    def _rows_by_name(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, tool in enumerate(self.tools):
            for name in tool.card.other_names:
                rows.setdefault(name, []).append(row)
        return rows | {tool.card.name: [row] for row, tool in enumerate(self.tools)}

    def rows_of(self, name: str) -> list[int]:
        """The places in `tools` of those that a lesson may mean by this name."""
        return self._rows_by_name.get(name, [])


class ToolKeywords:
    """The keyword half of a `ToolIndex`."""

    def __init__(self, entries: list[IndexedTool]) -> None:
        self.entries = entries
        self.postings = InvertedIndex([entry.terms for entry in entries])
        self.by_name: dict[str, list[int]] = {}
        for position, entry in enumerate(entries):
            card = entry.card
            for name in {one.casefold() for one in (card.name, card.own_name, card.title) if one}:
                self.by_name.setdefault(name, []).append(position)
        self.view = lru_cache(maxsize=64)(partial(_view, entries))


@dataclass(frozen=True, slots=True)
class ToolIndex:
    """The keywords and vectors of one list of tools."""

    keywords: ToolKeywords = field(default_factory=lambda: ToolKeywords([]))
    vectors: Vector | None = None
    """A row for each entry: NaN where it has no vector."""
    unembedded: frozenset[str] = frozenset()
    """The summaries that the model has not seen yet."""

    def with_tools(self, cards: Iterable[ToolCard]) -> "ToolIndex":
        """The index for another list. An unchanged tool keeps its terms and its vector."""
        before = {entry.card.key: entry for entry in self.keywords.entries}
        # In order of name, so that ties do not depend on which server started first.
        entries = [
            old if (old := before.get(card.key)) and old.card == card else _entry(card)
            for card in sorted(cards, key=lambda card: card.key)
        ]
        rows = {entry.summary: row for row, entry in enumerate(self.keywords.entries)}
        unembedded = {
            e.summary for e in entries if e.summary in self.unembedded or e.summary not in rows
        }
        vectors = None
        if self.vectors is not None and rows:
            vectors = self.vectors[[rows.get(entry.summary, 0) for entry in entries]]
            vectors[[entry.summary not in rows for entry in entries]] = np.nan
        return ToolIndex(ToolKeywords(entries), vectors, frozenset(unembedded))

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
        return replace(self, vectors=vectors, unembedded=self.unembedded.difference(made))


def _entry(card: ToolCard) -> IndexedTool:
    return IndexedTool(card, TermCounts.of(weighted_terms(card)), summary(card))


def _view(entries: list[IndexedTool], allowed: frozenset[str] | None) -> IndexView:
    mask = np.array([allowed is None or entry.card.key in allowed for entry in entries], bool)
    positions = np.flatnonzero(mask)
    numbers: dict[str, int] = {}
    tools: list[IndexedTool] = [entries[at] for at in positions.tolist()]
    servers = [numbers.setdefault(tool.card.server, len(numbers)) for tool in tools]
    return IndexView(mask, positions, np.array(servers, np.intp), tools)
