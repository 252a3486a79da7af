"""Search by keywords and by meaning over a collection in SQL.

    index = KeywordIndex("notes_index", {"title": 3, "text": 1})   # both: create() in a migration
    changes = ChangeLog("notes_changes")

    with database.write() as conn:          # a write needs no model, and no numpy
        index.put(conn, documents)          # or index.remove
        changes.note(conn, documents)       # for deletions too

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
from trunkline_common.search.fusion import Contribution, FusedScores, RankerScores, Scores, best
from trunkline_common.search.glossary import Glossary
from trunkline_common.search.index import MAX_QUERY_CHARS, KeywordIndex
from trunkline_common.search.pgvector import SharedVectors, shared_vectors
from trunkline_common.search.settings import Fusion
from trunkline_common.search.vector_cache import Vector
from trunkline_common.search.vector_table import Cosines, Numbers, VectorTable

logger = logging.getLogger(__name__)

Texts = Callable[[sa.Connection, Sequence[int]], Mapping[int, str]]
"""Gives the text to embed for each id that still exists. Only about 200 words of it are read."""

KEYWORDS, MEANING = "keywords", "meaning"
DEPTH = 100
"""How many candidates each ranker brings, unless the limit is higher."""

_BATCH = 256
_POLL_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class SearchMatch:
    id: int
    score: float
    """Comparable only within one ranking."""
    contributions: tuple[Contribution, ...]
    """For each phrasing in turn: `KEYWORDS`, then `MEANING` if the model could read it."""


@dataclass(frozen=True, slots=True)
class Ranking:
    matches: Sequence[SearchMatch]
    keyword_total: int
    """How many documents share a term with the best phrasing. Counting stops past `DEPTH`."""
    cosine: float | None
    """The highest among the candidates, or None if meaning had no vote.

    It is scaled so that unrelated texts get 0 from any model. Meaning always finds something,
    but what is under 0.3 is rarely on the subject.
    """


class HybridSearch:
    """Safe to share between threads. Every method but `start` blocks."""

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
        """`meaning_weight` is what meaning counts, where keywords count 1."""
        self._database, self._index, self._changes = database, index, changes
        self._texts, self._embedder = texts, embedder
        self._fusion: Fusion = fusion
        self._meaning_weight = meaning_weight
        self._vectors = VectorTable()
        self._shared: SharedVectors | None = None
        self._may_share = database.is_shared
        self._serial = 0
        self._waiting: dict[int, int] = {}
        self._refused: set[int] = set()
        self._catching_up = threading.Lock()
        self._settled, self._closed = threading.Event(), threading.Event()
        self._follower = threading.Thread(target=self._follow, name="vectors", daemon=True)

    def catch_up(self, *, progress: bool = False) -> None:
        """Load the model and embed what changed. Returns at once if there is no model."""
        if not self._embedder.load():
            return
        with self._catching_up:
            self._embedder.calibrate(LONG_WAIT_SECONDS)
            if self._may_share:
                name, model = f"{self._changes.name}_vectors", self._embedder.identity
                self._shared, self._may_share = shared_vectors(self._database, name, model), False
            with self._database.read() as conn:
                if self._shared:
                    self._waiting |= self._shared.without_vector(conn, self._serial)
                    self._serial = self._shared.last_serial(conn)
                behind = len(self._waiting) + self._changes.count_after(conn, self._serial)
            done = self._embed_changes()
            for _ in track(done, "Embedding", behind) if progress and behind else done:
                pass

    def without_vector(self) -> list[int]:
        """The documents that the model refused or failed on. The next run asks for them again."""
        with self._catching_up:
            return sorted({*self._waiting, *self._refused})

    def start(self) -> None:
        """Keep catching up in a thread, also with what other processes write."""
        self._follower.start()

    def wait(self, seconds: float) -> bool:
        """After `start`: whether the first catching up has ended, waiting that long at most.

        Cached vectors load within seconds, so a server's first search may well wait for them.
        """
        return self._settled.wait(seconds)

    def close(self) -> None:
        """Closes the embedder too. Call it before closing the database."""
        self._closed.set()
        self._embedder.close()
        if self._follower.is_alive():
            self._follower.join()

    def search(
        self,
        conn: sa.Connection,
        queries: Sequence[str],
        *,
        within: Ids | None = None,
        limit: int,
        glossary: Glossary | None = None,
    ) -> Ranking:
        """The best documents for one or more phrasings of a question. It never waits for vectors.

        `within` selects the ids that may be found; no other is ranked. A document without a
        current vector competes on its keywords. A query of codes alone, such as OPS-12, is left
        to keywords if they find it.
        """
        depth = max(DEPTH, limit)
        asked = [_expanded(query, glossary) for query in queries]
        with ThreadPoolExecutor(1) as beside:
            scans = [beside.submit(self._scan, query) for query in asked]
            found = [self._index.top(conn, query, within=within, limit=depth) for query in asked]
        by_words = {hit.id for hits in found for hit in hits.page}
        wanted = [
            None if hits.total and words.has_only_codes(query) else scan.result()
            for query, hits, scan in zip(asked, found, scans, strict=True)
        ]
        near = self._completed(conn, wanted, within, depth, by_words)
        nearest = {
            int(scan.ids[row]): int(scan.serials[row])
            for scan in filter(None, near)
            for row in _nearest(conn, scan, within, depth)
        }
        ids, serials = self._candidates(conn, by_words, nearest)
        if not ids:
            return Ranking([], 0, None)
        votes: list[RankerScores] = []
        for hits, scan in zip(found, near, strict=True):
            scores = {hit.id: hit.score for hit in hits.page}
            # What did not make the page may be just below it. RRF counts only what was found.
            cut = hits.total > len(hits.page) and self._fusion == "score"
            rest = hits.page[-1].score if cut else 0
            votes.append(
                RankerScores(KEYWORDS, np.array([scores.get(id, rest) for id in ids], np.float32))
            )
            if scan and nearest:
                votes.append(RankerScores(MEANING, _current(scan, serials), self._meaning_weight))
        fused = FusedScores(votes, self._fusion)
        places: list[int] = best(fused.scores, limit).tolist()
        matches = [
            SearchMatch(ids[at], float(fused.scores[at]), fused.explain(at)) for at in places
        ]
        tops = [v.scores[at] for v in votes if v.ranker == MEANING for at in best(v.scores, 1)]
        cosine = self._embedder.closeness(float(max(tops))) if tops else None
        return Ranking(matches, max(hits.total for hits in found), cosine)

    def _scan(self, query: str) -> Cosines | Vector | None:
        """Shared vectors are scanned by the database, so for those this stops at the query's."""
        vector = self._embedder.query(query) if self._vectors or self._shared else None
        return vector if vector is None or self._shared else self._vectors.cosines(vector)

    def _completed(
        self,
        conn: sa.Connection,
        scans: Sequence[Cosines | Vector | None],
        within: Ids | None,
        depth: int,
        by_words: set[int],
    ) -> list[Cosines | None]:
        """Each phrasing's cosines cover the candidates of all."""

        def asked(also: set[int], most: int) -> list[Cosines | None]:
            return [
                scan
                if scan is None or isinstance(scan, Cosines)
                else self._shared and self._shared.cosines(conn, scan, within, most, also)
                for scan in scans
            ]

        near = asked(by_words, depth)
        if self._shared and len(scans) > 1:
            return asked({id_ for scan in near if scan for id_ in scan.ids.tolist()}, 0)
        return near

    def _candidates(
        self, conn: sa.Connection, by_words: set[int], nearest: Mapping[int, int]
    ) -> tuple[list[int], list[int]]:
        """Ids, newest first, and their serials. An outdated vector brings no candidate."""
        now = self._changes.serials(conn, by_words | set(nearest)) if nearest else {}
        current = {id for id, serial in nearest.items() if now.get(id) == serial}
        ids = sorted(by_words | current, reverse=True)
        return ids, [now.get(id, -1) for id in ids]

    def _embed_changes(self) -> Iterator[int]:
        waiting = list(self._waiting.items())
        for at in range(0, len(waiting), _BATCH):
            if self._embedder.is_resting or self._closed.is_set():
                break
            serials = dict(waiting[at : at + _BATCH])
            self._embed(serials)
            yield from serials
        while not self._closed.is_set():
            with self._database.read() as conn:
                serials = self._changes.after(conn, self._serial, _BATCH)
            if not serials:
                return
            self._embed(serials)
            self._serial = max(serials.values())
            yield from serials

    def _embed(self, serials: Mapping[int, int]) -> None:
        """If the model fails, cached vectors are still used, and the other documents wait."""
        with self._database.read() as conn:
            by_id = self._texts(conn, list(serials))
        texts = [by_id.get(id, "") for id in serials]
        made = self._embedder.documents(texts, LONG_WAIT_SECONDS)
        vectors = self._embedder.cached(texts) if made is None else made
        (self._shared or self._vectors).set(zip(serials, serials.values(), vectors, strict=True))
        for id, text, vector in zip(serials, texts, vectors, strict=True):
            self._waiting.pop(id, None)
            self._refused.discard(id)
            if vector is None and self._embedder.reads(text):
                if made is None:
                    self._waiting[id] = serials[id]
                else:
                    self._refused.add(id)

    def _follow(self) -> None:
        try:
            while self._embedder.load():
                try:
                    self.catch_up()
                except Failure as failure:
                    logger.debug("Vectors are behind: %s", failure)
                self._settled.set()
                if self._closed.wait(_POLL_SECONDS):
                    return
        finally:
            self._settled.set()


