"""A store in PostgreSQL. As in SQLite, it has one writer at a time, so the same code is right."""

import logging
import threading
import zlib
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy import event, exc

from trunkline_common.errors import Code, Failure, UsageError
from trunkline_common.sqlite import BUSY_SECONDS

try:
    import psycopg
    from psycopg.types.string import StrDumperUnknown
except ImportError:
    raise UsageError("PostgreSQL needs an extra: install trunkline[postgres].") from None

log = logging.getLogger(__name__)

# A database that vanishes without a word must not hold a caller for long.
_LINK = {
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}


class _WithoutNul(StrDumperUnknown):
    """JSON can carry NUL, and PostgreSQL's text cannot."""

    def dump(self, obj: str) -> Any:
        return super().dump(obj.replace("\0", "\ufffd"))


class Postgres:
    def __init__(self, target: str, name: str) -> None:
        try:
            url = sa.make_url(target).set(drivername="postgresql+psycopg")
        except (exc.ArgumentError, ValueError):
            raise UsageError("The store's URL is not postgresql://USER@HOST:PORT/NAME.") from None
        self._name, self._channel = name, f"trunkline_{name}"
        self._shown = f"{url.host or url.query.get('host', '')}/{url.database or ''}"
        self._engine = sa.create_engine(
            url,
            connect_args={key: value for key, value in _LINK.items() if key not in url.query},
            pool_pre_ping=True,
            pool_size=4,
            max_overflow=6,
            pool_timeout=BUSY_SECONDS,
        )
        event.listen(self._engine, "connect", _configure)
        self._reader = self._engine.execution_options(isolation_level="REPEATABLE READ")
        # Writers of this process queue here, where they hold no connection that a reader needs.
        self._writing = threading.Lock()

    def __str__(self) -> str:
        return self._shown

    @contextmanager
    def read(self) -> Generator[sa.Connection]:
        with self._explained(), self._reader.connect() as conn:
            yield conn

    @contextmanager
    def write(self) -> Generator[sa.Connection]:
        if not self._writing.acquire(timeout=BUSY_SECONDS):
            raise Failure(Code.UNAVAILABLE, f"The store {self} is busy; try again shortly.")
        try:
            with self._explained(), self._engine.connect() as conn:
                # Each schema has stores of its own, and so locks of its own.
                lock = f"{zlib.crc32(self._name.encode()) >> 1}, hashtext(current_schema())"
                conn.exec_driver_sql(f"SELECT pg_advisory_xact_lock({lock})")
                yield conn
                try:
                    conn.commit()
                except exc.OperationalError as error:
                    said = f"The link to the store {self} broke as it saved. It may have."
                    raise Failure(Code.OUTCOME_UNKNOWN, said) from error
        finally:
            self._writing.release()

    def announce(self, conn: sa.Connection, news: str) -> None:
        conn.execute(sa.select(sa.func.pg_notify(self._channel, news)))

    def listen(self, heard: Callable[[str | None], None], stop: threading.Event) -> None:
        missed = False
        while not stop.is_set():
            try:
                with self._explained(), self._engine.connect() as conn:
                    driver: Any = conn.connection.driver_connection
                    conn.detach()
                    conn.exec_driver_sql(f"LISTEN {self._channel}")
                    conn.commit()
                    if missed:
                        heard(None)
                    while not stop.is_set():
                        for notice in driver.notifies(timeout=0.5):
                            heard(notice.payload)
            except Failure as failure:
                log.debug("not listening: %s", failure)
                missed = True
                stop.wait(1)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _explained(self) -> Generator[None]:
        try:
            yield
        except (exc.DBAPIError, exc.TimeoutError, psycopg.OperationalError) as error:
            cause = getattr(error, "orig", error)
            refused = psycopg.errors.InsufficientPrivilege | psycopg.errors.ReadOnlySqlTransaction
            broken = getattr(error, "connection_invalidated", False)
            if not (
                broken or isinstance(cause, psycopg.OperationalError | exc.TimeoutError | refused)
            ):
                raise  # a bug in our SQL
            why = " ".join(str(cause).split())[:200].rstrip(".")
            raise Failure(
                Code.UNAVAILABLE, f"The store {self} cannot be used now: {why}."
            ) from error


def _configure(connection: Any, _record: object) -> None:
    connection.adapters.register_dumper(str, _WithoutNul)
    connection.execute(f"SET lock_timeout = '{BUSY_SECONDS}s'")
    connection.execute("SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2")
    connection.commit()
