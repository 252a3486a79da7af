"""Storing a file's rows: each is added, or updates the stored row that has its identity."""

import hashlib
from dataclasses import dataclass, field

import sqlalchemy as sa

from trunkline_suppliers.importer.kinds import RecordKind
from trunkline_suppliers.importer.options import BadRow, ColumnValues
from trunkline_suppliers.importer.report import RowCounts
from trunkline_suppliers.tables import StoredRow, as_dict, fold, superseded

BATCH_ROWS = 2000

_BOOKKEEPING_COLUMNS = ("key", "supplier", "fingerprint", "file", "line")


def fingerprint(kind: RecordKind, values: ColumnValues, seen: dict[int, int]) -> int:
    """Hash a row's identity. Equal rows of one file are numbered, so that two stay two.

    `seen` gains the fingerprint as a key. Stores hold these values, so they must never change.
    """
    identity = [values["supplier"], *(values[name] for name in kind.identity)]
    if kind.name == "deliveries" and not values["reference"]:
        identity.append(values["delivered"])
    first = _hash("\0".join(fold(v) if isinstance(v, str) else str(v) for v in identity))
    occurrence = seen[first] = seen.get(first, 0) + 1
    if occurrence == 1:
        return first
    if kind.name == "contracts":
        raise BadRow(f"contract {values['number']} is in the file twice")
    seen[later := _hash(f"{first} {occurrence}")] = 1
    return later


def highest_key(conn: sa.Connection, kind: RecordKind) -> int:
    """Rows that are added from now on have higher keys."""
    return conn.scalar(sa.select(sa.func.max(kind.table.c.key))) or 0


def store_batch(
    conn: sa.Connection, kind: RecordKind, batch: list[ColumnValues], counts: RowCounts
) -> None:
    table, updatable = kind.table, _updatable_columns(kind)
    query = sa.select(table.c.fingerprint, *(table.c[name] for name in updatable)).where(
        table.c.fingerprint.in_([values["fingerprint"] for values in batch])
    )
    stored = {row[0]: dict(zip(updatable, row[1:], strict=True)) for row in conn.execute(query)}
    new: list[ColumnValues] = []
    updates: list[ColumnValues] = []
    for values in batch:
        if (before := stored.get(values["fingerprint"])) is None:
            new.append(values)
        elif (after := _merge_values(before, values, updatable)) != before:
            position = {
                "file": values["file"],
                "line": values["line"],
                "row": values["fingerprint"],
            }
            updates.append(after | position)
    if new:
        names = [column.name for column in table.c if column.name != "key"]
        conn.execute(table.insert(), [{name: values[name] for name in names} for values in new])
    if updates:
        conn.execute(table.update().where(table.c.fingerprint == sa.bindparam("row")), updates)
    counts.added += len(new)
    counts.updated += len(updates)
    counts.unchanged += len(batch) - len(new) - len(updates)


@dataclass(slots=True)
class RowEdits:
    """Changes to stored rows, collected so that each type of change takes one statement."""

    deleted: list[StoredRow] = field(default_factory=list[StoredRow])
    superseded: list[StoredRow] = field(default_factory=list[StoredRow])
    """Deleted, and remembered as outdated."""
    restored: list[StoredRow] = field(default_factory=list[StoredRow])
    """No longer outdated."""
    _updates: list[ColumnValues] = field(default_factory=list[ColumnValues])

    def carry_over(self, kind: RecordKind, old: StoredRow, new: StoredRow) -> None:
        """The new row's empty cells take the values of the row that it replaces."""
        values = as_dict(new)
        merged = _merge_values(as_dict(old), values, _updatable_columns(kind))
        if not merged.items() <= values.items():
            self._updates.append(merged | {"row": new.key})

    def write(self, conn: sa.Connection, kind: RecordKind) -> None:
        table, row = kind.table, sa.bindparam("row", type_=sa.BigInteger)
        outdated = superseded.delete().filter_by(kind=kind.name, fingerprint=row)
        removed = [{"row": each.key} for each in (*self.deleted, *self.superseded)]
        remembered = [
            {"kind": kind.name, "fingerprint": each.fingerprint, "supplier": each.supplier}
            for each in self.superseded
        ]
        for statement, rows in (
            (outdated, [{"row": each.fingerprint} for each in self.restored]),
            (table.update().where(table.c.key == row), self._updates),
            (table.delete().where(table.c.key == row), removed),
            (superseded.insert(), remembered),
        ):
            if rows:
                conn.execute(statement, rows)


def _updatable_columns(kind: RecordKind) -> list[str]:
    return [c.name for c in kind.table.c if c.name not in (*_BOOKKEEPING_COLUMNS, *kind.identity)]


def _merge_values(before: ColumnValues, after: ColumnValues, names: list[str]) -> ColumnValues:
    """An empty cell, as in an older export, does not undo a payment or a delivery."""
    merged = {name: before[name] if after[name] is None else after[name] for name in names}
    if merged.get("outstanding") == 0 and not merged["paid"]:
        merged["tracked"] = False
    elif before.get("tracked"):
        merged["tracked"] = True
    return merged


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)
