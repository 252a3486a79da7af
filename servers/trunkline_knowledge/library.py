"""The documents, as callers may search and read them. No MCP here."""

import time
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from trunkline_common.database import Database
from trunkline_common.search import model_files
from trunkline_common.search.embedder import Embedder
from trunkline_common.search.hybrid import HybridSearch
from trunkline_common.search.settings import OFF, Embeddings, EmbeddingsEndpoint
from trunkline_common.server_kit.caller import Caller
from trunkline_knowledge import reading, storing, tables
from trunkline_knowledge.access import Access
from trunkline_knowledge.finding import Finder, texts_to_embed
from trunkline_knowledge.follower import Follower
from trunkline_knowledge.indexing import Indexer
from trunkline_knowledge.results import Found, Listing, Page

WARM_UP_SECONDS = 8
MEANING_WEIGHT = 1.3

_MIGRATIONS = Path(__file__).with_name("migrations")


class Library:
    """One store of documents, with its indexer and its search engine."""

    def __init__(self, database: Database, embeddings: Embeddings) -> None:
        self.indexer = Indexer(database)
        self._db, self._embeddings = database, embeddings
        self._engine = HybridSearch(
            database,
            tables.index,
            tables.changes,
            texts_to_embed,
            Embedder(embeddings),
            meaning_weight=MEANING_WEIGHT,
        )
        self._finder = Finder(self._engine)
        self._follower = Follower(self.indexer)
        self._started, self._patient_until = False, 0.0

    @classmethod
    @contextmanager
    def open(cls, db: str | Path, embeddings: Embeddings = OFF) -> Generator[Self]:
        database = Database.open(db, name="knowledge", migrations=_MIGRATIONS)
        with closing(database), closing(cls(database, embeddings)) as library:
            yield library

    def close(self) -> None:
        self._follower.close()
        self._engine.close()

    def ping(self) -> None:
        self._db.ping()

    def is_empty(self) -> bool:
        with self._db.read() as conn:
            return conn.scalar(sa.select(tables.documents.c.key).limit(1)) is None

    def size(self) -> tuple[int, int]:
        """How many documents and passages there are."""
        count = sa.select(sa.func.count())
        with self._db.read() as conn:
            documents = conn.execute(count.select_from(tables.documents)).scalar_one()
            return documents, conn.execute(count.select_from(tables.passages)).scalar_one()

    def embed(self) -> None:
        """Make the vectors that are missing now, so that a server finds them in the cache."""
        self._engine.catch_up(progress=True)

    def without_vector(self) -> Counter[str]:
        """After `embed`: how many passages of each document the model refused or failed on."""
        passages, documents = tables.passages, tables.documents
        names = sa.select(documents.c.name).join(passages, passages.c.document == documents.c.key)
        counts = Counter[str]()
        with self._db.read() as conn:
            for ids in storing.batches(self._engine.without_vector()):
                counts.update(conn.scalars(names.where(passages.c.id.in_(ids))))
        return counts

    def follow(self) -> None:
        """Follow the folders in the background, until `close`."""
        self._follower.start()

    def start(self) -> None:
        """Follow the store with vectors. Early searches wait briefly, but never for a download."""
        if _is_at_hand(self._embeddings):
            self._patient_until = time.monotonic() + WARM_UP_SECONDS
        self._engine.start()
        self._started = self._embeddings != OFF

    def search(
        self,
        caller: Caller,
        queries: Sequence[str],
        limit: int = 5,
        collection: str | None = None,
        explain: bool = False,
    ) -> Found:
        self._follower.wait_for_first_pass()
        patience = max(0, self._patient_until - time.monotonic())
        is_warming = self._started and not self._engine.wait(patience)
        with self._db.read() as conn:
            access = Access.of(conn, caller, collection)
            found = self._finder.find(conn, access, list(dict.fromkeys(queries)), limit, explain)
        if is_warming and found.note:
            found.note += " Search by meaning is still starting, so a later try may find more."
        return found

    def read(self, caller: Caller, reference: str) -> Page:
        self._follower.wait_for_first_pass()
        with self._db.read() as conn:
            return reading.read(conn, Access.of(conn, caller), reference)

    def documents(
        self,
        caller: Caller,
        name: str = "",
        collection: str | None = None,
        limit: int = 50,
        cursor: str = "",
    ) -> Listing:
        self._follower.wait_for_first_pass()
        with self._db.read() as conn:
            return reading.listing(conn, Access.of(conn, caller, collection), name, limit, cursor)


def _is_at_hand(embeddings: Embeddings) -> bool:
    if embeddings == OFF:
        return False
    try:
        return (
            isinstance(embeddings, EmbeddingsEndpoint)
            or model_files.find_local(embeddings) is not None
        )
    except (model_files.ModelError, ValueError):
        return False
