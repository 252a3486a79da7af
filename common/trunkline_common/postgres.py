"""A store in PostgreSQL. A writer locks the whole store, as on SQLite, or only what it names."""

import hashlib
import logging
import re
import threading
import zlib
from collections.abc import Callable, Collection, Generator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy import event, exc

from trunkline_common.errors import Code, Failure, UsageError, describe_missing_extra
from trunkline_common.postgres_url import parse_postgres_url
from trunkline_common.sqlite import BUSY_SECONDS

try:
    import psycopg
    from psycopg import errors
    from psycopg.types.string import StrDumperUnknown
except ImportError:
    raise UsageError(describe_missing_extra("PostgreSQL", "postgres")) from None

log = logging.getLogger(__name__)

# Short timeouts, so that a server that stops answering does not block a caller for long.
_CONNECT_ARGS = {
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}

_ATTEMPT = re.compile(r"^- host: .*?hostaddr: \S+: ", re.MULTILINE)

# These override defaults of the server, database or role that would change the stored values.
_SESSION_SQL = """
    SET lock_timeout = '{busy_seconds}s';
    SET tcp_keepalives_idle = 5;
    SET tcp_keepalives_interval = 2;
    SET TimeZone = 'UTC';
    SET DateStyle = 'ISO';
    SET extra_float_digits = 3;
    SELECT set_config('synchronous_commit', CASE chosen WHEN 'off' THEN 'on' ELSE chosen END, false)
    FROM current_setting('synchronous_commit') AS chosen
"""

# Each schema has stores of its own, and so locks of its own. Roles with different search paths
# can share a store, so the schema is the one that holds its tables, once they exist.
_SCHEMA_SQL = """
    hashtext(coalesce(
        (SELECT nspname FROM pg_namespace JOIN pg_class ON relnamespace = pg_namespace.oid
         WHERE pg_class.oid = to_regclass('{name}_version')),
        current_schema()
    ))
"""
_STORE_LOCK_SQL = "SELECT pg_advisory_xact_lock({key}, {schema})"

# The store's lock is taken first, in shared mode, and then the keys in their order. Every writer
# takes all its locks in that one order before it does anything, so they cannot deadlock.
# A plan is kept after its table has grown, so none may be chosen because the table is small.
_NAMED_LOCKS_SQL = """
    SELECT
        (SELECT count(pg_advisory_xact_lock(key # schema)) FROM unnest(%(keys)s::bigint[]) AS key),
        set_config('enable_seqscan', 'off', true),
        set_config('jit', 'off', true)
    FROM (
        SELECT schema, pg_advisory_xact_lock_shared({key}, schema)
        FROM (SELECT {schema} AS schema OFFSET 0) AS found
    ) AS store
"""

# Errors that the environment can cause. Any other error from the driver is a bug in our SQL.
_SCHEMA_ERRORS = (
    errors.UndefinedTable,
    errors.UndefinedColumn,
    errors.UndefinedObject,
    errors.DuplicateTable,
    errors.InvalidSchemaName,
)
_ENVIRONMENT_ERRORS = (
    *_SCHEMA_ERRORS,
    exc.TimeoutError,
    psycopg.OperationalError,  # the network, disk, memory, locks, timeouts and shutdowns
    psycopg.InternalError,  # damaged data, and a read-only database
    errors.InsufficientPrivilege,
    errors.InvalidCatalogName,
    errors.RaiseException,
    errors.UntranslatableCharacter,
)


class _NulReplacingDumper(StrDumperUnknown):
    """Replaces NUL with U+FFFD: JSON can contain NUL, but PostgreSQL's text cannot."""

    def dump(self, obj: str) -> Any:
        return super().dump(obj.replace("\0", "\ufffd"))


