"""A store in a SQLite file."""

import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy import exc

from trunkline_common.errors import Code, Failure, UsageError
from trunkline_common.sqlite_files import StoreFiles

T = TypeVar("T")

BUSY_SECONDS = 30

# Errors that the environment can cause. Any other error from the driver is a bug in our SQL.
_ENVIRONMENT_ERRORS = {
    sqlite3.SQLITE_BUSY: "is busy with another process's write; try again shortly",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened; check the path and its permissions",
    sqlite3.SQLITE_CORRUPT: "is damaged; restore it from a backup",
    sqlite3.SQLITE_FULL: "is on a full disk",
    sqlite3.SQLITE_IOERR: "had an I/O error; check the disk, its quota and the file size limit",
    sqlite3.SQLITE_NOLFS: "is larger than its file system allows",
    sqlite3.SQLITE_NOTADB: "is not a SQLite database; check the path",
    sqlite3.SQLITE_PERM: "may not be used by this user; check its permissions",
    sqlite3.SQLITE_PROTOCOL: "cannot be locked; try again, and keep it on a local disk",
    sqlite3.SQLITE_READONLY: "is read-only for this user",
}
# These share one code with mistakes in SQL, so only their text tells them apart.
_SCHEMA_ERROR_TEXTS = ("no such table", "no such column", "has no column named", "already exists")


class Sqlite:
    """The backend of a store that is one file."""

    def __init__(self, target: str | Path) -> None:
        try:
            self._path = _parse_target(target)
            _create_privately(self._path)
            self._files = StoreFiles(self._path, self._connect)
        # RuntimeError is for an unknown ~user, or a loop of symbolic links.
        except (OSError, RuntimeError) as error:
            message = f"The store {target} cannot be created: {str(error).rstrip('.')}."
            raise Failure(Code.UNAVAILABLE, message) from error
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(self._path)),
            creator=self._connect,
            # Readers must not queue behind connections that wait for the write lock.
            max_overflow=-1,
        )

    def __str__(self) -> str:
        return str(self._path)

    @contextmanager
    def read(self) -> Generator[sa.Connection]:
        with self.translate_errors(), self._connection() as conn:
            conn.exec_driver_sql("BEGIN")
            yield conn

    @contextmanager
    def write(self, locks: Collection[str] | None) -> Generator[sa.Connection]:
        """SQLite has one writer at a time, whatever the `locks`."""
        with self.translate_errors(), self._connection() as conn:
            conn.exec_driver_sql("BEGIN IMMEDIATE")
            yield conn
            self._check_files()  # again, since the wait and the work may have been long
            try:
                _commit(conn.commit, self._path)
            except Exception:
                conn.invalidate()  # or the pool would get it back with the write lock held
                raise

    def check_present(self) -> None:
        self._files.check_database_file()

    def non_blocking_writer(self) -> "NonBlockingWriter":
        with self.translate_errors():
            self._check_files()
            return NonBlockingWriter(self._engine.connect(), self._files, self._path)

    def announce(self, conn: sa.Connection, message: str) -> None:
        """Do nothing: SQLite cannot notify other processes."""

    def listen(self, on_message: Callable[[str | None], None], stop: threading.Event) -> None:
        """Return at once, because no message is ever announced."""

    def close(self) -> None:
        self._engine.dispose()
        self._files.release()

    @contextmanager
    def translate_errors(self) -> Generator[None]:
        try:
            yield
        except (exc.DBAPIError, sqlite3.Error) as error:
            if cause := _describe_cause(error):
                raise Failure(Code.UNAVAILABLE, f"The store {self} {cause}.") from error
            raise

    @contextmanager
    def _connection(self) -> Generator[sa.Connection]:
        self._check_files()
        with self._engine.connect() as conn:
            try:
                yield conn
            except (exc.DBAPIError, sqlite3.Error) as error:
                # Files that were opened read-only stay so until their last connection closes.
                if _primary_code(error) == sqlite3.SQLITE_READONLY:
                    conn.invalidate()
                    self._engine.pool.dispose()
                    self._files.release()
                raise

    def _check_files(self) -> None:
        try:
            self._files.check()
        except OSError as error:
            message = f"The store {self} cannot be reached: {error.strerror}."
            raise Failure(Code.UNAVAILABLE, message) from error

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{_file_uri(self._path)}?mode=rw",  # a deleted file must not come back empty
            uri=True,
            timeout=BUSY_SECONDS,
            # The driver's own transaction handling is off: it cannot BEGIN IMMEDIATE on demand.
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            _switch_to_wal(connection)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")
            connection.execute("PRAGMA schema_version").fetchall()  # a read opens the journal
        except sqlite3.Error:
            connection.close()
            raise
        return connection


