"""Copying a store, between SQLite and PostgreSQL in any direction. A backup is such a copy."""

import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trunkline_common.errors import UsageError

if TYPE_CHECKING:
    import sqlalchemy as sa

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

    if "://" not in str(source) and not Path(source).expanduser().is_file():
        raise UsageError(f"There is no store at {source}.")
    with (
        closing(Database.open(source, name=name, migrations=migrations, create=False)) as old,
        closing(Database.open(target, name=name, migrations=migrations)) as new,
        old.read() as reading,
        new.write() as writing,
    ):
        theirs, ours = (_tables(conn, name, index) for conn in (reading, writing))
        if any(
            writing.execute(sa.select(1).select_from(t).limit(1)).first() for t in ours.values()
        ):
            raise UsageError(f"The target already holds {name} data. Nothing was copied.")
        count = 0
        for table in ours.values():
            query = theirs[table.name].select().order_by(*theirs[table.name].primary_key)
            rows = reading.execute(query, execution_options={"yield_per": _BATCH})
            for batch in rows.mappings().partitions(_BATCH):
                writing.execute(table.insert(), [dict(row) for row in batch])
                count += len(batch)
            _continue_numbering(writing, table)
        if index:
            index.copy(reading, writing)
    return count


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