class Postgres:
    """The backend of a store on a database server."""

    def __init__(self, target: str, name: str) -> None:
        try:
            params = parse_postgres_url(target)
        except ValueError as error:
            raise UsageError(
                f"The store's URL is not postgresql://USER@HOST:PORT/NAME: {error}."
            ) from None
        hosts = params.get("host") or params.get("hostaddr", "")
        if "," in hosts:  # by default libpq takes the first that answers, even a standby
            params.setdefault("target_session_attrs", "read-write")
        self._channel = f"trunkline_{name}"
        store = {"key": zlib.crc32(name.encode()) >> 1, "schema": _SCHEMA_SQL.format(name=name)}
        self._store_lock_sql = _STORE_LOCK_SQL.format(**store)
        self._named_locks_sql = _NAMED_LOCKS_SQL.format(**store)
        self._display_name = f"{hosts}/{params.get('dbname', '')}"
        self._engine = sa.create_engine(
            "postgresql+psycopg://",
            connect_args=_CONNECT_ARGS | params | {"client_encoding": "utf8"},
            # A stricter level takes its snapshot before the wait for the lock ends, and so a writer
            # would not see what the one before it wrote.
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
            pool_size=4,
            max_overflow=6,
            pool_timeout=BUSY_SECONDS,
        )
        event.listen(self._engine, "connect", _configure_session)
        event.listen(self._engine, "handle_error", _reconnect_if_read_only)
        self._reader = self._engine.execution_options(isolation_level="REPEATABLE READ")
        # Writers of the whole store queue here, where they hold no connection that a reader needs.
        self._write_lock = threading.Lock()

    def __str__(self) -> str:
        return self._display_name

    @contextmanager
    def read(self) -> Generator[sa.Connection]:
        with self.translate_errors(), self._connect(self._reader) as conn:
            yield conn

    def write(self, locks: Collection[str] | None) -> AbstractContextManager[sa.Connection]:
        return self._write_alone() if locks is None else self._write_beside_others(locks)

    @contextmanager
    def _write_beside_others(self, locks: Collection[str]) -> Generator[sa.Connection]:
        keys = ",".join(map(str, sorted(map(self._lock_key, locks))))
        with self.translate_errors(), self._connect(self._engine) as conn:
            conn.exec_driver_sql(self._named_locks_sql, {"keys": f"{{{keys}}}"})
            yield conn
            self._commit(conn)

    def _lock_key(self, lock: str) -> int:
        name = f"{self._channel} {lock}".encode(errors="surrogatepass")
        return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest(), signed=True)

    @contextmanager
    def _write_alone(self) -> Generator[sa.Connection]:
        if not self._write_lock.acquire(timeout=BUSY_SECONDS):
            raise Failure(Code.UNAVAILABLE, f"The store {self} is busy; try again shortly.")
        try:
            with self.translate_errors(), self._connect(self._engine) as conn:
                conn.exec_driver_sql(self._store_lock_sql)
                yield conn
                self._commit(conn)
        finally:
            self._write_lock.release()

    def announce(self, conn: sa.Connection, message: str) -> None:
        conn.execute(sa.select(sa.func.pg_notify(self._channel, message)))

    def listen(self, on_message: Callable[[str | None], None], stop: threading.Event) -> None:
        may_have_missed = False
        while not stop.is_set():
            try:
                with self.translate_errors(), self._connect(self._engine) as conn:
                    driver: Any = conn.connection.driver_connection
                    conn.detach()
                    conn.exec_driver_sql(f"LISTEN {self._channel}")
                    conn.commit()
                    if may_have_missed:
                        on_message(None)
                    while not stop.is_set():
                        for notice in driver.notifies(timeout=0.5):
                            on_message(notice.payload)
            except Failure as failure:
                log.debug("not listening: %s", failure)
                may_have_missed = True
                stop.wait(1)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def translate_errors(self) -> Generator[None]:
        try:
            yield
        except (exc.DBAPIError, exc.TimeoutError, psycopg.Error) as error:
            cause = getattr(error, "orig", error)
            is_broken = getattr(error, "connection_invalidated", False)
            if is_broken or isinstance(cause, _ENVIRONMENT_ERRORS):
                raise self._unavailable(cause) from error
            raise

    def _connect(self, engine: sa.Engine) -> sa.Connection:
        try:
            return engine.connect()
        except exc.DBAPIError as error:  # of any class, such as for an unknown option in the URL
            raise self._unavailable(error.orig or error) from error

    def _commit(self, conn: sa.Connection) -> None:
        try:
            conn.commit()
        except exc.DBAPIError as error:
            if error.connection_invalidated or isinstance(error, exc.OperationalError):
                message = (
                    f"The connection to the store {self} was lost during a commit. "
                    "The change may have been saved."
                )
                raise Failure(Code.OUTCOME_UNKNOWN, message) from error
            raise

    def _unavailable(self, cause: BaseException) -> Failure:
        # The server's whole message would quote our SQL and its values.
        text = cause.diag.message_primary if isinstance(cause, psycopg.Error) else None
        # Each host may fail for its own reason, and the driver leads with only the last one's.
        first, *attempts = _ATTEMPT.split(text or str(cause))
        reasons = (" ".join(one.split())[:200].rstrip(".") for one in attempts or [first])
        reason = "; ".join(dict.fromkeys(reasons))
        if isinstance(cause, _SCHEMA_ERRORS):
            message = (
                f"The store {self} does not have the tables that this release expects ({reason})."
            )
        else:
            message = f"The store {self} cannot be used now: {reason}."
        return Failure(Code.UNAVAILABLE, message)


def _configure_session(connection: Any, _record: object) -> None:
    connection.adapters.register_dumper(str, _NulReplacingDumper)
    connection.execute(_SESSION_SQL.format(busy_seconds=BUSY_SECONDS))
    connection.commit()


def _reconnect_if_read_only(context: sa.engine.ExceptionContext) -> None:
    """Only a new session reaches the new primary, or sees that writes are allowed again."""
    if isinstance(context.original_exception, errors.ReadOnlySqlTransaction):
        context.is_disconnect = True
