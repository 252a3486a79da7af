"""Pseudo-relevance feedback: passages that resemble the best hits move up in the ranking.

A question has few words. Its best answers have many more, which the other answers tend to share.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

DEPTH = 30
"""How many of the best passages take part."""

_WEIGHT = 3.0
# A higher similarity counts the same, so that copies of a passage cannot lift each other far.
_MAX_SIMILARITY = 0.2


def bonuses(scores: Sequence[float], term_counts: Sequence[Counter[str]]) -> list[float]:
    """Return what to add to each score, at least 0. `term_counts` has each passage's terms."""
    if len(scores) < 3 or not (spread := max(scores) - min(scores)):
        return [0.0] * len(scores)
    influence = ((np.array(scores) - min(scores)) / spread) ** 3
    support = np.minimum(_similarities(term_counts) / _MAX_SIMILARITY, 1) @ (
        influence / influence.sum()
    )
    return (_WEIGHT * spread * support).tolist()


def _similarities(term_counts: Sequence[Counter[str]]) -> NDArray[np.float64]:
    """Return the cosines of TF-IDF vectors. IDF is computed among these passages only."""
    terms = list(chain.from_iterable(term_counts))
    columns = np.unique(np.fromiter(map(hash, terms), np.int64), return_inverse=True)[1]
    rows = np.repeat(np.arange(len(term_counts)), [len(each) for each in term_counts])
    counts = np.fromiter(chain.from_iterable(each.values() for each in term_counts), np.float64)
    document_frequency = np.bincount(columns)[columns]
    weights = np.log1p(counts) * np.log((len(term_counts) + 1) / document_frequency)
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    # Most terms are in one passage only, and add nothing to a product.
    kept = document_frequency > 1
    common, places = np.unique(columns[kept], return_inverse=True)
    shared = np.zeros((len(term_counts), len(common)))
    shared[rows[kept], places] = weights[kept]
    # A matrix product would start BLAS threads, which then spin on every core.
    similarities: NDArray[np.float64] = np.einsum("ik,jk->ij", shared, shared)
    np.fill_diagonal(similarities, 1)
    return similarities
