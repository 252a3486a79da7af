import pytest

from trunkline_common.server_kit.caller import LOCAL
from trunkline_knowledge.library import Library


class Shelf:
    """A folder of documents, and a library over it."""

    def __init__(self, folder, library):
        self.folder, self.library = folder, library

    def put(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def index(self, name="", collection=None, scope=None):
        indexer = self.library.indexer
        return indexer.sync(indexer.add([self.folder / name], collection, scope))

    def follow_once(self):
        indexer = self.library.indexer
        return indexer.sync(indexer.sources(), is_unattended=True)

    def titles(self, caller=LOCAL):
        return {each.title for each in self.library.documents(caller).documents}

    def search(self, *queries, caller=LOCAL, **options):
        return self.library.search(caller, queries, **options)

    def names(self, *queries, **options):
        return [hit.document for hit in self.search(*queries, **options).hits]


@pytest.fixture
def shelf(tmp_path, db, monkeypatch):
    monkeypatch.setenv("TRUNKLINE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "docs").mkdir()
    with Library.open(db) as library:
        yield Shelf(tmp_path / "docs", library)
