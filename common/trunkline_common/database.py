"""A store's database: opened, brought up to date, and used one transaction at a time.

A store keeps its Alembic revisions in one folder, each named `<revision>_<what>.py` with
revisions that sort in order (`0001_tickets.py`). The folder needs no `env.py`.
"""

import sqlite3
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, TypeVar

import sqlalchemy as sa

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


class Moment(sa.TypeDecorator[datetime]):
    """A column type for times: stored as UTC, and read back with that zone."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Database:
    """Safe to share between threads. Every method blocks."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            # The driver's own transaction handling is off: it cannot BEGIN IMMEDIATE on demand.
            connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
            # Readers must not queue behind connections that wait for the write lock.
            max_overflow=-1,
        )
        sa.event.listen(self._engine, "connect", _configure)

    @classmethod
    def open(cls, target: str | Path, *, name: str, migrations: Path) -> Self:
        """Open the store `name` at a path or `sqlite:///` URL, creating or upgrading it."""
        path = _path_of(target)
        _create_privately(path)
        database = cls(path)
        try:
            database._migrate(name, migrations)
        except BaseException:
            database.close()
            raise
        return database

    @contextmanager
    def read(self) -> Generator[sa.Connection]:
        """One consistent view. It never waits for a writer."""
        with self._transaction("BEGIN") as conn:
            yield conn

    @contextmanager
    def write(self) -> Generator[sa.Connection]:
        """The one writer, across processes. All is on disk when the block ends, or nothing is."""
        with self._transaction("BEGIN IMMEDIATE") as conn:
            yield conn
            conn.commit()

    def prompt_writer(self) -> "PromptWriter":
        return PromptWriter(self._engine.connect())

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Generator[sa.Connection]:
        try:
            with self._engine.connect() as conn:
                conn.exec_driver_sql(begin)
                yield conn
        except (sa.exc.DBAPIError, sqlite3.Error) as error:
            if trouble := _TROUBLE.get(_primary_code(getattr(error, "orig", error))):
                raise Failure(Code.UNAVAILABLE, f"The store {self._path} {trouble}.") from error
            raise

    def _migrate(self, name: str, migrations: Path) -> None:
        known = sorted(file.name.partition("_")[0] for file in migrations.glob("[0-9]*_*.py"))
        table = f"{name}_version"
        with self.read() as conn:
            revision = _revision(conn, table)
        if revision == known[-1]:
            return
        if revision is not None and revision not in known:
            raise TrunklineError(
                f"The store {self._path} was written by a newer Trunkline (its {name} schema is "
                f"{revision}; this release knows up to {known[-1]}). Upgrade Trunkline."
            )
        # Alembic reads the revision again under the lock, so of several processes one upgrades.
        with self.write() as conn:
            _upgrade(conn, table, migrations)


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
        except (sqlite3.Error, sa.exc.DBAPIError):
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
            raise UsageError(f"A {scheme}:// store is not supported. Give a SQLite file's path.")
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


def _revision(conn: sa.Connection, table: str) -> str | None:
    if not sa.inspect(conn).has_table(table):
        return None
    return conn.scalar(sa.select(sa.column("version_num", sa.String)).select_from(sa.table(table)))


def _upgrade(conn: sa.Connection, table: str, migrations: Path) -> None:
    from alembic.migration import MigrationContext, MigrationStep
    from alembic.operations import Operations
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory(migrations, version_locations=[migrations])

    def steps(current: Any, _context: MigrationContext) -> list[MigrationStep]:
        newest_first = list(scripts.iterate_revisions("head", current, implicit_base=True))
        return [
            MigrationStep.upgrade_from_script(scripts.revision_map, script)
            for script in reversed(newest_first)
        ]

    context = MigrationContext.configure(conn, opts={"version_table": table, "fn": steps})
    with Operations.context(context):
        context.run_migrations()
