"""The knowledge base: indexing, searching and reading documents. This module does not use MCP."""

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
from trunkline_common.server_kit.status import ServerStatus
from trunkline_knowledge import pages, sample, store, tables
from trunkline_knowledge.access import Access
from trunkline_knowledge.indexer import Indexer
from trunkline_knowledge.results import DocumentList, DocumentPage, SearchResult
from trunkline_knowledge.search import PassageSearch, texts_to_embed
from trunkline_knowledge.status import read_status
from trunkline_knowledge.watcher import Watcher

WARM_UP_SECONDS = 8
MEANING_WEIGHT = 1.3

_MIGRATIONS = Path(__file__).with_name("migrations")


class KnowledgeBase:
    """One store of documents, with its indexer and its search engine."""

    def __init__(self, database: Database, embeddings: Embeddings) -> None:
        self.indexer = Indexer(database)
        self._db, self._embeddings = database, embeddings
        embedder = Embedder(embeddings)
        self._engine = HybridSearch(
            database,
            tables.index,
            tables.changes,
            texts_to_embed,
            embedder,
            meaning_weight=MEANING_WEIGHT,
        )
        self._search = PassageSearch(self._engine, embedder)
        self._watcher = Watcher(self.indexer)
        self._uses_vectors, self._warm_up_ends = False, 0.0

    @classmethod
    @contextmanager
    def open(
        cls, db: str | Path, embeddings: Embeddings = OFF, *, create: bool = True
    ) -> Generator[Self]:
        database = Database.open(db, name="knowledge", migrations=_MIGRATIONS, create=create)
        with closing(database), closing(cls(database, embeddings)) as knowledge_base:
            yield knowledge_base

    def close(self) -> None:
        self._watcher.close()
        self._engine.close()

    def ping(self) -> None:
        self._db.ping()

    def is_empty(self) -> bool:
        with self._db.read() as conn:
            return conn.scalar(sa.select(tables.documents.c.key).limit(1)) is None

    def mixes_sample(self) -> bool:
        """Whether the store has both the made-up sample and other documents."""
        with self._db.read() as conn:
            return sample.is_mixed(conn)

    def size(self) -> tuple[int, int]:
        """Return the number of documents and of passages."""
        count = sa.select(sa.func.count())
        with self._db.read() as conn:
            documents = conn.execute(count.select_from(tables.documents)).scalar_one()
            return documents, conn.execute(count.select_from(tables.passages)).scalar_one()

    def embed(self) -> None:
        """Compute the missing vectors now, so that a server finds them in the cache."""
        self._engine.catch_up(progress=True)

    def without_vector(self) -> Counter[str]:
        """Count each document's passages that the model refused or failed on in `embed`."""
        passages, documents = tables.passages, tables.documents
        names = sa.select(documents.c.name).join(passages, passages.c.document == documents.c.key)
        counts = Counter[str]()
        with self._db.read() as conn:
            for ids in store.batches(self._engine.without_vector()):
                counts.update(conn.scalars(names.where(passages.c.id.in_(ids))))
        return counts

    def watch_sources(self) -> None:
        """Keep the index in sync with its folders in the background, until `close`."""
        self._watcher.start()

    def start(self) -> None:
        """Start embedding in the background. Early searches wait, but not for a download."""
        if _needs_no_download(self._embeddings):
            self._warm_up_ends = time.monotonic() + WARM_UP_SECONDS
        self._engine.start()
        self._uses_vectors = self._embeddings != OFF

    def search(
        self,
        caller: Caller,
        queries: Sequence[str],
        limit: int = 5,
        collection: str | None = None,
        explain: bool = False,
    ) -> SearchResult:
        self._watcher.wait_for_first_pass()
        wait_seconds = max(0, self._warm_up_ends - time.monotonic())
        is_warming = self._uses_vectors and not self._engine.wait(wait_seconds)
        with self._db.read() as conn:
            access = Access.of(conn, caller, collection)
            found = self._search.find(conn, access, list(dict.fromkeys(queries)), limit, explain)
        if is_warming and found.note:
            found.note += " Search by meaning is still starting, so a later try may find more."
        return found

    def status(self, caller: Caller) -> ServerStatus:
        self._watcher.wait_for_first_pass()
        return read_status(self._db, caller)

    def read(self, caller: Caller, reference: str) -> DocumentPage:
        self._watcher.wait_for_first_pass()
        with self._db.read() as conn:
            return pages.read_page(conn, Access.of(conn, caller), reference)

    def documents(
        self,
        caller: Caller,
        name: str = "",
        collection: str | None = None,
        limit: int = 50,
        cursor: str = "",
    ) -> DocumentList:
        self._watcher.wait_for_first_pass()
        with self._db.read() as conn:
            return pages.list_documents(
                conn, Access.of(conn, caller, collection), name, limit, cursor
            )


def _needs_no_download(embeddings: Embeddings) -> bool:
    if embeddings == OFF:
        return False
    try:
        return (
            isinstance(embeddings, EmbeddingsEndpoint)
            or model_files.find_local(embeddings) is not None
        )
    except (model_files.ModelError, ValueError):
        return False
