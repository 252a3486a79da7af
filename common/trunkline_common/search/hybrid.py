"""Search by keywords and by meaning over a collection in SQL.

    index = KeywordIndex("notes_index", {"title": 3, "text": 1})   # both: create() in a migration
    changes = ChangeLog("notes_changes")

    with database.write() as conn:          # a write needs no model, and no numpy
        index.put(conn, documents)          # or index.remove
        changes.record(conn, documents)       # for deletions too

    search = HybridSearch(database, index, changes, texts, Embedder(setting))
    search.catch_up(progress=True)          # a command: embed now
    search.start()                          # a server: embed in the background, until close()
    with database.read() as conn:
        ranking = search.search(conn, ["disk full"], within=permitted_ids, limit=10)

Vectors are not in the store. They are in the user's cache by content, and in memory once caught
up, so a read-only store or another model needs no migration. With PostgreSQL they are in
pgvector instead of in memory.
"""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from trunkline_common.database import Database
from trunkline_common.errors import Failure
from trunkline_common.progress import track
from trunkline_common.search import words
from trunkline_common.search.changes import ChangeLog
from trunkline_common.search.embedder import LONG_WAIT_SECONDS, Embedder
from trunkline_common.search.fts5 import Ids
from trunkline_common.search.fusion import (
    Contribution,
    FusedScores,
    RankerScores,
    Scores,
    top_indexes,
)
from trunkline_common.search.glossary import Glossary
from trunkline_common.search.index import MAX_QUERY_CHARS, Hits, KeywordIndex
from trunkline_common.search.pgvector import SharedVectors, open_shared_vectors
from trunkline_common.search.settings import Fusion
from trunkline_common.search.vector_cache import Vector
from trunkline_common.search.vector_table import Cosines, IntArray, VectorTable

logger = logging.getLogger(__name__)

Texts = Callable[[sa.Connection, Sequence[int]], Mapping[int, str]]
"""Returns the text to embed for each id that still exists. About 200 words of it are used."""

KEYWORDS, MEANING = "keywords", "meaning"
DEPTH = 100
"""The number of candidates that each ranker returns, unless the limit is higher."""

_BATCH_SIZE = 256
_POLL_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class SearchMatch:
    """A document that a search found, with its score and each ranker's part in it."""

    id: int
    score: float
    """Comparable only within one ranking."""
    contributions: tuple[Contribution, ...]
    """For each phrasing, in order: `KEYWORDS`, then `MEANING` if the model could read it."""

    def cosines(self) -> list[float | None]:
        """Return the cosine for each phrasing, or None where meaning had no part."""
        found: list[float | None] = []
        for part in self.contributions:
            if part.ranker == KEYWORDS:
                found.append(None)
            else:
                found[-1] = part.score
        return found


@dataclass(frozen=True, slots=True)
class Ranking:
    """The result of a hybrid search: the matches, best first, and how good they are."""

    matches: Sequence[SearchMatch]
    keyword_total: int
    """How many documents share a term with the best phrasing. Counting stops past `DEPTH`."""
    cosine: float | None
    """The highest cosine among the candidates, or None if only keywords were used.

    It is scaled so that unrelated texts get 0 from any model. A search by meaning always finds
    something, but a match under 0.3 is rarely relevant.
    """


