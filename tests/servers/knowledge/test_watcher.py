"""A server watches its folders, and removes only what was really deleted."""

import asyncio
import shutil
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from trunkline_common.server_kit.caller import Caller
from trunkline_knowledge.knowledge_base import KnowledgeBase
from trunkline_knowledge.watcher import Watcher

PROGRAM = str(Path(sys.executable).with_name("trunkline-knowledge"))
READER = Caller("reader", frozenset({"read"}))

on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


@pytest.fixture
def docs(indexed):
    indexed.put("travel.md", "Zeppelins are paid for.")
    indexed.put("it/vpn.md", "Restart the client.")
    indexed.index()
    return indexed.folder


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def unmount(folder):
    """Leave another, empty folder at the path. Returns where the files went."""
    away = folder.rename(folder.with_name(f".{folder.name}"))
    folder.mkdir()
    return away


def deploy_again(folder):
    shutil.copytree(unmount(folder), folder, dirs_exist_ok=True)


@on_sqlite
@pytest.mark.parametrize(("flags", "left"), [([], 1), (["--no-watch"], 2)])
async def test_serve_notices_a_deletion_from_before_its_start(docs, db, flags, left):
    (docs / "travel.md").unlink()
    arguments = ["serve", "--db", str(db), "--embeddings", "off", *flags]
    async with Client(StdioServerParameters(command=PROGRAM, args=arguments)) as client:
        async with asyncio.timeout(30):
            while (await client.call_tool("list_documents")).structured_content["total"] != left:
                await asyncio.sleep(0.05)
        found = await client.call_tool("search_knowledge", {"query": "zeppelin"})
    assert len(found.structured_content["hits"]) == left - 1


def test_two_servers_follow_one_store_and_keep_its_restrictions(indexed, docs, db, caplog):
    secret = indexed.put("hr/pay.md", "The director's salary is 480,000 a year.")
    indexed.index("hr", "people", "hr")
    with (
        KnowledgeBase.open(db) as other,
        closing(Watcher(indexed.knowledge_base.indexer, 0.01)) as first,
        closing(Watcher(other.indexer, 0.01)) as second,
    ):
        first.start()
        second.start()
        (docs / "travel.md").unlink()
        indexed.put("it/vpn.md", "Update the gateway.")
        shutil.copy(secret, docs / "copy.md")
        indexed.put("new.md", "Printers")
        wait_until(lambda: indexed.titles() == {"vpn", "pay", "copy", "new"})
        wait_until(lambda: indexed.names("gateway"))
    assert indexed.titles(READER) == {"vpn", "new"} and indexed.knowledge_base.size() == (4, 4)
    assert "failed" not in caplog.text


@on_sqlite
def test_the_last_file_of_a_folder_can_be_deleted(indexed, docs):
    (docs / "it/vpn.md").unlink()
    assert indexed.watch_once().removed == 1
    (docs / "travel.md").unlink()
    assert indexed.watch_once().removed == 1 and indexed.titles() == set()


@on_sqlite
def test_a_file_that_was_named_on_its_own_leaves_when_it_is_deleted(indexed):
    path = indexed.put("travel.md", "Zeppelins")
    indexed.index("travel.md")
    away = unmount(indexed.folder)
    assert indexed.watch_once().removed == 0
    indexed.folder.rmdir()
    away.rename(indexed.folder)
    path.unlink()
    assert indexed.watch_once().removed == 1 and indexed.titles() == set()


@pytest.mark.parametrize("name", ["", "it"])
def test_an_unmounted_share_removes_nothing_and_is_followed_when_it_is_back(indexed, docs, name):
    away = unmount(docs / name)
    (docs / name / "NOT_MOUNTED").touch()
    for report in indexed.watch_once(), indexed.index(), indexed.watch_once():
        assert "unmounted" in report.problems[0] and indexed.titles() == {"travel", "vpn"}
    shutil.rmtree(docs / name)
    away.rename(docs / name)
    (docs / "it/vpn.md").unlink()
    assert indexed.watch_once().problems == [] and indexed.titles() == {"travel"}


@on_sqlite
def test_a_missing_folder_removes_nothing(indexed, docs):
    shutil.rmtree(docs)
    assert indexed.watch_once().problems and indexed.titles() == {"travel", "vpn"}


@on_sqlite
@pytest.mark.parametrize("call", ["os.scandir", "pathlib.Path.open"])
def test_what_may_not_be_opened_stays_and_is_tried_again(indexed, docs, monkeypatch, call):
    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    indexed.put("travel.md", "Trains are paid for.")
    with monkeypatch.context() as patch:
        patch.setattr(call, refuse)
        [problem] = indexed.watch_once().problems
    assert "Permission denied" in problem and indexed.names("zeppelin")
    assert indexed.watch_once().read == 1 and indexed.names("train")


@on_sqlite
def test_a_folder_that_was_deployed_again_is_followed(indexed, docs):
    deploy_again(docs)
    (docs / "travel.md").unlink()
    indexed.watch_once()
    assert indexed.titles() == {"vpn"}


@on_sqlite
def test_an_unrelated_folder_at_the_same_path_is_not_followed(indexed, docs):
    unmount(docs)
    indexed.put("other.md", "Printers")
    assert "not followed" in indexed.watch_once().problems[0] and indexed.titles() == {
        "travel",
        "vpn",
    }


@on_sqlite
def test_on_another_machine_a_partial_copy_is_followed_only_after_index(indexed, docs, monkeypatch):
    monkeypatch.setattr("platform.node", lambda: "elsewhere")
    deploy_again(docs)
    (docs / "travel.md").unlink()
    for _ in range(2):
        assert "run `index`" in indexed.watch_once().problems[0] and "travel" in indexed.titles()
    indexed.index()
    indexed.put("new.md", "Printers")
    assert indexed.watch_once().problems == [] and indexed.titles() == {"vpn", "new"}


@on_sqlite
def test_a_new_container_follows_the_same_volume(indexed, docs, monkeypatch):
    monkeypatch.setattr("platform.node", lambda: "elsewhere")
    (docs / "travel.md").unlink()
    assert indexed.watch_once().removed == 1


def test_new_readers_read_every_file_again_and_keep_restrictions(indexed, docs, monkeypatch):
    indexed.put("hr/pay.md", "The director's salary is 480,000 a year.")
    indexed.index("hr", "people", "hr")
    monkeypatch.setattr("trunkline_knowledge.walk.READER_VERSION", 999)
    assert [indexed.watch_once().read, indexed.watch_once().read] == [3, 0]
    assert indexed.titles(READER) == {"travel", "vpn"}
