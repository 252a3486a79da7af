"""Storing a file's rows: each is added, or updates the stored row that has its identity."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field

import sqlalchemy as sa

from trunkline_suppliers.importing.kinds import Kind
from trunkline_suppliers.importing.options import BadRow, Values
from trunkline_suppliers.tables import Record, as_dict, fold, superseded

BATCH_ROWS = 2000

_OWN_COLUMNS = ("key", "supplier", "fingerprint", "file", "line")


def fingerprint(kind: Kind, values: Values, seen: dict[int, int]) -> int:
    """Equal rows of one file are told apart by their turn, so two stay two on every import.

    `seen` gains the fingerprint as a key. Stores hold these values, so they must never change.
    """
    identity = [values["supplier"], *(values[name] for name in kind.identity)]
    if kind.name == "deliveries" and not values["reference"]:
        identity.append(values["delivered"])
    first = _hash("\0".join(fold(v) if isinstance(v, str) else str(v) for v in identity))
    turn = seen[first] = seen.get(first, 0) + 1
    if turn == 1:
        return first
    if kind.name == "contracts":
        raise BadRow(f"contract {values['number']} is in the file twice")
    seen[later := _hash(f"{first} {turn}")] = 1
    return later


def newest_key(conn: sa.Connection, kind: Kind) -> int:
    """Rows that are added from now on have higher keys."""
    return conn.scalar(sa.select(sa.func.max(kind.table.c.key))) or 0


def store(conn: sa.Connection, kind: Kind, batch: list[Values], counts: Counter[str]) -> None:
    table, changing = kind.table, _changing(kind)
    query = sa.select(table.c.fingerprint, *(table.c[name] for name in changing)).where(
        table.c.fingerprint.in_([values["fingerprint"] for values in batch])
    )
    stored = {row[0]: dict(zip(changing, row[1:], strict=True)) for row in conn.execute(query)}
    new: list[Values] = []
    updates: list[Values] = []
    for values in batch:
        if (before := stored.get(values["fingerprint"])) is None:
            new.append(values)
        elif (after := _merged(before, values, changing)) != before:
            place = {"file": values["file"], "line": values["line"], "row": values["fingerprint"]}
            updates.append(after | place)
    if new:
        names = [column.name for column in table.c if column.name != "key"]
        conn.execute(table.insert(), [{name: values[name] for name in names} for values in new])
    if updates:
        conn.execute(table.update().where(table.c.fingerprint == sa.bindparam("row")), updates)
    unchanged = len(batch) - len(new) - len(updates)
    counts.update(added=len(new), updated=len(updates), unchanged=unchanged)


@dataclass(slots=True)
class Edits:
    """Changes to stored rows, gathered so that each sort takes one statement."""

    deleted: list[Record] = field(default_factory=list[Record])
    superseded: list[Record] = field(default_factory=list[Record])
    """Deleted, and remembered as outdated."""
    restored: list[Record] = field(default_factory=list[Record])
    """No longer outdated."""
    _updates: list[Values] = field(default_factory=list[Values])

    def carry_over(self, kind: Kind, old: Record, new: Record) -> None:
        """The new row's empty cells take the values of the row that it replaces."""
        values = as_dict(new)
        merged = _merged(as_dict(old), values, _changing(kind))
        if not merged.items() <= values.items():
            self._updates.append(merged | {"row": new.key})

    def write(self, conn: sa.Connection, kind: Kind) -> None:
        table, row = kind.table, sa.bindparam("row", type_=sa.BigInteger)
        outdated = superseded.delete().filter_by(kind=kind.name, fingerprint=row)
        gone = [{"row": each.key} for each in (*self.deleted, *self.superseded)]
        remembered = [
            {"kind": kind.name, "fingerprint": each.fingerprint, "supplier": each.supplier}
            for each in self.superseded
        ]
        for statement, rows in (
            (outdated, [{"row": each.fingerprint} for each in self.restored]),
            (table.update().where(table.c.key == row), self._updates),
            (table.delete().where(table.c.key == row), gone),
            (superseded.insert(), remembered),
        ):
            if rows:
                conn.execute(statement, rows)


def _changing(kind: Kind) -> list[str]:
    return [c.name for c in kind.table.c if c.name not in (*_OWN_COLUMNS, *kind.identity)]


def _merged(before: Values, after: Values, names: list[str]) -> Values:
    """An empty cell, as in an older export, does not undo a payment or a delivery."""
    merged = {name: before[name] if after[name] is None else after[name] for name in names}
    if merged.get("outstanding") == 0 and not merged["paid"]:
        merged["tracked"] = False
    elif before.get("tracked"):
        merged["tracked"] = True
    return merged


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)