class HybridSearch:
    """A search that combines a keyword index with vectors, and keeps the vectors current.

    It is thread-safe. Every method except `start` blocks.
    """

    def __init__(
        self,
        database: Database,
        index: KeywordIndex,
        changes: ChangeLog,
        texts: Texts,
        embedder: Embedder,
        *,
        fusion: Fusion = "score",
        meaning_weight: float = 1.0,
    ) -> None:
        """`meaning_weight` is the weight of the vector ranker. Keywords have weight 1."""
        self._database, self._index, self._changes = database, index, changes
        self._texts, self._embedder = texts, embedder
        self._fusion: Fusion = fusion
        self._meaning_weight = meaning_weight
        self._vectors = VectorTable()
        self._shared_vectors: SharedVectors | None = None
        self._should_try_pgvector = database.is_shared
        self._serial = 0
        self._pending: dict[int, int] = {}
        self._refused: set[int] = set()
        self._catch_up_lock = threading.Lock()
        self._first_pass_done, self._closed = threading.Event(), threading.Event()
        self._delay, self._delay_ended = 0.0, threading.Event()
        self._thread = threading.Thread(
            target=self._update_in_background, name="vectors", daemon=True
        )

    def catch_up(self, *, progress: bool = False) -> None:
        """Load the model and embed what changed. Returns at once if there is no model."""
        if not self._embedder.load():
            return
        with self._catch_up_lock:
            self._embedder.calibrate(LONG_WAIT_SECONDS)
            if self._should_try_pgvector:
                name, model = f"{self._changes.name}_vectors", self._embedder.identity
                self._shared_vectors = open_shared_vectors(self._database, name, model)
                self._should_try_pgvector = False
            with self._database.read() as conn:
                if self._shared_vectors:
                    self._pending |= self._shared_vectors.without_vector(conn, self._serial)
                    self._serial = self._shared_vectors.last_serial(conn)
                backlog = len(self._pending) + self._changes.count_after(conn, self._serial)
            embedded_ids = self._embed_changes()
            if progress and backlog:
                embedded_ids = track(embedded_ids, "Embedding", backlog)
            for _ in embedded_ids:
                pass

    def without_vector(self) -> list[int]:
        """Return the ids that the model refused or failed on. The next run tries them again."""
        with self._catch_up_lock:
            return sorted({*self._pending, *self._refused})

    def start(self, delay: float = 0) -> None:
        """Run `catch_up` regularly in a thread. It also sees other processes' writes.

        The model loads after `delay` seconds, or at `end_delay`.
        """
        self._delay = delay
        self._thread.start()

    def end_delay(self) -> None:
        self._delay_ended.set()

    def wait(self, seconds: float) -> bool:
        """Wait up to `seconds` for the first `catch_up` after `start`. Return whether it ended.

        Cached vectors load within seconds, so it is worth waiting in a server's first search.
        """
        return self._first_pass_done.wait(seconds)

    def close(self) -> None:
        """Stop the thread and close the embedder. Call it before closing the database."""
        self._closed.set()
        self._embedder.close()
        self.end_delay()
        if self._thread.is_alive():
            self._thread.join()

    def search(
        self,
        conn: sa.Connection,
        queries: Sequence[str],
        *,
        within: Ids | None = None,
        limit: int,
        glossary: Glossary | None = None,
        index: KeywordIndex | None = None,
    ) -> Ranking:
        """Rank the documents for one or more phrasings of a question. It never waits for vectors.

        `within` selects the ids that may be found; no other is ranked. A document without a
        current vector is ranked by its keywords. A query of only codes, such as OPS-12, uses only
        keywords if they find it. `index` is another index of the same documents to search.
        """
        index, depth = index or self._index, max(DEPTH, limit)
        expanded = [_expand(query, glossary) for query in queries]
        with ThreadPoolExecutor(1) as pool:
            futures = [pool.submit(self._start_scan, query) for query in expanded]
            keyword_hits = [
                index.top(conn, query, within=within, limit=depth) for query in expanded
            ]
        keyword_ids = {hit.id for hits in keyword_hits for hit in hits.page}
        started = [
            None if hits.total and words.has_only_codes(query) else future.result()
            for query, hits, future in zip(expanded, keyword_hits, futures, strict=True)
        ]
        scans = self._finish_scans(conn, started, within, depth, keyword_ids)
        nearest = {
            int(scan.ids[row]): int(scan.serials[row])
            for scan in filter(None, scans)
            for row in _nearest_rows(conn, scan, within, depth)
        }
        ids, serials = self._candidates(conn, keyword_ids, nearest)
        if not ids:
            return Ranking([], 0, None)
        rankers: list[RankerScores] = []
        for hits, scan in zip(keyword_hits, scans, strict=True):
            rankers.append(RankerScores(KEYWORDS, self._keyword_scores(hits, ids)))
            if scan and nearest:
                cosines = _current_cosines(scan, serials)
                rankers.append(RankerScores(MEANING, cosines, self._meaning_weight))
        fused = FusedScores(rankers, self._fusion)
        order: list[int] = top_indexes(fused.scores, limit).tolist()
        matches = [SearchMatch(ids[at], float(fused.scores[at]), fused.explain(at)) for at in order]
        keyword_total = max(hits.total for hits in keyword_hits)
        return Ranking(matches, keyword_total, self._highest_cosine(rankers))

    def _keyword_scores(self, hits: Hits, ids: Sequence[int]) -> Scores:
        scores = {hit.id: hit.score for hit in hits.page}
        # A document that is not on a full page may be just below it. RRF counts only the page.
        is_cut_off = hits.total > len(hits.page) and self._fusion == "score"
        default = hits.page[-1].score if is_cut_off else 0
        return np.array([scores.get(id, default) for id in ids], np.float32)

    def _highest_cosine(self, rankers: Sequence[RankerScores]) -> float | None:
        cosines = [each.scores for each in rankers if each.ranker == MEANING]
        highest = [scores[at] for scores in cosines for at in top_indexes(scores, 1)]
        return self._embedder.rescale_cosine(float(max(highest))) if highest else None

    def _start_scan(self, query: str) -> Cosines | Vector | None:
        """Do the part of a vector scan that needs no connection, and so can run in a thread.

        That gives the cosines for vectors in memory, but only the query's vector for pgvector.
        """
        if not (self._vectors or self._shared_vectors):
            return None
        vector = self._embedder.query(query)
        if vector is None or self._shared_vectors:
            return vector
        return self._vectors.cosines(vector)

    def _finish_scans(
        self,
        conn: sa.Connection,
        started: Sequence[Cosines | Vector | None],
        within: Ids | None,
        depth: int,
        keyword_ids: set[int],
    ) -> list[Cosines | None]:
        """Return each phrasing's cosines, for the candidates of all phrasings."""

        def finish(scan: Cosines | Vector | None, limit: int, ids: set[int]) -> Cosines | None:
            if scan is None or isinstance(scan, Cosines):
                return scan
            if self._shared_vectors is None:
                return None
            return self._shared_vectors.cosines(conn, scan, within, limit, ids)

        scans = [finish(scan, depth, keyword_ids) for scan in started]
        if self._shared_vectors and len(started) > 1:
            all_ids = {id_ for scan in scans if scan for id_ in scan.ids.tolist()}
            return [finish(scan, 0, all_ids) for scan in started]
        return scans

    def _candidates(
        self, conn: sa.Connection, keyword_ids: set[int], nearest: Mapping[int, int]
    ) -> tuple[list[int], list[int]]:
        """Return the ids, newest first, and their serials. An outdated vector adds no id."""
        serials = self._changes.serials(conn, keyword_ids | set(nearest)) if nearest else {}
        current = {id for id, serial in nearest.items() if serials.get(id) == serial}
        ids = sorted(keyword_ids | current, reverse=True)
        return ids, [serials.get(id, -1) for id in ids]

    def _embed_changes(self) -> Iterator[int]:
        pending = list(self._pending.items())
        for at in range(0, len(pending), _BATCH_SIZE):
            if self._embedder.is_paused or self._closed.is_set():
                break
            serials = dict(pending[at : at + _BATCH_SIZE])
            self._embed(serials)
            yield from serials
        while not self._closed.is_set():
            with self._database.read() as conn:
                serials = self._changes.after(conn, self._serial, _BATCH_SIZE)
            if not serials:
                return
            self._embed(serials)
            self._serial = max(serials.values())
            yield from serials

    def _embed(self, serials: Mapping[int, int]) -> None:
        """If the model fails, cached vectors are still used, and other ids stay pending."""
        with self._database.read() as conn:
            by_id = self._texts(conn, list(serials))
        texts = [by_id.get(id, "") for id in serials]
        embedded = self._embedder.documents(texts, LONG_WAIT_SECONDS)
        vectors = self._embedder.cached_vectors(texts) if embedded is None else embedded
        table = self._shared_vectors or self._vectors
        table.set(zip(serials, serials.values(), vectors, strict=True))
        for id, text, vector in zip(serials, texts, vectors, strict=True):
            self._pending.pop(id, None)
            self._refused.discard(id)
            if vector is None and self._embedder.can_read(text):
                if embedded is None:
                    self._pending[id] = serials[id]
                else:
                    self._refused.add(id)

    def _update_in_background(self) -> None:
        try:
            self._delay_ended.wait(self._delay)
            while self._embedder.load():
                try:
                    self.catch_up()
                except Failure as failure:
                    logger.debug("Vectors are behind: %s", failure)
                self._first_pass_done.set()
                if self._closed.wait(_POLL_SECONDS):
                    return
        finally:
            self._first_pass_done.set()


