"""The rows of the table of searches, and a quick way to read them at a command's start."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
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


def read_lessons_directly(store_file: Path) -> dict[str, StoredSearch] | None:
    """By id. None if a search is still open or the file cannot be read, so the store is needed.

    Importing the store's libraries would double the time of `trunkline search`.
    """
    if not store_file.is_file():
        return {}
    try:
        with closing(sqlite3.connect(store_file, timeout=0.1)) as conn:
            conn.row_factory = sqlite3.Row
            if not conn.execute("PRAGMA table_info(host_searches)").fetchall():
                return {}
            if conn.execute("SELECT 1 FROM host_searches WHERE open_until NOT NULL").fetchone():
                return None
            rows = conn.execute("SELECT * FROM host_searches WHERE taught NOT NULL").fetchall()
    except sqlite3.Error:
        return None
    return {row["id"]: _as_search(row) for row in rows}


def _as_search(row: sqlite3.Row) -> StoredSearch:
    values = dict(row)
    for name in ("searched", "seen", "taught"):
        values[name] = datetime.fromisoformat(row[name]).replace(tzinfo=UTC)
    for name in ("found", "tools"):
        values[name] = tuple(json.loads(row[name]))
    return StoredSearch(**values)
