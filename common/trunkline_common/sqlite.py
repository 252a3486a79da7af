"""A store in a SQLite file."""

import sqlite3
import threading
import time
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy import event, exc

from trunkline_common.errors import Code, Failure, TrunklineError, UsageError

T = TypeVar("T")

BUSY_SECONDS = 30

# What the surroundings can cause. Any other error from the driver is a bug in our SQL.
_TROUBLE = {
    sqlite3.SQLITE_BUSY: "is busy with another process's write; try again shortly",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened; check the path and its permissions",
    sqlite3.SQLITE_CORRUPT: "is damaged; restore it from a backup",
    sqlite3.SQLITE_FULL: "is on a full disk",
    sqlite3.SQLITE_NOTADB: "is not a SQLite database; check the path",
    sqlite3.SQLITE_READONLY: "is read-only for this user",
}


class Sqlite:
    def __init__(self, target: str | Path) -> None:
        self._path = _path_of(target)
        _create_privately(self._path)
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(self._path)),
            # The driver's own transaction handling is off: it cannot BEGIN IMMEDIATE on demand.
            connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
            # Readers must not queue behind connections that wait for the write lock.
            max_overflow=-1,
        )
        event.listen(self._engine, "connect", _configure)

    def __str__(self) -> str:
        return str(self._path)

    def read(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction("BEGIN")

    @contextmanager
    def write(self) -> Generator[sa.Connection]:
        with self._transaction("BEGIN IMMEDIATE") as conn:
            yield conn
            conn.commit()

    def prompt_writer(self) -> "PromptWriter":
        return PromptWriter(self._engine.connect())

    def announce(self, conn: sa.Connection, news: str) -> None:
        """A file has no way to tell other processes."""

    def listen(self, heard: Callable[[str | None], None], stop: threading.Event) -> None:
        """Nothing is ever announced."""

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Generator[sa.Connection]:
        try:
            with self._engine.connect() as conn:
                conn.exec_driver_sql(begin)
                yield conn
        except (exc.DBAPIError, sqlite3.Error) as error:
            if trouble := _TROUBLE.get(_primary_code(getattr(error, "orig", error))):
                raise Failure(Code.UNAVAILABLE, f"The store {self._path} {trouble}.") from error
            raise


class PromptWriter:
    """A connection for one thread that must never wait for a lock."""

    def __init__(self, conn: sa.Connection) -> None:
        self.conn = conn
        self._driver: Any = conn.connection.driver_connection
        self._driver.execute("PRAGMA busy_timeout = 0")

    def write(self, job: Callable[[], T], *, sync: bool) -> tuple[T] | None:
        """The job's answer, or None if the database was busy or failed, and nothing is changed.

        Without `sync`, the change outlives the process, but perhaps not the machine.
        """
        try:
            self._driver.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._driver.execute("BEGIN IMMEDIATE")
            answer = job()
            self._driver.commit()
            return (answer,)
        except (sqlite3.Error, exc.DBAPIError):
            return None
        finally:
            self._driver.rollback()

    def close(self) -> None:
        self.conn.invalidate()  # its settings are not for the pool
        self.conn.close()


def _path_of(target: str | Path) -> Path:
    if isinstance(target, str) and "://" in target:
        scheme, _, rest = target.partition("://")
        if scheme != "sqlite":
            # Only the scheme is repeated: the rest may hold a password.
            raise UsageError(f"A {scheme}:// store is not supported. Give a path or postgresql://.")
        target = rest.removeprefix("/")
    if str(target) in ("", ":memory:"):
        raise UsageError("A store needs a file. Give its path.")
    return Path(target).expanduser().absolute()


def _create_privately(path: Path) -> None:
    """SQLite gives its journal files the mode of the main file."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)
    except OSError as error:
        raise TrunklineError(f"The store {path} cannot be created: {error}.") from error


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    try:
        _switch_to_wal(connection)
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")
    except sqlite3.Error:
        connection.close()
        raise


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    """When two processes switch a new file at once, SQLite fails one without waiting."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if _primary_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _primary_code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
