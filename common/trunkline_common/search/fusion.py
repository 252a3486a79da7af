"""Several rankers' scores for the same candidates, joined into one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trunkline_common.search.settings import Fusion

RRF_K = 60

Scores = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class RankerScores:
    """A ranker's score for every candidate. NaN where it could not read one; 0 for no match."""

    ranker: str
    scores: Scores
    weight: float = 1.0


@dataclass(frozen=True, slots=True)
class Contribution:
    """What one ranker gave one candidate. The `share`s of a candidate add up to its score."""

    ranker: str
    score: float | None
    """The ranker's own: BM25, or a cosine. None if it could not read the candidate."""
    rank: int | None
    """From 1. None if it did not find the candidate."""
    share: float


class FusedScores:
    """`score` adds the rankers' standardised scores; `rrf` adds 1 / (60 + rank).

    A candidate that a ranker could not read loses nothing by it: in that place it gets the mean
    of its other votes, up to the best that the ranker gave.
    """

    def __init__(self, votes: Sequence[RankerScores], method: Fusion = "score") -> None:
        """Give at least one vote. A ranker that cannot read the query should give none."""
        self._votes = votes
        scale = _reciprocal_ranks if method == "rrf" else standardised
        scaled = np.stack([scale(vote.scores) for vote in votes])
        if (unread := np.isnan(scaled)).any():
            given = np.where(unread, 0, scaled)
            others = given.sum(axis=0) / np.maximum((~unread).sum(axis=0), 1)
            scaled = np.where(unread, np.minimum(others, given.max(axis=1)[:, None]), scaled)
        self._shares = scaled * np.array([[vote.weight] for vote in votes], np.float32)
        self.scores: Scores = self._shares.sum(axis=0)

    def explain(self, candidate: int) -> tuple[Contribution, ...]:
        found: list[Contribution] = []
        for vote, shares in zip(self._votes, self._shares, strict=True):
            own = float(vote.scores[candidate])
            rank = int((vote.scores > own).sum()) + 1 if own > 0 else None
            score = None if np.isnan(own) else own
            found.append(Contribution(vote.ranker, score, rank, float(shares[candidate])))
        return tuple(found)


def best(scores: Scores, limit: int) -> NDArray[np.intp]:
    """The places of the highest scores, best first; of equals, the earlier. Never a NaN's."""
    places = np.flatnonzero(~np.isnan(scores))
    if 0 < limit < len(places):
        places = places[scores[places] >= np.partition(scores[places], -limit)[-limit]]
    return places[np.argsort(-scores[places], kind="stable")][: max(limit, 0)]


def standardised(scores: Scores) -> Scores:
    read = scores[~np.isnan(scores)]
    if not len(read):
        return scores
    return (scores - read.mean()) / max(float(read.std()), 1e-6)


def _reciprocal_ranks(scores: Scores) -> Scores:
    found = scores > 0
    descending = np.sort(-scores[found])
    shares = np.where(np.isnan(scores), scores, np.float32(0))
    shares[found] = 1 / (RRF_K + 1 + np.searchsorted(descending, -scores[found]))
    return shares