def _expand(query: str, glossary: Glossary | None) -> str:
    """Add glossary terms. A query that is too long is left for the index to reject."""
    if glossary is None or len(query) > MAX_QUERY_CHARS:
        return query
    return glossary.expand(query)[:MAX_QUERY_CHARS]


def _nearest_rows(conn: sa.Connection, scan: Cosines, within: Ids | None, depth: int) -> list[int]:
    """Return the rows of the nearest permitted vectors.

    The filter is first tested on the closest ids only, because listing a wide filter is slow.
    """
    if within is None:
        return top_indexes(scan.scores, depth).tolist()
    column, rows = within.subquery().c[0], top_indexes(scan.scores, depth * 10)
    closest_ids: list[int] = scan.ids[rows].tolist()
    rows = rows[
        np.isin(closest_ids, _fetch_ids(conn, sa.select(column).where(column.in_(closest_ids))))
    ]
    if len(rows) < depth and len(closest_ids) < len(scan.ids):
        rows = np.flatnonzero(np.isin(scan.ids, _fetch_ids(conn, within)))
        rows = rows[top_indexes(scan.scores[rows], depth)]
    return rows[:depth].tolist()


def _fetch_ids(conn: sa.Connection, ids: Ids) -> IntArray:
    """Fetch the ids as one string: separate rows would take several times as long."""
    column = ids.subquery().c[0]
    joined = conn.scalar(sa.select(sa.func.aggregate_strings(column.cast(sa.Text), ",")))
    return np.fromstring(joined or "", np.int64, sep=",")


def _current_cosines(scan: Cosines, serials: Sequence[int]) -> Scores:
    """Return the cosine for each serial, or NaN where the vector is missing or outdated."""
    rows = np.isin(scan.serials, serials)
    known = dict(zip(scan.serials[rows].tolist(), scan.scores[rows].tolist(), strict=True))
    return np.array([known.get(serial, np.nan) for serial in serials], np.float32)
