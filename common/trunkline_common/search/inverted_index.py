"""BM25 in memory, for a list that is searched far more often than it changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from trunkline_common.search.fusion import Scores

Selection = NDArray[np.bool_]
"""A mask with one flag for each document."""

K1, B = 1.2, 0.6


@dataclass(frozen=True, slots=True)
class TermCounts:
    """One document's term hashes and their weights. The hashes are valid in this process only."""

    hashes: NDArray[np.int64]
    counts: Scores
    length: float

    @classmethod
    def of(cls, counts: Mapping[str, float]) -> Self:
        hashes = np.array([hash(term) for term in counts], np.int64)
        return cls(hashes, np.array(list(counts.values()), np.float32), sum(counts.values()))


class InvertedIndex:
    """An immutable BM25 index. Building a new one from existing `TermCounts` is cheap."""

    def __init__(self, documents: Sequence[TermCounts]) -> None:
        hashes = np.concatenate([np.zeros(0, np.int64), *(each.hashes for each in documents)])
        counts = np.concatenate([np.zeros(0, np.float32), *(each.counts for each in documents)])
        document_ids = np.repeat(
            np.arange(len(documents), dtype=np.int32), [len(each.hashes) for each in documents]
        )
        order = np.argsort(hashes)
        self._hashes, self._counts, self._document_ids = (
            hashes[order],
            counts[order],
            document_ids[order],
        )
        self._lengths = np.array([each.length for each in documents], np.float32)

    def scores(self, terms: Mapping[str, float], among: Selection) -> Scores:
        """Score each document of `among`. The others do not affect any score, even by IDF."""
        size = int(np.count_nonzero(among))
        totals = np.zeros(len(among), np.float32)
        mean_length = float(self._lengths[among].sum()) / max(size, 1) or 1
        hashes = np.array([hash(term) for term in terms], np.int64)
        starts, ends = self._hashes.searchsorted(hashes), self._hashes.searchsorted(hashes, "right")
        for weight, start, end in zip(terms.values(), starts, ends, strict=True):
            if start == end:
                continue
            kept = among[self._document_ids[start:end]]
            document_ids, counts = (
                self._document_ids[start:end][kept],
                self._counts[start:end][kept],
            )
            idf = float(np.log1p((size - len(document_ids) + 0.5) / (len(document_ids) + 0.5)))
            damping = K1 * (1 - B + B * self._lengths[document_ids] / mean_length)
            totals[document_ids] += weight * idf * (K1 + 1) * counts / (counts + damping)
        return totals[among]
