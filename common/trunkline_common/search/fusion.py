"""Combining several rankers' scores for the same candidates into one score."""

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
    """One ranker's part in one candidate's score. A candidate's `share`s sum to its score."""

    ranker: str
    score: float | None
    """The ranker's raw score: BM25, or a cosine. None if it could not read the candidate."""
    rank: int | None
    """The position, from 1. None if the ranker did not find the candidate."""
    share: float


class FusedScores:
    """The combined score of each candidate.

    The method `score` adds the rankers' standardised scores, and `rrf` adds 1 / (60 + rank). A
    candidate that a ranker could not read is not penalised. It gets the mean of its other scores in
    that place, limited to the best score that the ranker gave.
    """

    def __init__(self, rankers: Sequence[RankerScores], method: Fusion = "score") -> None:
        """Pass at least one ranker. Leave out a ranker that cannot read the query."""
        self._rankers = rankers
        scale = _reciprocal_ranks if method == "rrf" else standardise
        scaled = np.stack([scale(ranker.scores) for ranker in rankers])
        if (is_missing := np.isnan(scaled)).any():
            known = np.where(is_missing, 0, scaled)
            mean_of_others = known.sum(axis=0) / np.maximum((~is_missing).sum(axis=0), 1)
            scaled = np.where(
                is_missing, np.minimum(mean_of_others, known.max(axis=1)[:, None]), scaled
            )
        self._shares = scaled * np.array([[ranker.weight] for ranker in rankers], np.float32)
        self.scores: Scores = self._shares.sum(axis=0)

    def explain(self, candidate: int) -> tuple[Contribution, ...]:
        contributions: list[Contribution] = []
        for ranker, shares in zip(self._rankers, self._shares, strict=True):
            score_of_ranker = float(ranker.scores[candidate])
            rank = int((ranker.scores > score_of_ranker).sum()) + 1 if score_of_ranker > 0 else None
            score = None if np.isnan(score_of_ranker) else score_of_ranker
            contributions.append(Contribution(ranker.ranker, score, rank, float(shares[candidate])))
        return tuple(contributions)


def top_indexes(scores: Scores, limit: int) -> NDArray[np.intp]:
    """Return the indexes of the highest scores, best first, without NaNs. Ties keep order."""
    indexes = np.flatnonzero(~np.isnan(scores))
    if 0 < limit < len(indexes):
        indexes = indexes[scores[indexes] >= np.partition(scores[indexes], -limit)[-limit]]
    return indexes[np.argsort(-scores[indexes], kind="stable")][: max(limit, 0)]


def standardise(scores: Scores) -> Scores:
    known = scores[~np.isnan(scores)]
    if not len(known):
        return scores
    return (scores - known.mean()) / max(float(known.std()), 1e-6)


def _reciprocal_ranks(scores: Scores) -> Scores:
    is_match = scores > 0
    descending = np.sort(-scores[is_match])
    shares = np.where(np.isnan(scores), scores, np.float32(0))
    shares[is_match] = 1 / (RRF_K + 1 + np.searchsorted(descending, -scores[is_match]))
    return shares
