import subprocess
import sys

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline_common.errors import Failure
from trunkline_common.search import index, words
from trunkline_common.search.index import KeywordIndex

INDEX = KeywordIndex("notes", {"title": 4, "body": 1})
NOTES = {
    1: {"title": "Printer jams", "body": "The tray is stuck."},
    2: {"title": "Stuck tray", "body": "The printer jammed."},
    3: {"title": "登录失败ERR_TOKEN_EXPIRED", "body": "org.apache.S3AFileSystem.readFile(x)"},
    4: {"title": "Err: token expired", "body": "Café's wifi, see branch fix-OPS-12-login"},
    5: {"title": "记录丢失", "body": "OPS-120 in 3.2.1"},
    6: {"title": "三楼的网络很慢", "body": "The share won't open: 0x80070035"},
}


@pytest.fixture
def conn(db):
    shared = isinstance(db, str)
    engine = sa.create_engine(db.replace(":", "+psycopg:", 1) if shared else "sqlite://")
    with engine.connect() as conn:
        INDEX.create(conn)
        INDEX.put(conn, NOTES)
        yield conn
    engine.dispose()


def ids(conn, query, limit=10, **options):
    return [hit.id for hit in INDEX.search(conn, query, limit=limit, **options).page]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("why is the PRINTER jamming?", [1, 2]),
        ("ｔｒａｙ", [2, 1]),
        ("err_token_expired", [3]),
        ('"ERR_TOKEN_EXPIRED (nowhere* -', [3, 4]),
        ("OPS-12", [4]),
        ("3.2.1", [5]),
        ("s3afilesystem", [3]),
        ("read files", [3]),
        ("登录", [3]),
        ("登", [3]),
        ("CAFÉ", [4]),
        ("cafe", [4]),
        ("wi-fi", [4]),
        ("OPS-13", []),
        ("ERR_TOKEN_REVOKED", []),
        ("ERR_TOKEN", [4, 3]),
        ("OPS-12 OPS-13", [4]),
        ("OPS-120 怎么办", [5]),
        ("80070035", [6]),
        ("网慢", [6]),
        ("网快", []),
        ("的 tray", [2, 1]),
        ("TheTray", [2, 1]),
        ("can't jam", [1, 2]),
        ("NOT AND ( *", []),
    ],
)
def test_a_query_finds_its_documents_best_first(conn, query, expected):
    assert ids(conn, query) == expected


def test_stop_words_count_only_alone():
    assert words.query_terms("the tray") == ["tray"] and words.query_terms("IT") == ["it"]


def test_a_filter_applies_before_ranking_and_counting(conn):
    hits = INDEX.search(conn, "printer", within=sa.select(sa.literal(2)), limit=1)
    assert [hit.id for hit in hits.page] == [2] and hits.total == 1


def test_a_replaced_document_is_found_by_its_new_words_only(conn):
    INDEX.put(conn, {1: {"title": "Scanner"}})
    assert ids(conn, "printer") == [2] and ids(conn, "scanner") == [1]


def test_pages_cover_every_match_once_past_the_shortlist(conn, monkeypatch):
    monkeypatch.setattr(index, "SHORTLIST_SIZE", 6)
    bodies = ["rare"] * 2 + ["disk full"] * 3 + ["disk"] * 10 + ["full"] * 10
    INDEX.put(conn, {100 + n: {"body": body} for n, body in enumerate(bodies)})
    paged = [id for at in range(0, 28, 4) for id in ids(conn, "rare disk full", 4, offset=at)]
    assert sorted(paged) == list(range(100, 125)) and set(paged[:5]) == set(range(100, 105))
    assert INDEX.search(conn, "rare disk full", limit=1).total == 25


def test_a_query_may_be_long_up_to_its_limit(conn):
    trace = " ".join(f"frame{n}" for n in range(2000))[:19_990] + " wifi"
    assert ids(conn, trace) == [4]
    with pytest.raises(Failure, match="20,000"):
        ids(conn, trace * 2)


def test_any_text_is_a_query_that_finds_itself(conn):
    @settings(derandomize=True, deadline=None, max_examples=150)
    @given(st.text() | st.text("aB1 _-.\"'*:()登录İß\x00\ud800"))
    def check(text):
        INDEX.put(conn, {9: {"body": text}})
        assert (9 in ids(conn, text)) == bool(words.terms(text))

    check()


def test_the_analyser_loads_no_sql():
    code = "import sys, trunkline_common.search.words; sys.exit('sqlalchemy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0
