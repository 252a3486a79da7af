"""A second look at a ranking: passages that resemble the best ones move up.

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
# Any likeness above this counts the same, so that copies of a passage cannot lift each other far.
_ALIKE = 0.2


def bonuses(scores: Sequence[float], bags: Sequence[Counter[str]]) -> list[float]:
    """What to add to each score, never less than 0. `bags` holds each passage's terms."""
    if len(scores) < 3 or not (spread := max(scores) - min(scores)):
        return [0.0] * len(scores)
    say = ((np.array(scores) - min(scores)) / spread) ** 3
    support = np.minimum(_likeness(bags) / _ALIKE, 1) @ (say / say.sum())
    return (_WEIGHT * spread * support).tolist()


def _likeness(bags: Sequence[Counter[str]]) -> NDArray[np.float64]:
    """Cosines of TF-IDF vectors. A term is rare if few of these passages hold it."""
    terms = list(chain.from_iterable(bags))
    columns = np.unique(np.fromiter(map(hash, terms), np.int64), return_inverse=True)[1]
    rows = np.repeat(np.arange(len(bags)), [len(bag) for bag in bags])
    counts = np.fromiter(chain.from_iterable(bag.values() for bag in bags), np.float64)
    holders = np.bincount(columns)[columns]
    weights = np.log1p(counts) * np.log((len(bags) + 1) / holders)
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    # Most terms are in one passage only, and add nothing to a product.
    kept = holders > 1
    common, places = np.unique(columns[kept], return_inverse=True)
    shared = np.zeros((len(bags), len(common)))
    shared[rows[kept], places] = weights[kept]
    # Not a matrix product, which would wake BLAS threads that then spin on every core.
    likeness: NDArray[np.float64] = np.einsum("ik,jk->ij", shared, shared)
    np.fill_diagonal(likeness, 1)
    return likeness
