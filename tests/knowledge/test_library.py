import shutil
from collections import Counter

import pytest

from embeddings_service import serve_embeddings
from trunkline_common.errors import Code, Failure, UsageError
from trunkline_common.server_kit.caller import LOCAL, Caller
from trunkline_knowledge import feedback
from trunkline_knowledge.library import Library

READER = Caller("reader", frozenset({"read"}))
HR = Caller("hr", frozenset({"read", "hr"}))


def test_the_index_follows_edits_and_deletions_and_a_uri_outlives_an_edit(shelf):
    shelf.put("kept.md", "Printers")
    shelf.put("edited.md", "The allowance is for zeppelins.")
    gone = shelf.put("old/gone.md", "Zeppelins again")
    shelf.index()
    uri = shelf.search("allowance").hits[0].uri
    shelf.put("edited.md", "The allowance is for trains.")
    gone.unlink()
    report = shelf.index()
    assert (report.read, report.unchanged, report.removed) == (1, 1, 1)
    assert shelf.names("zeppelin") == []
    assert shelf.library.read(LOCAL, uri).parts[0].text == "The allowance is for trains."


def test_a_folder_that_is_out_of_reach_stays_until_it_is_forgotten(shelf):
    shelf.put("a.md", "Printers")
    shelf.index()
    shutil.rmtree(shelf.folder)
    indexer = shelf.library.indexer
    assert indexer.sync(indexer.sources()).problems and shelf.names("printer") == ["docs/a.md"]
    with pytest.raises(UsageError, match="forget"):
        shelf.index()
    assert indexer.forget([shelf.folder]).removed == 1
    assert shelf.library.size() == (0, 0)


def test_a_collection_is_hidden_from_those_without_its_scope(shelf):
    shelf.put("pay.md", "Pay day is Friday.")
    secret = shelf.put("hr/bands.md", "Pay bands: pay, pay, pay.")
    shelf.put("hr/glossary.yaml", "bluebird: pay")
    (shelf.folder / "link.md").symlink_to(secret)
    shelf.index()
    shelf.index("hr", "people", "knowledge:hr")
    shelf.index()
    shelf.index("hr/bands.md")
    [hit] = shelf.search("bluebird", caller=HR, limit=1).hits
    assert hit.document == "bands.md"
    assert shelf.names("pay", caller=READER, limit=1) == ["docs/pay.md"]
    assert shelf.names("bluebird", caller=READER) == []
    listing = shelf.library.documents(READER)
    assert (listing.total, listing.collections) == (1, ["general"])
    for attempt in (
        lambda: shelf.library.read(READER, hit.uri),
        lambda: shelf.library.read(READER, hit.document),
        lambda: shelf.search("pay", caller=READER, collection="people"),
    ):
        with pytest.raises(Failure) as refusal:
            attempt()
        assert refusal.value.code == Code.NO_DATA


def test_a_new_collection_holds_its_files_at_once_even_if_reading_is_cut_short(shelf):
    shelf.put("hr/bands.md", "Pay bands")
    shelf.index()
    shelf.library.indexer.add([shelf.folder / "hr"], "people", "hr")
    assert shelf.names("pay", caller=READER) == []


def test_pages_join_to_give_the_document(shelf):
    text = " ".join(f"Step {number} is done." for number in range(1500))
    shelf.put("long.txt", text)
    shelf.index()
    pages = [shelf.library.read(LOCAL, "docs/long.txt")]
    while pages[-1].next_uri:
        pages.append(shelf.library.read(LOCAL, pages[-1].next_uri))
    texts = [part.text for page in pages for part in page.parts]
    assert len(pages) > 3 and all(each in text and len(each) < 8000 for each in texts)
    assert all(f"Step {number} " in "".join(texts) for number in range(1500))
    [hit] = shelf.search("step 777", limit=1).hits
    assert shelf.library.read(LOCAL, hit.uri).parts[0].text.startswith(hit.text)


