"""Recognising the made-up sample company in a store.

Rows are recognised by their content, which `sample_rows.txt` lists. So it does not matter which
release or command loaded them, and a user's rows in a copy of the sample's folder are not sample.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import sqlalchemy as sa

from trunkline_suppliers import tables
from trunkline_suppliers.rows import SupplierRow, fetch_rows
from trunkline_suppliers.tables import suppliers

MADE_UP_DETAILS = ("alias", "country", "category", "bank_account")
# For each kind of record, its table and the columns that identify a row of the sample.
RECORD_COLUMNS = {
    "qualifications": (tables.qualifications, ("name", "number", "issued")),
    "contracts": (tables.contracts, ("number", "title", "starts", "amount")),
    "breaches": (tables.breaches, ("description", "contract", "day")),
    "deliveries": (tables.deliveries, ("reference", "due", "amount")),
    "invoices": (tables.invoices, ("number", "day", "amount")),
    "approvals": (tables.approvals, ("reference", "approver", "day")),
}


@dataclass(frozen=True, slots=True)
class SampleRows:
    """The sample's rows in a store, without its watchlist."""

    suppliers: frozenset[int]
    """The keys of the suppliers that are still as the sample gave them."""
    records: Mapping[str, Mapping[int, int]]
    """For each kind, the key of each row and of its supplier."""
    affected: frozenset[int]
    """The suppliers that are made up, or have a made-up record."""


def find_sample_rows(conn: sa.Connection) -> SampleRows:
    known = _known_rows()
    found: dict[str, dict[int, int]] = {kind: {} for kind in ("suppliers", *RECORD_COLUMNS)}
    for kind, key, supplier, text in describe_rows(conn):
        if text in known:
            found[kind][key] = supplier
    affected = frozenset(supplier for rows in found.values() for supplier in rows.values())
    return SampleRows(frozenset(found.pop("suppliers")), found, affected)


def describe_rows(conn: sa.Connection) -> Iterator[tuple[str, int, int, str]]:
    """Yield the kind, key, supplier and text of each row that may be the sample's."""
    query = suppliers.select().where(suppliers.c.folded_id.like("%sup-0__"))
    owners = {
        each.key: each
        for each in fetch_rows(conn, SupplierRow, query)
        if each.own_id in sample_suppliers()
    }
    if not owners:
        return
    for key, each in owners.items():
        details = [getattr(each, name) for name in MADE_UP_DETAILS]
        yield "suppliers", key, key, _join("suppliers", each.own_id, [each.name, *details])
    for kind, (table, names) in RECORD_COLUMNS.items():
        query = sa.select(table.c.key, table.c.supplier, *(table.c[name] for name in names))
        documents = sorted({row[2] for row in _rows_of(kind)})
        query = query.where(table.c.supplier.in_(owners), table.c[names[0]].in_(documents))
        for row in conn.execute(query.where(table.c.file.is_not(None))):
            values = [getattr(row, name) for name in names]
            yield kind, row.key, row.supplier, _join(kind, owners[row.supplier].own_id, values)


@cache
def sample_suppliers() -> Mapping[str, Mapping[str, str]]:
    """For each id of the sample, the supplier's name and made-up details."""
    names = ("name", *MADE_UP_DETAILS)
    return {row[1]: dict(zip(names, row[2:], strict=True)) for row in _rows_of("suppliers")}


@cache
def sample_list_names() -> frozenset[str]:
    """The names on the sample's watchlist."""
    return frozenset(row[1] for row in _rows_of("watchlist"))


def _join(kind: str, supplier_id: str, values: Sequence[object]) -> str:
    return "|".join([kind, supplier_id, *("" if each is None else str(each) for each in values)])


def _rows_of(kind: str) -> list[list[str]]:
    return [row.split("|") for row in _known_rows() if row.startswith(f"{kind}|")]


@cache
def _known_rows() -> frozenset[str]:
    text = Path(__file__).with_name("sample_rows.txt").read_text(encoding="utf-8")
    return frozenset(line for line in text.splitlines() if not line.startswith("#"))
