"""`get_status`, and the made-up sample."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from embeddings_service import serve_embeddings
from trunkline_common.server_kit.caller import LOCAL, Caller
from trunkline_knowledge import formats, sample
from trunkline_knowledge.knowledge_base import KnowledgeBase
from trunkline_knowledge.store import ParsedFile, Source

PROGRAM = str(Path(sys.executable).with_name("trunkline-knowledge"))
ROOT = Path(__file__).parents[3]
SAMPLE = ROOT / "examples/company/knowledge"
READER = Caller("reader", frozenset({"read"}))


def run(*words, status=0):
    done = subprocess.run([PROGRAM, *map(str, words)], capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return done


def status_of(indexed, caller=LOCAL):
    return indexed.knowledge_base.status(caller)


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "anywhere")


def test_status_tells_what_is_loaded_stale_and_unreadable(indexed):
    assert status_of(indexed).loaded == []
    before = datetime.now(UTC)
    for name in "kept.md", "edited.md", "gone.md", "broken.pdf":
        indexed.put(name, "Text")
    indexed.index()
    indexed.put("edited.md", "Other text")
    indexed.put("new.md", "Text")
    (indexed.folder / "gone.md").unlink()
    status = status_of(indexed)
    [part] = status.loaded
    assert (part.count, part.source, status.sample) == (3, str(indexed.folder), False)
    assert before <= part.at <= datetime.now(UTC)
    expected = [
        "indexing (docs/edited.md)",
        "indexed (docs/gone.md)",
        "yet (docs/new.md)",
        "broken",
    ]
    assert all(words in line for words, line in zip(expected, status.problems, strict=True))
    indexed.index()
    assert len(status_of(indexed).problems) == 1
    shutil.rmtree(indexed.folder)
    status = status_of(indexed)
    assert status.loaded[0].count == 3 and "No such file" in status.problems[0]


def test_status_shows_nothing_that_the_caller_may_not_read(indexed):
    indexed.put("open.md", "Printers")
    indexed.put("hr/secret-a.md", "Pay bands for every grade")
    indexed.put("hr/secret-b.pdf", "no")
    indexed.put("secret-c/secret-d.md", "Bonus plans of the board")
    indexed.put("secret-c/secret-e.pdf", "no")
    indexed.index("hr", "people", "hr")
    indexed.index("secret-c", "people", "hr")
    indexed.knowledge_base.indexer.forget([indexed.folder / "secret-c"])
    indexed.index()
    for name in "open.md", "hr/secret-a.md", "secret-c/secret-d.md", "secret-f.md":
        indexed.put(name, "Changed")
    status = status_of(indexed, READER)
    assert [part.count for part in status.loaded] == [1] and "open.md" in status.problems[0]
    assert not any(word in status.model_dump_json() for word in ("secret", "people", "/hr"))
    assert all(f"secret-{letter}" in status_of(indexed).model_dump_json() for letter in "abdef")


def test_many_paths_are_summed_up(indexed, monkeypatch):
    monkeypatch.setattr("trunkline_knowledge.status.MAX_SOURCES", 2)
    for number in range(5):
        indexed.index(indexed.put(f"{number}.md", "Text").name)
    assert [part.count for part in status_of(indexed).loaded] == [1, 1, 3]


def test_every_file_of_the_sample_is_recognised():
    for path in SAMPLE.rglob("*.*"):
        file = ParsedFile.of(Source(SAMPLE, "general"), path, "", formats.read(path))
        digests = [sample.digest(text) for text in file.texts]
        assert sample.is_sample_file(file), f"Add to sample_digests.py: {path.name} {digests}"


def test_a_folder_of_ones_own_is_not_the_sample_even_with_its_names(indexed):
    indexed.put("policies/payment-approval.md", "# Payment approval policy\nAsk Ada.")
    indexed.knowledge_base.indexer.seed(indexed.folder)
    [hit] = indexed.search("payment").hits
    assert not status_of(indexed).sample and "sample" not in hit.model_dump()


def test_a_mix_is_told_and_the_removed_sample_stays_out(indexed, copy):
    indexer = indexed.knowledge_base.indexer
    assert not indexer.seed(copy).mixes_sample
    assert status_of(indexed).sample and status_of(indexed).problems == []
    (copy / "mine.md").write_text("Our clerk approves nothing.")
    assert indexed.watch_once().mixes_sample
    assert status_of(indexed).problems == [sample.MIX_WARNING]
    hits = indexed.search("clerk").hits
    assert {hit.title: hit.sample for hit in hits} == {
        "mine": False,
        "Payment approval policy": True,
    }
    assert indexer.remove_sample() == 12
    for path in copy.rglob("*.*"):
        path.write_bytes(path.read_bytes() + b"\n")
    indexed.watch_once()
    status = status_of(indexed)
    assert (indexed.titles(), status.sample, status.problems) == ({"mine"}, False, [])


def test_a_removed_sample_is_not_seeded_again_but_may_be_named(indexed, copy):
    indexer = indexed.knowledge_base.indexer
    indexer.seed(copy)
    indexer.remove_sample()
    indexer.seed(copy)
    indexer.seed(copy / "deleted")
    assert status_of(indexed).loaded == [] and indexed.knowledge_base.size() == (0, 0)
    indexer.sync(indexer.add([copy]), restores_sample=True)
    (copy / "runbooks/services.md").touch()
    indexed.watch_once()
    assert len(indexed.titles()) == 12


def test_the_commands_tell_of_the_mix_and_end_it(indexed, db, copy, tmp_path):
    indexed.knowledge_base.indexer.seed(copy)
    done = run("index", indexed.put("mine.md", "Text"), "--db", db, "--embeddings", "off")
    assert "remove-sample" in done.stderr and "init --empty" in done.stderr
    assert "(made-up sample)" in run("status", "--db", db).stdout
    assert "Removed 12 sample documents" in run("remove-sample", "--db", db).stdout
    status = json.loads(run("status", "--json", "--db", db).stdout)
    assert (len(status["loaded"]), status["sample"], status["problems"]) == (1, False, [])
    assert "no knowledge store" in run("status", "--db", tmp_path / "no.db", status=2).stderr


def test_a_store_of_the_first_release_has_a_status_and_its_sample_is_known(tmp_path):
    path = SAMPLE / "runbooks/sign-in.md"
    [document] = ParsedFile.of(Source(SAMPLE, "general"), path, "", formats.read(path)).entries
    with closing(sqlite3.connect(tmp_path / "k.db")) as conn, conn:
        conn.executescript((ROOT / "tests/released/0.1.0/knowledge.sql").read_text())
        conn.execute(
            "UPDATE knowledge_documents SET title = ? WHERE title = 'Badges'", [document.title]
        )
        conn.execute(
            "UPDATE knowledge_passages SET text = ? WHERE collection = 'general'",
            [document.passages[0].text],
        )
    with KnowledgeBase.open(tmp_path / "k.db") as knowledge_base:
        loaded = knowledge_base.status(LOCAL).loaded
        assert [(part.sample, part.at) for part in loaded] == [(True, None), (False, None)]
        assert knowledge_base.indexer.remove_sample() == 1 and knowledge_base.size()[0] == 1


async def test_a_read_only_store_is_served_and_says_what_is_stale(postgres, tmp_path):
    (path := tmp_path / "a.md").write_text("Printers")
    run("index", path, "--db", postgres, "--embeddings", "off")
    path.write_text("Scanners")
    read_only = f"{postgres}%20-cdefault_transaction_read_only%3Don"
    args = ["serve", "--db", read_only, "--embeddings", "off"]
    async with Client(StdioServerParameters(command=PROGRAM, args=args)) as client:
        found = await client.call_tool("search_knowledge", {"query": "printers"})
        status = await client.call_tool("get_status", {})
    assert found.structured_content["hits"]
    assert "1 file changed on disk" in status.structured_content["problems"][0]


def test_a_sync_that_finds_no_change_does_not_wait_for_another_writer(indexed, db):
    indexed.put("a.md", "Printers")
    indexed.index()
    with KnowledgeBase.open(db) as server, indexed.knowledge_base._db.write():
        assert server.indexer.sync(server.indexer.sources(), is_unattended=True).unchanged == 1


def test_a_store_that_was_embedded_with_another_model_is_embedded_again(indexed, db):
    indexed.put("a.md", "car")
    indexed.index()
    for model in "first", "second":
        with serve_embeddings() as service:
            endpoint = service.endpoint.model_copy(update={"model": model})
            with KnowledgeBase.open(db, endpoint) as knowledge_base:
                knowledge_base.start()
                assert knowledge_base.search(LOCAL, ["automobile"]).hits
        assert "a\ncar" in service.texts
