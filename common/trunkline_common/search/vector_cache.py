"""A cache of vectors by their text, in the user's cache folder. All processes share it."""

import hashlib
import logging
import sqlite3
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing, contextmanager

import numpy as np
from numpy.typing import NDArray

from trunkline_common.folders import cache_folder

logger = logging.getLogger(__name__)

Vector = NDArray[np.float32]

_FORMAT_VERSION = 1
_STORED_TYPE = np.dtype("<f2")


def round_as_stored(vector: Vector) -> Vector:
    """Round a vector as the cache does, so that a first run ranks like a second."""
    return vector.astype(_STORED_TYPE).astype(np.float32)


class VectorCache:
    """A SQLite file of one model's vectors, keyed by a hash of the text.

    It never stores the text. If it fails, search still works but is slower.
    """

    def __init__(self, model: str) -> None:
        self._path = cache_folder() / f"vectors-{_FORMAT_VERSION}-{_digest(model).hex()}.db"
        self._has_warned = False

    def get(self, texts: Sequence[str]) -> dict[str, Vector]:
        found: dict[str, Vector] = {}
        with self._log_errors(), self._connect() as conn:
            conn.execute("BEGIN")
            for text in texts:
                rows = conn.execute("SELECT vector FROM vectors WHERE key = ?", (_digest(text),))
                if row := rows.fetchone():
                    found[text] = np.frombuffer(row[0], _STORED_TYPE).astype(np.float32)
        return found

    def put(self, vectors: Mapping[str, Vector]) -> None:
        rows = [
            (_digest(text), row.astype(_STORED_TYPE).tobytes()) for text, row in vectors.items()
        ]
        with self._log_errors(), self._connect() as conn, conn:
            conn.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)

    @contextmanager
    def _connect(self) -> Generator[sqlite3.Connection]:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(self._path, timeout=10)) as conn:
            conn.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
            yield conn

    @contextmanager
    def _log_errors(self) -> Generator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            if not self._has_warned:
                logger.warning("Vectors cannot be cached in %s: %s", self._path, error)
            self._has_warned = True


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()[:16]
