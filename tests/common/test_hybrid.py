import numpy as np
import pytest
import sqlalchemy as sa

from embeddings_service import serve_embeddings
from trunkline_common.database import Database
from trunkline_common.postgres_url import is_postgres_url
from trunkline_common.search.changes import ChangeLog
from trunkline_common.search.embedder import Embedder
from trunkline_common.search.fusion import FusedScores, RankerScores, top_indexes
from trunkline_common.search.glossary import Glossary
from trunkline_common.search.hybrid import HybridSearch
from trunkline_common.search.index import KeywordIndex
from trunkline_common.sqlite import Sqlite

notes = sa.Table(
    "notes",
    sa.MetaData(),
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("text", sa.Text),
)
index, changes = KeywordIndex("notes_index", {"text": 1}), ChangeLog("notes_changes")
NOTES = {1: "the car will not start", 2: "invoice is overdue", 3: "RBAC roles", 4: "see OPS-12"}


def texts(conn, ids):
    return {row.id: row.text for row in conn.execute(notes.select().where(notes.c.id.in_(ids)))}


class IndexedNotes:
    """A stored collection of notes, with a hybrid search over it."""

    def __init__(self, database, search):
        self.database, self.search = database, search

    def write(self, documents):
        kept = {id: {"text": text} for id, text in documents.items() if text}
        with self.database.write() as conn:
            conn.execute(notes.delete().where(notes.c.id.in_(documents)))
            for id, fields in kept.items():
                conn.execute(notes.insert().values(id=id, **fields))
            index.remove(conn, list(documents))
            index.put(conn, kept)
            changes.record(conn, documents)

    def rank(self, *queries, **options):
        with self.database.read() as conn:
            return self.search.search(conn, queries, limit=10, **options)

    def ids(self, *queries, **options):
        return [match.id for match in self.rank(*queries, **options).matches]


@pytest.fixture
def collection(tmp_path, monkeypatch, db):
    monkeypatch.setenv("TRUNKLINE_CACHE", str(tmp_path / "cache"))
    if is_postgres_url(str(db)):
        from trunkline_common.postgres import Postgres

        database = Database(Postgres(db, "notes"), "notes")
    else:
        database = Database(Sqlite(db), "notes")
    with database.write() as conn:
        notes.create(conn)
        index.create(conn)
        changes.create(conn, sa.select(notes.c.id))
    with serve_embeddings() as service:
        search = HybridSearch(database, index, changes, texts, Embedder(service.endpoint))
        collection = IndexedNotes(database, search)
        collection.write(NOTES)
        yield collection
        search.close()
    database.close()


def test_keywords_answer_until_vectors_have_caught_up(collection):
    assert collection.ids("invoice") == [2]
    assert collection.ids("automobile") == []
    collection.search.start()
    assert collection.search.wait(30)
    assert collection.ids("automobile")[0] == 1


def test_what_is_filtered_out_is_not_found_by_meaning(collection):
    collection.search.catch_up()
    ranking = collection.rank("automobile", within=sa.select(notes.c.id).where(notes.c.id != 1))
    assert 1 not in [match.id for match in ranking.matches]
    assert ranking.cosine < 0.3
    assert collection.ids("automobile", within=sa.select(notes.c.id).where(sa.false())) == []


@pytest.mark.parametrize("text", [None, "printer jam"])
def test_the_vector_of_a_deleted_or_changed_document_finds_nothing(collection, text):
    collection.search.catch_up()
    collection.write({1: text})
    assert 1 not in collection.ids("automobile")
    collection.search.catch_up()
    assert collection.rank("automobile").cosine < 0.3


@pytest.mark.parametrize("first", [5, 2100])
def test_wide_and_narrow_filters_both_yield_the_best_that_is_permitted(
    collection, monkeypatch, first
):
    monkeypatch.setattr("trunkline_common.search.index.MAX_LISTED_IDS", 100)
    collection.write(dict.fromkeys(range(1000, 2100), "car") | {2100: "car wash", 2101: "tea"})
    collection.search.catch_up()
    within = sa.select(notes.c.id).where(notes.c.id >= first, notes.c.id != 2099)
    for query in "car", "automobile":
        ids = collection.ids(query, within=within)
        assert not {1, 2099} & set(ids)
        assert ids == [2100, 2101] if first == 2100 else len(ids) == 10 and max(ids) < 2099


def test_a_new_document_competes_before_it_has_a_vector(collection):
    collection.search.catch_up()
    collection.write({5: "toner invoice"})
    assert collection.ids("toner invoice")[:2] == [5, 2]


def test_a_code_finds_only_the_documents_that_hold_it(collection):
    collection.search.catch_up()
    assert collection.ids("OPS-12") == [4]


def test_each_phrasing_and_ranker_explains_its_share(collection):
    collection.search.catch_up()
    first = collection.rank("automobile", "car").matches[0]
    assert [(part.ranker, part.rank) for part in first.contributions] == [
        ("keywords", None),
        ("meaning", 1),
        ("keywords", 1),
        ("meaning", 1),
    ]
    assert sum(part.share for part in first.contributions) == pytest.approx(first.score)


def test_the_glossary_links_two_names_in_both_directions(collection):
    glossary = Glossary({"数据权限": ["RBAC"], "purchase order": ["PO"]})
    assert collection.ids("怎么配置数据权限", glossary=glossary) == [3]
    assert glossary.synonyms_in("rbac for Purchase-Orders") == ["数据权限", "PO"]
    assert glossary.synonyms_in("order a purchase report 权限") == []


def test_rank_fusion_adds_reciprocal_ranks():
    votes = [
        RankerScores("a", np.float32([3, 9, 0])),
        RankerScores("b", np.float32([0.9, 0.1, 0.5])),
    ]
    assert FusedScores(votes, "rrf").scores == pytest.approx(
        [1 / 62 + 1 / 61, 1 / 61 + 1 / 63, 1 / 62]
    )


def test_score_fusion_lets_a_clear_lead_beat_a_narrow_one():
    votes = [
        RankerScores("a", np.float32([1, 20, 0])),
        RankerScores("b", np.float32([0.51, 0.5, 0.1])),
    ]
    assert top_indexes(FusedScores(votes).scores, 2).tolist() == [1, 0]
