"""Copying a store, between SQLite and PostgreSQL in any direction. A backup is such a copy."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trunkline_common.errors import Code, Failure, UsageError

if TYPE_CHECKING:
    import sqlalchemy as sa

    from trunkline_common.database import Database
    from trunkline_common.search.index import KeywordIndex

_BATCH = 2000


def copy_command(
    name: str, package: str, index: "Callable[[], KeywordIndex] | None" = None
) -> Callable[..., None]:
    """`package` is the file of a module that has the store's `migrations` beside it."""

    def copy(
        source: Annotated[str, typer.Argument(help="A SQLite file, or a postgresql:// URL.")],
        target: Annotated[str, typer.Argument(help="Another, which must be empty.")],
    ) -> None:
        """Copy the store, while it is in use: to move it, back it up or restore it."""
        migrations = Path(package).with_name("migrations")
        rows = copy_store(source, target, name, migrations, index and index())
        print(f"Copied {rows:,} rows.", file=sys.stderr)

    return copy


def copy_store(
    source: str | Path,
    target: str | Path,
    name: str,
    migrations: Path,
    index: "KeywordIndex | None",
) -> int:
    """One consistent view of the source, all or nothing. Returns the number of rows."""
    import sqlalchemy as sa

    from trunkline_common.database import Database

    # Path's own methods raise for a closed folder, and for an unknown ~user.
    if "://" not in str(source) and not os.path.isfile(os.path.expanduser(source)):  # noqa: PTH111, PTH113
        raise UsageError(f"There is no store at {source}, or this user may not read it.")
    with (
        closing(Database.open(source, name=name, migrations=migrations, create=False)) as old,
        closing(Database.open(target, name=name, migrations=migrations)) as new,
        old.read() as reading,
        new.write() as writing,
    ):
        with old.explaining_errors():
            theirs = _tables(reading, name, index)
        ours = _tables(writing, name, index)
        if missing := ", ".join(sorted(ours.keys() - theirs.keys())):
            raise Failure(Code.UNAVAILABLE, f"The source has lost its tables {missing}.")
        if any(
            writing.execute(sa.select(1).select_from(t).limit(1)).first() for t in ours.values()
        ):
            raise UsageError(f"The target already holds {name} data. Nothing was copied.")
        count = 0
        for table in ours.values():
            for batch in _batches(old, reading, theirs[table.name]):
                writing.execute(table.insert(), batch)
                count += len(batch)
            _continue_numbering(writing, table)
        if index:
            index.copy(reading, writing)
    return count


def _batches(
    source: "Database", conn: "sa.Connection", table: "sa.Table"
) -> Iterator[list[dict[str, Any]]]:
    query = table.select().order_by(*table.primary_key)
    with source.explaining_errors():
        rows = conn.execute(query, execution_options={"yield_per": _BATCH})
        for batch in rows.mappings().partitions(_BATCH):
            yield [dict(row) for row in batch]


def _tables(
    conn: "sa.Connection", name: str, index: "KeywordIndex | None"
) -> "dict[str, sa.Table]":
    """In an order that their foreign keys allow. The index and the vectors have other forms."""
    import sqlalchemy as sa

    def is_data(table: str, _: object) -> bool:
        derived = table.endswith(("_version", "_vectors")) or (
            index and table.startswith(index.name)
        )
        return table.startswith(f"{name}_") and not derived

    metadata = sa.MetaData()
    metadata.reflect(conn, only=is_data)
    for table in metadata.tables.values():
        for column in table.columns:
            if isinstance(column.type, sa.JSON):
                column.type.none_as_null = bool(column.nullable)
    return {table.name: table for table in metadata.sorted_tables}


def _continue_numbering(conn: "sa.Connection", table: "sa.Table") -> None:
    import sqlalchemy as sa

    if conn.dialect.name == "postgresql" and (column := table.autoincrement_column) is not None:
        sequence = sa.func.pg_get_serial_sequence(table.name, column.name)
        conn.execute(sa.select(sa.func.setval(sequence, sa.func.max(column))))
