"""BM25 in memory, for a list that is searched far more often than it changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from trunkline_common.search.fusion import Scores

Selection = NDArray[np.bool_]

K1, B = 1.2, 0.6


@dataclass(frozen=True, slots=True)
class TermCounts:
    """One document's terms, as hashes, and how much each counts. Valid in this process only."""

    hashes: NDArray[np.int64]
    counts: Scores
    length: float

    @classmethod
    def of(cls, counts: Mapping[str, float]) -> Self:
        hashes = np.array([hash(term) for term in counts], np.int64)
        return cls(hashes, np.array(list(counts.values()), np.float32), sum(counts.values()))


class InvertedIndex:
    """Never changes. Building another from bags that are mostly the same is cheap."""

    def __init__(self, bags: Sequence[TermCounts]) -> None:
        hashes = np.concatenate([np.zeros(0, np.int64), *(bag.hashes for bag in bags)])
        counts = np.concatenate([np.zeros(0, np.float32), *(bag.counts for bag in bags)])
        owners = np.repeat(np.arange(len(bags), dtype=np.int32), [len(bag.hashes) for bag in bags])
        order = np.argsort(hashes)
        self._hashes, self._counts, self._owners = hashes[order], counts[order], owners[order]
        self._lengths = np.array([bag.length for bag in bags], np.float32)

    def scores(self, terms: Mapping[str, float], among: Selection) -> Scores:
        """A score for each document of `among`. The others count for nothing, not even rarity."""
        size = int(np.count_nonzero(among))
        totals = np.zeros(len(among), np.float32)
        usual = float(self._lengths[among].sum()) / max(size, 1) or 1
        hashes = np.array([hash(term) for term in terms], np.int64)
        starts, ends = self._hashes.searchsorted(hashes), self._hashes.searchsorted(hashes, "right")
        for weight, start, end in zip(terms.values(), starts, ends, strict=True):
            if start == end:
                continue
            kept = among[self._owners[start:end]]
            owners, counts = self._owners[start:end][kept], self._counts[start:end][kept]
            rarity = float(np.log1p((size - len(owners) + 0.5) / (len(owners) + 0.5)))
            damping = K1 * (1 - B + B * self._lengths[owners] / usual)
            totals[owners] += weight * rarity * (K1 + 1) * counts / (counts + damping)
        return totals[among]
