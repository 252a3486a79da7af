"""Statements that store many calls in one round trip to PostgreSQL.

The rows go as one JSON text, which costs far less than a parameter for each value. `OFFSET 0` makes
a subquery a look-up in an index for each row. As a join, it could read all of the index.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from trunkline.store.rows import RUNNING
from trunkline.store.tables import calls
from trunkline_common.database import UtcDateTime

_Values = Mapping[str, object]

_MAX_STATEMENT_CHARS = 16_000_000
"""PostgreSQL closes the connection on a message of 1 GB, which the calls of an outage can reach."""
_to_json = json.JSONEncoder(ensure_ascii=False).encode

_JSON_COLUMNS = frozenset(one.name for one in calls.c if isinstance(one.type, sa.JSON))
_TYPES: dict[type[Any], str] = {
    sa.Text: "text",
    sa.JSON: "text",  # PostgreSQL would refuse a NUL inside a nested value
    sa.Integer: "integer",
    sa.BigInteger: "bigint",
    sa.Float: "float",
    sa.Boolean: "boolean",
    UtcDateTime: "timestamp",
}
_ANSWER_COLUMNS = (
    *("status", "duration_ms", "attempts", "approval_id", "note", "answer", "result", "ended"),
)


def _given_rows(names: Iterable[str]) -> str:
    columns = ", ".join(f"{name} {_TYPES[type(calls.c[name].type)]}" for name in names)
    return f"json_to_recordset(%(rows)s::json) AS given({columns})"


def _given(name: str) -> str:
    return f"given.{name}::json" if name in _JSON_COLUMNS else f"given.{name}"


_NAMES = calls.c.keys()
_INSERT = f"""
    INSERT INTO host_calls ({", ".join(_NAMES)})
    SELECT {", ".join(map(_given, _NAMES))} FROM {_given_rows(_NAMES)}
"""
_INSERT_MISSING = f"{_INSERT} ON CONFLICT (id) DO NOTHING"
_INSERT_UNMATCHED = f"""
    {_INSERT}
    WHERE NOT EXISTS (SELECT FROM host_calls WHERE holds = given.holds OFFSET 0)
    AND CASE WHEN given.replay_key IS NULL
        THEN NOT EXISTS (
            SELECT FROM host_calls
            WHERE retry_key = given.retry_key AND ended >= given.arrived OFFSET 0
        )
        ELSE NOT EXISTS (SELECT FROM host_calls WHERE replay_key = given.replay_key OFFSET 0)
    END
    RETURNING id
"""
# With `|| ''` the row is found by its id. The index of statuses is full of rows that once ran.
_UPDATE_ONLY_TRIES = f"""
    UPDATE host_calls AS own
    SET {", ".join(f"{name} = {_given(name)}" for name in _ANSWER_COLUMNS)},
        holds = NULL, position = NULL
    FROM {_given_rows(["id", *_ANSWER_COLUMNS])}
    WHERE own.id = given.id AND own.id = ANY(string_to_array(%(ids)s, ' '))
    AND own.status || '' = '{RUNNING}'
    AND (own.idempotency_value IS NULL OR NOT EXISTS (
        SELECT FROM host_calls
        WHERE holds = own.holds AND idempotency_value = own.idempotency_value AND id <> own.id
        OFFSET 0
    ))
    RETURNING own.id
"""


def insert_missing(conn: sa.Connection, rows: Iterable[_Values]) -> None:
    """Leave out the calls that are there already."""
    for part in _encode_in_parts(rows):
        conn.exec_driver_sql(_INSERT_MISSING, {"rows": part})


def insert_unmatched(conn: sa.Connection, entries: Iterable[_Values]) -> set[str]:
    """Add the entries that match no other by their hold, key or retry key. Return their ids."""
    return _changed_ids(conn, _INSERT_UNMATCHED, entries)


def update_only_tries(conn: sa.Connection, answers: Sequence[_Values]) -> set[str]:
    """Close the entries that still run, and are their write's only try. Return their ids."""
    ids = " ".join(str(one["id"]) for one in answers)
    return _changed_ids(conn, _UPDATE_ONLY_TRIES, answers, ids=ids)


def _changed_ids(conn: sa.Connection, sql: str, rows: Iterable[_Values], **given: str) -> set[str]:
    changed: set[str] = set()
    for part in _encode_in_parts(rows):
        changed.update(conn.exec_driver_sql(sql, {"rows": part, **given}).scalars())
    return changed


def _encode_in_parts(rows: Iterable[_Values]) -> Iterator[str]:
    """A JSON array for each statement. There is nearly always just one."""
    part, chars = list[str](), 0
    for row in rows:
        text = _to_json(_encode_row(row))
        if part and chars + len(text) > _MAX_STATEMENT_CHARS:
            yield f"[{','.join(part)}]"
            part, chars = [], 0
        part.append(text)
        chars += len(text)
    if part:
        yield f"[{','.join(part)}]"


def _encode_row(row: _Values) -> dict[str, object]:
    encoded: dict[str, object] = {}
    for name, value in row.items():
        if name in _JSON_COLUMNS:
            encoded[name] = json.dumps(value)
        elif isinstance(value, str):
            encoded[name] = value.replace("\0", "\ufffd")
        elif isinstance(value, datetime):
            encoded[name] = value.astimezone(UTC).isoformat()
        elif value is not None:
            encoded[name] = value
    return encoded
