"""The vectors of a stored collection, in memory."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trunkline_common.search.fusion import Scores
from trunkline_common.search.vector_cache import Vector

IntArray = NDArray[np.int64]

_BLOCK_ROWS = 4096


@dataclass(frozen=True, slots=True)
class Cosines:
    """A query's cosines, as parallel arrays with one entry for each document."""

    ids: IntArray
    serials: IntArray
    scores: Scores


class VectorTable:
    """A thread-safe table of vectors. It grows by blocks, so that no vector is copied."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rows: dict[int, int] = {}
        self._free: list[int] = []
        self._blocks: list[Vector] = []
        self._ids: IntArray = np.zeros(0, np.int64)
        # 0 marks a row that holds nothing.
        self._serials: IntArray = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self._rows)

    def set(self, changes: Iterable[tuple[int, int, Vector | None]]) -> None:
        """Apply changes of the form (id, serial, vector). A vector of None removes the id."""
        with self._lock:
            for id, serial, vector in changes:
                if (old := self._rows.pop(id, None)) is not None:
                    self._serials[old] = 0
                    self._free.append(old)
                if vector is not None:
                    row = self._rows[id] = self._free_row(len(vector))
                    self._blocks[row // _BLOCK_ROWS][row % _BLOCK_ROWS] = vector
                    self._ids[row], self._serials[row] = id, serial

    def cosines(self, query: Vector) -> Cosines:
        with self._lock:
            ids, serials, blocks = self._ids.copy(), self._serials.copy(), list(self._blocks)
        scores = np.concatenate([cosines(block, query) for block in blocks])
        with self._lock:
            is_current = (serials > 0) & (serials == self._serials[: len(serials)])
        return Cosines(ids[is_current], serials[is_current], scores[is_current])

    def _free_row(self, size: int) -> int:
        if not self._free:
            start = len(self._ids)
            self._blocks.append(np.zeros((_BLOCK_ROWS, size), np.float32))
            self._ids, self._serials = (
                np.pad(a, (0, _BLOCK_ROWS)) for a in (self._ids, self._serials)
            )
            self._free = list(reversed(range(start, start + _BLOCK_ROWS)))
        return self._free.pop()


def cosines(vectors: Vector, query: Vector) -> Scores:
    """Compute row by row: a matrix product starts BLAS threads, which spin on every core."""
    return np.vecdot(vectors, query)