def test_documents_are_listed_in_pages(shelf):
    for name in "a.md", "b.md", "c%.md":
        shelf.put(name, "Text")
    shelf.index()
    first = shelf.library.documents(LOCAL, limit=2)
    rest = shelf.library.documents(LOCAL, limit=2, cursor=first.next_cursor)
    assert [each.title for each in first.documents + rest.documents] == ["a", "b", "c%"]
    assert rest.next_cursor is None and shelf.library.documents(LOCAL, "%").total == 1


def test_the_glossary_and_other_phrasings_bridge_words_and_explain_says_so(shelf):
    shelf.put("access.md", "RBAC roles are granted by the platform team.")
    shelf.put("hr.md", "年假在人事系统里提交。")
    shelf.put("glossary.yaml", "数据权限: [RBAC]")
    shelf.index()
    found = shelf.search("数据权限怎么申请", explain=True)
    assert found.confident and "the glossary added RBAC" in found.hits[0].why
    assert shelf.names("annual leave") == []
    assert shelf.names("annual leave", "年假") == ["docs/hr.md"]


def test_a_result_says_when_nothing_is_close(shelf):
    shelf.put("a.md", "On ERR_DISK_FULL, delete the old archive logs.")
    shelf.index()
    far = shelf.search("old recipes for a lemon cake")
    assert far.hits and not far.confident and "Nothing" in far.note
    assert not shelf.search("zeppelin").confident
    near = shelf.search("backup of db-1 stopped tonight with ERR_DISK_FULL at line 40")
    assert near.confident and near.note is None


def test_meaning_finds_what_shares_no_word(db, shelf, tmp_path):
    shelf.put("a.md", "car")
    shelf.put("b.md", "invoice")
    shelf.index()
    with (
        serve_embeddings() as service,
        Library.open(db, service.endpoint) as library,
    ):
        library.embed()
        found = library.search(LOCAL, ["automobile"], explain=True)
    assert found.confident and found.hits[0].document == "docs/a.md"
    assert "meaning (rank 1" in found.hits[0].why


@pytest.mark.parametrize("status", [400, 401])
def test_what_has_no_vector_is_named_and_the_next_run_embeds_it(db, shelf, status):
    shelf.put("b.md", "invoice")
    shelf.index()
    with serve_embeddings() as service:
        with Library.open(db, service.endpoint) as library:
            library.embed()
        shelf.put("a.md", "car")
        shelf.index()
        service.refusal = lambda texts: "a\ncar" in texts and [status]
        with Library.open(db, service.endpoint) as library:
            library.embed()
            assert library.without_vector() == {"docs/a.md": 1}
        service.refusal = lambda _: None
        with Library.open(db, service.endpoint) as library:
            library.embed()
            assert not library.without_vector()
            assert library.search(LOCAL, ["automobile"]).hits[0].document == "docs/a.md"


def test_a_running_server_embeds_the_rest_when_the_endpoint_is_back(db, shelf, monkeypatch):
    monkeypatch.setattr("trunkline_common.search.embedder._REST_SECONDS", 0)
    shelf.put("a.md", "car")
    shelf.index()
    with serve_embeddings() as service, Library.open(db, service.endpoint) as library:
        service.status = 401
        library.embed()
        service.status = 200
        library.embed()
        assert library.search(LOCAL, ["automobile"]).hits[0].document == "docs/a.md"


def test_a_passage_like_the_best_one_passes_an_unrelated_one():
    bags = [Counter(text.split()) for text in ("clock drift node", "cake tin", "clock drift", "x")]
    scores = [3.0, 1.1, 1.0, 0.0]
    best, unrelated, alike, _ = map(sum, zip(scores, feedback.bonuses(scores, bags), strict=True))
    assert best > alike > unrelated


def test_a_miss_says_so_when_vectors_are_still_coming(db, shelf, tmp_path, monkeypatch):
    monkeypatch.setattr("trunkline_knowledge.library.WARM_UP_SECONDS", 0)
    shelf.put("a.md", "car")
    shelf.index()
    with (
        serve_embeddings() as service,
        Library.open(db, service.endpoint) as library,
    ):
        service.answering.clear()
        library.start()
        note = library.search(LOCAL, ["automobile"]).note
        service.answering.set()
        library.embed()
    assert "still starting" in note
