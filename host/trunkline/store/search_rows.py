"""The rows of the table of searches, and a look at it that needs no database library."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path


@dataclass(frozen=True, slots=True)
class StoredSearch:
    """A search for tools. With `tools`, it is a lesson. `tables.py` describes the fields."""

    id: str
    person: str
    client: str | None
    run_id: str | None
    query: str
    searched: datetime
    seen: datetime
    open_until: datetime | None
    found: tuple[str, ...]
    tools: tuple[str, ...] = ()
    taught: datetime | None = None
    vector: bytes | None = None


@dataclass(frozen=True, slots=True)
class ToolUse:
    """A successful call of a tool that its caller chose."""

    client: str | None
    run_id: str | None
    tool: str
    started: datetime


def may_have_searches(store_file: Path) -> bool:
    """Opening the store properly would slow the start of a command that has no other use for it."""
    if not store_file.is_file():
        return False
    try:
        with closing(sqlite3.connect(store_file, timeout=0.1)) as conn:
            if not conn.execute("PRAGMA table_info(host_searches)").fetchall():
                return False
            return bool(conn.execute("SELECT 1 FROM host_searches LIMIT 1").fetchall())
    except sqlite3.Error:
        return True
