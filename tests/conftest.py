import gc
import os
import secrets
import signal
from contextlib import suppress

import pytest

from fork_server import fork_server

# A shell's background job ignores SIGINT, and so would the hosts to which tests send Ctrl-C.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection():
    gc.set_threshold(10_000)


def pytest_collection_finish():
    """Keep the modules and the tests out of every later garbage collection."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def forked_commands():
    with fork_server():
        yield


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, tmp_path):
    """Where a store is to be made, in each database."""
    return (
        tmp_path / "store.db" if request.param == "sqlite" else request.getfixturevalue("postgres")
    )


@pytest.fixture
def postgres():
    """The URL of an empty schema of its own, in the database that TEST_POSTGRES names."""
    if not (url := os.environ.get("TEST_POSTGRES")):
        pytest.skip("TEST_POSTGRES is not set")
    import psycopg

    schema = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(url, autocommit=True) as conn:
        conn.execute(f"CREATE SCHEMA {schema}")
        yield f"{url}?options=-csearch_path%3D{schema}"
        with suppress(psycopg.errors.DeadlockDetected):  # with a process that the test left running
            conn.execute(f"DROP SCHEMA {schema} CASCADE")
