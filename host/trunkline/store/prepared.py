"""Statements that every write runs, compiled once and passed straight to the driver."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, cast

import sqlalchemy as sa
from sqlalchemy.engine.interfaces import DBAPICursor
from sqlalchemy.sql.compiler import SQLCompiler

from trunkline_common.json_values import Json


@dataclass(frozen=True, slots=True)
class _Form:
    """A statement as it is compiled for one set of values."""

    sql: str
    names: list[str]
    """Those of its parameters, in their order."""
    constants: Json
    converters: list[tuple[int, Callable[[Any], Any]]]
    """For each parameter whose type has one: its index, and its way to the driver."""

    @classmethod
    def of(cls, statement: sa.ClauseElement, dialect: sa.Dialect, values: Json) -> Self:
        compiled = statement.compile(dialect=dialect, column_keys=list(values))
        assert isinstance(compiled, SQLCompiler) and compiled.positiontup is not None
        names, binds = compiled.positiontup, compiled.binds
        converters = [
            (index, convert)
            for index, name in enumerate(names)
            if (convert := binds[name].type.dialect_impl(dialect).bind_processor(dialect))
        ]
        constants = {name: binds[name].value for name in names if name not in values}
        return cls(compiled.string, names, constants, converters)


class PreparedStatement:
    """A compiled statement. Its rows come as the driver gives them, with no conversion."""

    def __init__(self, statement: sa.ClauseElement) -> None:
        self._statement = statement
        self._forms: dict[tuple[str, ...], _Form] = {}

    def run(self, conn: sa.Connection, values: Json) -> DBAPICursor:
        if not conn.dialect.positional:  # over a network, the saving would not show
            return cast(DBAPICursor, conn.execute(cast(sa.Executable, self._statement), values))
        key = tuple(values)
        if (form := self._forms.get(key)) is None:
            form = self._forms[key] = _Form.of(self._statement, conn.dialect, values)
        parameters = list(map((values | form.constants).__getitem__, form.names))
        for index, convert in form.converters:
            parameters[index] = convert(parameters[index])
        cursor = conn.connection.cursor()
        cursor.execute(form.sql, parameters)
        return cursor
