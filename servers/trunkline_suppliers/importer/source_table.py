"""Opening a file as a table of one kind of record, and checking its columns."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from trunkline_common.errors import UsageError
from trunkline_common.tables import Row, Table, read_table
from trunkline_suppliers.importer.document_types import find_type_column
from trunkline_suppliers.importer.kinds import RecordKind
from trunkline_suppliers.importer.options import ImportOptions

MAX_BUFFERED_BYTES = 5_000_000
"""A larger file is read again for each pass, so that memory does not grow with its size."""


class _BufferedTable(Table):
    """A table that keeps its rows after the first complete pass."""

    def __init__(self, table: Table) -> None:
        vars(self).update(vars(table))
        self._rows: list[Row] | None = None

    def __iter__(self) -> Iterator[Row]:
        if self._rows is not None:
            yield from self._rows
            return
        rows: list[Row] = []
        for row in super().__iter__():
            rows.append(row)
            yield row
        self._rows = rows


def open_table(path: Path, kind: RecordKind, options: ImportOptions) -> Table:
    read = partial(read_table, path, kind.fields, encoding=options.encoding, sheet=options.sheet)
    table = read(options.mapping)
    if kind.name != "invoices":
        return table
    table = _buffer_if_small(path, table)
    if "type" not in options.mapping and (header := find_type_column(table)):
        return _buffer_if_small(path, read({**options.mapping, "type": header}))
    return table


def check_columns(path: Path, table: Table, kind: RecordKind, *, has_headings: bool) -> None:
    """`has_headings` says that the file names each supplier in a heading above its rows."""
    columns = table.columns
    needs_one_of: list[tuple[str, ...]] = []
    if kind.name == "breaches":
        needs_one_of.append(("supplier", "supplier_id", "contract"))
    elif kind.name not in ("suppliers", "approvals") and not has_headings:
        needs_one_of.append(("supplier", "supplier_id"))
    if kind.dated_by:
        needs_one_of.append(kind.dated_by)
    for names in needs_one_of:
        if columns.keys().isdisjoint(names):
            raise UsageError(
                f"{path} has no column for {names[0]}. Name it with --map "
                f"{names[0]}=COLUMN. Its columns are: {', '.join(table.header[:60])}."
            )
    for name in (column.field.name for column in kind.columns if column.cell_format != "hint"):
        if len(positions := columns.get(name, ())) > 1:
            headers = dict.fromkeys(repr(table.header[at]) for at in positions)
            fix = "Rename all but the one" if len(headers) == 1 else "Name with --map the one"
            raise UsageError(
                f"{path}: {len(positions)} columns are called "
                f"{' or '.join(headers)}. {fix} that holds {name}."
            )


def _buffer_if_small(path: Path, table: Table) -> Table:
    """An invoice file takes several passes: for its types, unit, signs, statuses and totals."""
    return _BufferedTable(table) if path.stat().st_size <= MAX_BUFFERED_BYTES else table
