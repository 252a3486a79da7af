"""Finds the few tools that a request needs."""

import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from trunkline.catalog.card import Card, summary, weighted_terms
from trunkline_common.search import words
from trunkline_common.search.embedder import Embedder
from trunkline_common.search.fusion import Fused, Vote, best
from trunkline_common.search.glossary import Glossary
from trunkline_common.search.postings import Bag, Postings
from trunkline_common.search.settings import Embeddings, Fusion

__all__ = ["Card", "Finder", "Found"]


@dataclass(frozen=True, slots=True)
class Found:
    names: list[str]
    confident: bool


class Finder:
    def __init__(
        self,
        embeddings: Embeddings,
        *,
        fusion: Fusion = "score",
        glossary: Mapping[str, list[str]] = {},
    ) -> None:
        self._embedder, self._glossary = Embedder(embeddings), Glossary(glossary)
        self._fusion: Fusion = fusion
        self._lock = threading.Lock()
        self.update([])

    def update(self, cards: Iterable[Card]) -> None:
        listed = list(cards)
        self._state = listed, Postings([Bag.of(weighted_terms(card)) for card in listed]), None

    def embed(self, progress: bool = False) -> None:
        state = cards, postings, _ = self._state
        if self._embedder.load() and (made := self._embedder.documents([*map(summary, cards)])):
            size = max((len(row) for row in made if row is not None), default=0)
            if size and self._state is state:
                rows = [np.full(size, np.nan, np.float32) if row is None else row for row in made]
                self._state = cards, postings, np.stack(rows)

    def search(self, query: str, limit: int, allowed: frozenset[str] | None = None) -> Found:
        cards, postings, vectors = self._state
        mask = np.array([allowed is None or card.name in allowed for card in cards], bool)
        cards = [card for card, kept in zip(cards, mask, strict=True) if kept]
        if not cards:
            return Found([], False)
        asked = self._glossary.expand(query)
        votes = [Vote("keywords", postings.scores(Counter(words.query_terms(asked)), mask))]
        if vectors is not None and (vector := self._embedder.query(asked)) is not None:
            votes.append(Vote("meaning", np.vecdot(vectors, vector)[mask]))
        order = best(Fused(votes, self._fusion).scores, limit)
        names = [card.name for card in cards if query.strip() in (card.name, card.own_name)]
        names += [cards[at].name for at in order if len(votes) > 1 or votes[0].scores[at] > 0]
        return Found(list(dict.fromkeys(names))[:limit], bool(names))

    def close(self) -> None:
        self._embedder.close()