def _expanded(query: str, glossary: Glossary | None) -> str:
    """A query that is too long is passed on as it is, for the index to refuse."""
    if glossary is None or len(query) > MAX_QUERY_CHARS:
        return query
    return glossary.expand(query)[:MAX_QUERY_CHARS]


def _nearest(conn: sa.Connection, scan: Cosines, within: Ids | None, depth: int) -> list[int]:
    """The rows of the best permitted vectors. A wide filter is asked only about the closest."""
    if within is None:
        return best(scan.scores, depth).tolist()
    column, rows = within.subquery().c[0], best(scan.scores, depth * 10)
    asked: list[int] = scan.ids[rows].tolist()
    rows = rows[np.isin(asked, _numbers(conn, sa.select(column).where(column.in_(asked))))]
    if len(rows) < depth and len(asked) < len(scan.ids):
        rows = np.flatnonzero(np.isin(scan.ids, _numbers(conn, within)))
        rows = rows[best(scan.scores[rows], depth)]
    return rows[:depth].tolist()


def _numbers(conn: sa.Connection, ids: Ids) -> Numbers:
    """As one string: many rows would take several times as long to fetch."""
    column = ids.subquery().c[0]
    joined = conn.scalar(sa.select(sa.func.aggregate_strings(column.cast(sa.Text), ",")))
    return np.fromstring(joined or "", np.int64, sep=",")


def _current(scan: Cosines, serials: Sequence[int]) -> Scores:
    """The cosine for each serial, or NaN where the vector is missing or of an earlier text."""
    rows = np.isin(scan.serials, serials)
    known = dict(zip(scan.serials[rows].tolist(), scan.scores[rows].tolist(), strict=True))
    return np.array([known.get(serial, np.nan) for serial in serials], np.float32)
