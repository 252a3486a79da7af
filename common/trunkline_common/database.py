"""A store's database: opening it, migrating it, and running transactions on it.

A store keeps its Alembic revisions in one folder, each named `<revision>_<what>.py` with
revisions that sort in order (`0001_tickets.py`). The folder needs no `env.py`.
"""

import logging
import threading
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol, Self

import sqlalchemy as sa

from trunkline_common.errors import Code, Failure, TrunklineError, UsageError
from trunkline_common.postgres_url import KEYWORD_FORM_ADVICE, is_keyword_form, is_postgres_url
from trunkline_common.sqlite import NonBlockingWriter, Sqlite

log = logging.getLogger(__name__)


class UtcDateTime(sa.TypeDecorator[datetime]):
    """A column type for times: stored as UTC, and read back with that zone."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        if value is None:
            return None
        return value.replace(tzinfo=UTC)


class Backend(Protocol):
    """The interface of SQLite and PostgreSQL. Its `str` names the store, with no password."""

    def read(self) -> AbstractContextManager[sa.Connection]: ...
    def write(self, locks: Collection[str] | None) -> AbstractContextManager[sa.Connection]: ...
    def announce(self, conn: sa.Connection, message: str) -> None: ...
    def listen(self, on_message: Callable[[str | None], None], stop: threading.Event) -> None: ...
    def translate_errors(self) -> AbstractContextManager[None]: ...
    def close(self) -> None: ...


class Database:
    """An open store. It is safe to share between threads, and every method blocks.

    An error that the disk, the database server or a person caused is `UNAVAILABLE`, and names
    its cause. So is any use of a SQLite file that was deleted or replaced since it was opened.
    """

    def __init__(self, backend: Backend, name: str) -> None:
        self._backend, self._name = backend, name
        self.is_shared = not isinstance(backend, Sqlite)

    @classmethod
    def open(cls, target: str | Path, *, name: str, migrations: Path, create: bool = True) -> Self:
        """Open the store `name` at a path or URL, creating or upgrading it."""
        if is_postgres_url(str(target)):
            from trunkline_common.postgres import Postgres

            database = cls(Postgres(str(target), name), name)
        elif is_keyword_form(str(target)):
            raise UsageError(KEYWORD_FORM_ADVICE)
        else:
            database = cls(Sqlite(target), name)
        try:
            database._migrate(name, migrations, create)
        except BaseException:
            database.close()
            raise
        return database

    def read(self) -> AbstractContextManager[sa.Connection]:
        """Open a read transaction on a consistent snapshot. It never waits for a writer."""
        return self._backend.read()

    def write(self, locks: Collection[str] | None = None) -> AbstractContextManager[sa.Connection]:
        """Open a write transaction. By default it is the only writer, across all processes.

        With `locks`, on PostgreSQL, it runs beside other writers that have `locks` too, unless they
        share one. It must then find its rows by an index.

        When the block ends, either all of its changes are on disk or none is. A commit that failed
        but may have been saved raises `OUTCOME_UNKNOWN`.
        """
        return self._backend.write(locks)

    def translate_errors(self) -> AbstractContextManager[None]:
        """Turn this store's driver errors into a `Failure` that names this store.

        Use it inside another store's transaction, which would report the error as its own.
        """
        return self._backend.translate_errors()

    def ping(self) -> None:
        """Raise `UNAVAILABLE` if the store cannot be reached, or its tables are missing."""
        with self.read() as conn:
            if _stored_revision(conn, f"{self._name}_version") is None:
                raise Failure(Code.UNAVAILABLE, f"{self._backend} holds no {self._name} store.")

    def check_present(self) -> None:
        """Raise `UNAVAILABLE` if a SQLite file is gone. It is quick, and waits for no lock."""
        if isinstance(self._backend, Sqlite):
            self._backend.check_present()

    def non_blocking_writer(self) -> NonBlockingWriter | None:
        """Return a writer that never blocks. None for PostgreSQL, which waits for a network."""
        return self._backend.non_blocking_writer() if isinstance(self._backend, Sqlite) else None

    def announce(self, conn: sa.Connection, message: str) -> None:
        """Send a message to the store's listeners when this write commits. SQLite has none."""
        self._backend.announce(conn, message)

    def listen(self, on_message: Callable[[str | None], None], stop: threading.Event) -> None:
        """Call `on_message` with each announced message, until `stop` is set.

        It is called with None after a reconnection, because messages may have been missed.
        """
        self._backend.listen(on_message, stop)

    def close(self) -> None:
        self._backend.close()

    def _check_encoding(self, conn: sa.Connection, *, is_new: bool) -> None:
        """Other encodings refuse some characters. SQL_ASCII also cuts them, and cannot search."""
        if (encoding := conn.exec_driver_sql("SHOW server_encoding").scalar()) == "UTF8":
            return
        problem = (
            f"The database {self._backend} has the encoding {encoding}, and a store needs UTF8. "
            "Create one with `createdb --encoding UTF8 --template template0 NAME`"
        )
        if is_new:
            raise TrunklineError(f"{problem}.")
        log.warning("%s, and move the store there with the `copy` command.", problem)

    def _migrate(self, name: str, migrations: Path, create: bool) -> None:
        revisions = sorted(file.name.partition("_")[0] for file in migrations.glob("[0-9]*_*.py"))
        table = f"{name}_version"
        with self.read() as conn:
            revision = _stored_revision(conn, table)
            if self.is_shared:
                self._check_encoding(conn, is_new=revision is None)
        if revision == revisions[-1]:
            return
        if revision is None and not create:
            raise TrunklineError(f"{self._backend} holds no {name} store.")
        if revision is not None and revision not in revisions:
            raise TrunklineError(
                f"The store {self._backend} was written by a newer Trunkline (its {name} schema is "
                f"{revision}; this release knows up to {revisions[-1]}). Upgrade Trunkline."
            )
        # Alembic reads the revision again under the write lock, so only one process upgrades.
        try:
            with self.write() as conn:
                _upgrade(conn, table, migrations)
        except Failure as failure:  # an upgrade that may have been saved is safe to repeat
            raise Failure(Code.UNAVAILABLE, failure.message) from failure


def _stored_revision(conn: sa.Connection, table: str) -> str | None:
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
