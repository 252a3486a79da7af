import pytest

from trunkline_common.server_kit.caller import LOCAL
from trunkline_knowledge.knowledge_base import KnowledgeBase


class IndexedFolder:
    """A folder of documents, and a knowledge base over it."""

    def __init__(self, folder, knowledge_base):
        self.folder, self.knowledge_base = folder, knowledge_base

    def put(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def index(self, name="", collection=None, scope=None):
        indexer = self.knowledge_base.indexer
        return indexer.sync(indexer.add([self.folder / name], collection, scope))

    def watch_once(self):
        indexer = self.knowledge_base.indexer
        return indexer.sync(indexer.sources(), is_unattended=True)

    def titles(self, caller=LOCAL):
        return {each.title for each in self.knowledge_base.documents(caller).documents}

    def search(self, *queries, caller=LOCAL, **options):
        return self.knowledge_base.search(caller, queries, **options)

    def names(self, *queries, **options):
        return [hit.document for hit in self.search(*queries, **options).hits]


@pytest.fixture
def indexed(tmp_path, db, monkeypatch):
    monkeypatch.setenv("TRUNKLINE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "docs").mkdir()
    with KnowledgeBase.open(db) as knowledge_base:
        yield IndexedFolder(tmp_path / "docs", knowledge_base)