class NonBlockingWriter:
    """A connection for one thread that must never wait for a lock."""

    def __init__(self, conn: sa.Connection, files: StoreFiles, path: Path) -> None:
        self.conn, self._files, self._path = conn, files, path
        self._driver: Any = None

    def write(self, job: Callable[[], T], *, sync: bool) -> tuple[T] | None:
        """Run `job` in a transaction, and return its result in a tuple.

        None means that nothing was changed, and the caller must use `Database.write`. That method
        waits for a busy store, and reports what is wrong with a failed or deleted one.

        A commit that may have been saved raises `OUTCOME_UNKNOWN`. Without `sync`, the change
        survives a crash of the process, but perhaps not a crash of the machine.
        """
        if not self._files.is_known_unchanged():
            return None
        try:
            return (self._run(job, sync),)
        except (sqlite3.Error, exc.DBAPIError) as error:
            if _primary_code(error) != sqlite3.SQLITE_BUSY:
                self._disconnect()
            return None

    def close(self) -> None:
        self._disconnect()
        self.conn.close()

    def _run(self, job: Callable[[], T], sync: bool) -> T:
        if self._driver is None:
            self._driver = self.conn.connection.driver_connection
            self._driver.execute("PRAGMA busy_timeout = 0")
        try:
            self._driver.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._driver.execute("BEGIN IMMEDIATE")
            result = job()
            _commit(self._driver.commit, self._path)
            return result
        finally:
            self._driver.rollback()

    def _disconnect(self) -> None:
        """Keep this connection's settings out of the pool. `conn` reconnects on its next use."""
        self._driver = None
        self.conn.invalidate()
        self.conn.rollback()


def _commit(commit: Callable[[], None], path: Path) -> None:
    """A commit is saved once its last page is in the journal, even if the sync then fails."""
    try:
        commit()
    except (exc.DBAPIError, sqlite3.Error) as error:
        is_io_error = _primary_code(error) == sqlite3.SQLITE_IOERR
        if is_io_error and _extended_code(error) != sqlite3.SQLITE_IOERR_WRITE:
            message = (
                f"The store {path} had an I/O error during a commit. "
                "The change may have been saved."
            )
            raise Failure(Code.OUTCOME_UNKNOWN, message) from error
        raise


def _describe_cause(error: Exception) -> str | None:
    code, text = _primary_code(error), str(getattr(error, "orig", error))
    if code == sqlite3.SQLITE_ERROR and any(phrase in text for phrase in _SCHEMA_ERROR_TEXTS):
        return f"does not have the tables that this release expects ({text})"
    return _ENVIRONMENT_ERRORS.get(code)


def _parse_target(target: str | Path) -> Path:
    if isinstance(target, str) and "://" in target:
        scheme, _, rest = target.partition("://")
        if scheme != "sqlite":
            # Only the scheme is repeated: the rest may hold a password.
            raise UsageError(f"A {scheme}:// store is not supported. Give a path or postgresql://.")
        target = rest.removeprefix("/")
    if str(target) in ("", ":memory:"):
        raise UsageError("A store needs a file. Give its path.")
    return Path(target).expanduser().absolute()


def _file_uri(path: Path) -> str:
    """SQLite refuses a host in a URI, so the server of a Windows share goes into its path."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def _create_privately(path: Path) -> None:
    """SQLite gives its journal files the mode of the main file."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.resolve().touch(mode=0o600, exist_ok=False)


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


def _extended_code(error: Exception) -> int:
    return getattr(getattr(error, "orig", error), "sqlite_errorcode", 0)


def _primary_code(error: Exception) -> int:
    return _extended_code(error) & 0xFF
