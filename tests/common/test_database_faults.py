"""A store whose disk, files, tables or server settings are not as they should be."""

import json
import os
import resource
import secrets
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import sqlalchemy as sa

from trunkline_common.database import Database
from trunkline_common.errors import Code, Failure, TrunklineError
from trunkline_common.store_copy import copy_store

REVISION = """
from alembic import op
revision, down_revision = "0001", None
def upgrade():
    op.execute("CREATE TABLE notes_rows (n INTEGER PRIMARY KEY, text TEXT)")
"""
# In a process of its own, because the limit and the user apply to the whole process.
CHILD = """
import json, os, resource, sys
from pathlib import Path
import sqlalchemy.dialects.sqlite, alembic.migration, alembic.operations, alembic.script
from trunkline_common.database import Database
from trunkline_common.errors import Failure

path, migrations = Path(sys.argv[1]), Path(sys.argv[2])
def start():
    return Database.open(path, name="notes", migrations=migrations)
def add(db):
    with db.write() as conn:
        conn.exec_driver_sql("INSERT INTO notes_rows (text) VALUES (hex(randomblob(9000)))")
def attempt(action, *arguments):
    try:
        action(*arguments)
        print(json.dumps("ok"))
    except Failure as failure:
        print(json.dumps(f"{failure.code}: {failure.message}"))
def limit(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
"""
NO_LIMIT = resource.getrlimit(resource.RLIMIT_FSIZE)[1]


@pytest.fixture
def migrations(tmp_path):
    (tmp_path / "migrations").mkdir()
    (tmp_path / "migrations/0001_notes.py").write_text(REVISION)
    return tmp_path / "migrations"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state" / "notes.db"


@pytest.fixture
def start(migrations):
    with ExitStack() as stack:
        yield lambda target: stack.enter_context(
            closing(Database.open(target, name="notes", migrations=migrations))
        )


@pytest.fixture
def database(postgres):
    """The URL of a database of its own, and a function that alters it."""
    import psycopg

    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(postgres, autocommit=True) as conn:
        conn.execute(f"CREATE DATABASE {name}")
        url = urlsplit(postgres)._replace(path=f"/{name}", query="").geturl()
        yield url, lambda statement: conn.execute(statement.format(name))
        conn.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


def insert(conn, n):
    conn.execute(sa.text("INSERT INTO notes_rows (n) VALUES (:n)"), {"n": n})


def add(db, n):
    with db.write() as conn:
        insert(conn, n)


def numbers(db):
    with db.read() as conn:
        return conn.exec_driver_sql("SELECT n FROM notes_rows ORDER BY n").scalars().all()


@contextmanager
def failing(cause, code=Code.UNAVAILABLE):
    with pytest.raises(Failure, match=cause) as raised:
        yield
    assert raised.value.code is code


def in_child(script, path, migrations):
    command = [sys.executable, "-B", "-c", CHILD + script, path, migrations]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return [json.loads(line) for line in done.stdout.splitlines()]


def add_without_blocking(db, writer, n):
    """The writer declines until an ordinary transaction has checked the files."""
    deadline = time.monotonic() + 30
    while not writer.write(lambda: insert(writer.conn, n), sync=False):
        assert time.monotonic() < deadline
        numbers(db)


def delete(*suffixes):
    def change(path):
        for suffix in suffixes:
            Path(f"{path}{suffix}").unlink()

    return change


