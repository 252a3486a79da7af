"""Statements that every write runs, compiled once and passed straight to the driver."""

from collections.abc import Callable
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy.engine.interfaces import DBAPICursor
from sqlalchemy.sql.compiler import SQLCompiler

from trunkline_common.json_values import Json

_Slot = tuple[str, Any, Callable[[Any], Any] | None]
"""A parameter's name, its value if it is a constant, and its type's way to the driver."""


class PreparedStatement:
    """A compiled statement. Its rows come as the driver gives them, with no conversion."""

    def __init__(self, statement: sa.ClauseElement) -> None:
        self._statement = statement
        self._forms: dict[tuple[str, ...], tuple[str, list[_Slot]]] = {}

    def run(self, conn: sa.Connection, values: Json) -> DBAPICursor:
        if not conn.dialect.positional:  # over a network, the saving would not show
            return cast(DBAPICursor, conn.execute(cast(sa.Executable, self._statement), values))
        key = tuple(values)
        sql, slots = self._forms.get(key) or self._forms.setdefault(key, self._form(conn, values))
        given = [(values.get(name, constant), convert) for name, constant, convert in slots]
        cursor = conn.connection.cursor()
        cursor.execute(sql, [f(v) if f else v for v, f in given])
        return cursor

    def _form(self, conn: sa.Connection, values: Json) -> tuple[str, list[_Slot]]:
        dialect = conn.dialect
        compiled = self._statement.compile(dialect=dialect, column_keys=list(values))
        assert isinstance(compiled, SQLCompiler) and compiled.positiontup is not None
        binds = [(name, compiled.binds[name]) for name in compiled.positiontup]
        slots: list[_Slot] = [
            (n, b.value, b.type.dialect_impl(dialect).bind_processor(dialect)) for n, b in binds
        ]
        return compiled.string, slots