CHANGES = {
    "all files": delete("", "-wal", "-shm"),
    "the database": delete(""),
    "the journal": delete("-wal"),
    "the journal's index": delete("-shm"),
    "the folder": lambda path: shutil.rmtree(path.parent),
    "the folder renamed": lambda path: path.parent.rename(path.parent.with_name("old")),
    "replaced": lambda path: Path(shutil.copy(path, path.parent.parent)).replace(path),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_deleted_or_replaced_store_takes_no_more_writes(start, path, change):
    db = start(path)
    with closing(db.non_blocking_writer()) as writer:
        add_without_blocking(db, writer, 1)
        CHANGES[change](path)
        existed = path.exists()
        assert writer.write(lambda: insert(writer.conn, 2), sync=True) is None
        for use in (lambda: add(db, 2), lambda: numbers(db), db.ping, db.non_blocking_writer):
            with failing(r"deleted or replaced.*Restart"):
                use()
        assert writer.write(lambda: insert(writer.conn, 2), sync=True) is None
    assert path.exists() == existed


def test_a_store_deleted_during_a_write_refuses_the_commit(start, path):
    db = start(path)
    with failing("deleted or replaced"), db.write() as conn:
        insert(conn, 1)
        shutil.rmtree(path.parent)


def test_a_store_behind_a_link_is_refused_once_its_target_is_gone(start, path, tmp_path):
    path.parent.mkdir()
    path.symlink_to(tmp_path / "real.db")
    db = start(path)
    add(db, 1)
    (tmp_path / "real.db").unlink()
    with failing("deleted or replaced"):
        add(db, 2)


@pytest.mark.parametrize("noticed", ["by a write", "at the close"])
def test_a_restored_file_is_not_mixed_with_the_old_journal(
    start, path, migrations, tmp_path, noticed
):
    db, backup, aside = start(path), tmp_path / "backup.db", tmp_path / "aside.db"
    add(db, 1)
    copy_store(path, backup, "notes", migrations, ())
    add(db, 2)
    path.rename(aside)
    backup.rename(path)
    if noticed == "by a write":
        with failing("deleted or replaced"):
            add(db, 3)
    else:
        db.close()
    restarted = start(path)
    add(restarted, 4)
    db.close()
    assert (numbers(restarted), numbers(start(aside))) == ([1, 4], [1, 2])


def test_other_files_and_other_processes_in_the_folder_do_not_cause_a_refusal(start, path):
    db = start(path)
    with closing(db.non_blocking_writer()) as writer:
        add_without_blocking(db, writer, 1)
        path.with_name("other").touch()
        start(path).close()
        add_without_blocking(db, writer, 2)
        with pytest.raises(KeyError):
            writer.write(lambda: {}["a bug"], sync=False)
        assert writer.write(lambda: insert(writer.conn, 2), sync=False) is None
        add_without_blocking(db, writer, 3)
    assert numbers(db) == [1, 2, 3]


def test_a_file_size_limit_is_named_and_the_store_works_once_it_is_lifted(start, path, migrations):
    script = f"""
for size in (0, 4096):
    limit(size); attempt(start)
limit({NO_LIMIT}); db = start()
limit(4096); attempt(add, db)
limit({NO_LIMIT}); attempt(add, db)
"""
    *refusals, last = in_child(script, path, migrations)
    assert all(said.startswith("UNAVAILABLE") and "size limit" in said for said in refusals)
    assert (len(refusals), last, numbers(start(path))) == (3, "ok", [1])


def test_a_read_only_store_is_named_and_works_once_it_may_be_written(start, migrations):
    script = """
if os.getuid() == 0:
    os.setuid(65534)
def allow(mode):
    for file in path.parent.glob("notes.db*"):
        file.chmod(mode)
start().close()
allow(0o400); db = start(); attempt(add, db)
allow(0o600); attempt(add, db)
path.parent.chmod(0); attempt(add, db); attempt(start)
path.parent.chmod(0o700); attempt(add, db)
"""
    with tempfile.TemporaryDirectory() as name:  # pytest's folders are closed to another user
        folder = Path(name)
        folder.chmod(0o777)
        shared = shutil.copytree(migrations, folder / "migrations")
        said = in_child(script, folder / "state/notes.db", shared)
    causes = ["read-only", "ok", "Permission denied", "Permission denied", "ok"]
    assert all(cause in line for cause, line in zip(causes, said, strict=True)), said


def test_a_full_disk_is_named(start, path):
    db = start(path)
    with failing("full disk"), db.write() as conn:
        conn.exec_driver_sql("PRAGMA max_page_count = 1")
        conn.exec_driver_sql("INSERT INTO notes_rows (text) VALUES (hex(randomblob(90000)))")


def test_a_commit_whose_sync_failed_may_have_been_saved(start, path, monkeypatch):
    """No real disk fails on demand, so the driver's error is made here."""

    def commit(_):
        error = sqlite3.OperationalError("disk I/O error")
        error.sqlite_errorcode = sqlite3.SQLITE_IOERR_FSYNC
        raise error

    db = start(path)
    monkeypatch.setattr(sa.Connection, "commit", commit)
    with failing("may have been saved", Code.OUTCOME_UNKNOWN):
        add(db, 1)


def test_a_commit_that_fails_does_not_keep_the_write_lock(start, path):
    db = start(path)
    with pytest.raises(sa.exc.IntegrityError), db.write() as conn:
        conn.exec_driver_sql(
            "CREATE TABLE b (n REFERENCES notes_rows DEFERRABLE INITIALLY DEFERRED)"
        )
        conn.exec_driver_sql("INSERT INTO b VALUES (1)")
    add(db, 1)


def test_a_copy_names_the_store_that_is_damaged(start, path, migrations, tmp_path):
    db = start(path)
    with db.write() as conn:
        conn.exec_driver_sql("INSERT INTO notes_rows (text) VALUES (hex(randomblob(90000)))")
    db.close()
    with path.open("r+b") as file:
        file.seek(-50_000, os.SEEK_END)
        file.write(b"\xff" * 50_000)
    with failing(r"notes\.db is damaged"):
        copy_store(path, tmp_path / "target.db", "notes", migrations, ())


def test_missing_tables_are_named_and_a_mistake_in_sql_is_still_a_bug(start, db):
    store = start(db)
    with store.write() as conn:
        conn.exec_driver_sql("ALTER TABLE notes_rows RENAME TO aside")
    with failing(r"does not have the tables.*notes_rows"):
        add(store, 1)
    with store.write() as conn:
        conn.exec_driver_sql("ALTER TABLE aside RENAME TO notes_rows")
    add(store, 1)
    with pytest.raises(sa.exc.IntegrityError):
        add(store, 1)
    with pytest.raises(sa.exc.DBAPIError), store.read() as conn:
        conn.exec_driver_sql("SELEKT")
    with store.write() as conn:
        conn.exec_driver_sql("DROP TABLE notes_version")
    with failing("already exists"):
        start(db)


def increment_concurrently(stores):
    def count(db):
        for _ in range(15):
            with db.write() as conn:
                insert(conn, conn.exec_driver_sql("SELECT count(*) FROM notes_rows").scalar())
            numbers(db)  # a reader's isolation level must not stay on the connection

    with ThreadPoolExecutor() as pool:
        list(pool.map(count, stores))
    return numbers(stores[0])


@pytest.mark.parametrize("level", ["repeatable%5C%20read", "serializable"])
def test_a_writer_sees_the_one_before_it_whatever_the_default_isolation(start, postgres, level):
    url = f"{postgres}%20-cdefault_transaction_isolation%3D{level}"
    assert increment_concurrently([start(url), start(url)]) == list(range(30))


def test_writers_that_share_a_lock_take_turns_and_do_not_deadlock(start, postgres):
    def count(db, locks):
        for _ in range(15):
            with db.write(locks) as conn:
                insert(conn, conn.exec_driver_sql("SELECT count(*) FROM notes_rows").scalar())

    other_path = postgres.replace("search_path%3D", "search_path%3Dpublic,")
    stores = [start(postgres), start(other_path), start(postgres), start(postgres)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(count, stores, ["abcdef", "fedcba", "dc", None]))
    assert numbers(stores[0]) == list(range(60))


def test_writers_with_different_search_paths_run_one_at_a_time(start, postgres):
    other = postgres.replace("search_path%3D", "search_path%3Dpublic,")
    assert increment_concurrently([start(postgres), start(other)]) == list(range(30))


@pytest.mark.parametrize(("default", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_a_commit_waits_for_the_disk_whatever_the_default(start, postgres, default, used):
    db = start(f"{postgres}%20-csynchronous_commit%3D{default}%20-cextra_float_digits%3D-5")
    with db.write() as conn:
        assert conn.exec_driver_sql("SHOW synchronous_commit").scalar() == used
        assert conn.exec_driver_sql("SELECT 1800000000.125::float8").scalar() == 1800000000.125


def test_a_database_that_is_read_only_or_dropped_is_named_until_it_is_back(start, database):
    url, alter = database
    start(url).close()
    alter("ALTER DATABASE {} SET default_transaction_read_only = on")
    db = start(url)
    with db.read(), db.read():  # the pool now has two read-only sessions
        pass
    with failing("read-only"):
        add(db, 1)
    alter("ALTER DATABASE {} RESET default_transaction_read_only")
    add(db, 1)
    with db.write() as conn:
        conn.exec_driver_sql("DROP SCHEMA public CASCADE")
    with failing("notes_rows"):
        add(db, 2)
    with failing("no schema"):
        start(url)
    alter("DROP DATABASE {} WITH (FORCE)")
    with failing("does not exist"):
        add(db, 2)
    alter("CREATE DATABASE {}")
    start(url)
    add(db, 2)


@pytest.mark.parametrize(
    "state", ["disk_full", "io_error", "data_corrupted", "out_of_memory", "query_canceled"]
)
def test_an_error_of_the_database_server_is_named(start, postgres, state):
    with failing(state), start(postgres).write() as conn:
        conn.exec_driver_sql(f"DO $$ BEGIN RAISE {state}; END $$")


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


def test_a_url_with_several_hosts_uses_one_that_takes_writes(start, postgres, closed_port):
    parts = urlsplit(postgres)
    login, at, host = parts.netloc.rpartition("@")
    url = parts._replace(netloc=f"{login}{at}127.0.0.1:{closed_port},{host}").geturl()
    add(start(url), 1)
    with failing(f"{closed_port}.*; .*read-only"):
        start(f"{url}%20-cdefault_transaction_read_only%3Don")


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_only_an_existing_store_opens_in_another_encoding(start, database, encoding, caplog):
    import psycopg

    url, alter = database
    alter("DROP DATABASE {}")
    alter(f"CREATE DATABASE {{}} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    with pytest.raises(TrunklineError, match=f"encoding {encoding}.*createdb"):
        start(url)
    with psycopg.connect(url) as conn:
        conn.execute("CREATE TABLE notes_version AS SELECT '0001' AS version_num")
        conn.execute("CREATE TABLE notes_rows (n INTEGER)")
    add(start(url), 1)
    assert "`copy`" in caplog.text


def test_an_unknown_option_in_the_url_is_named(start, postgres):
    with failing("colour"):
        start(f"{postgres}&colour=red")


def test_a_connection_that_breaks_before_the_commit_is_answered_is_an_unknown_outcome(
    start, postgres
):
    db, other = start(postgres), start(postgres)
    with failing("may have", Code.OUTCOME_UNKNOWN), db.write() as conn:
        own = conn.exec_driver_sql("SELECT pg_backend_pid()").scalar()
        with other.read() as admin:
            admin.exec_driver_sql(f"SELECT pg_terminate_backend({own}, 30000)")
    add(db, 1)
