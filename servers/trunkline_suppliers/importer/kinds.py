"""The kinds of record that can be imported, and what identifies a row of each."""

from dataclasses import dataclass

import sqlalchemy as sa

from trunkline_common.tables import Field
from trunkline_suppliers import tables
from trunkline_suppliers.importer import columns
from trunkline_suppliers.importer.columns import Column


@dataclass(frozen=True, slots=True)
class RecordKind:
    """One kind of record that can be imported."""

    name: str
    table: sa.Table
    columns: tuple[Column, ...]
    identity: tuple[str, ...] = ()
    """With the supplier, these fields identify a stored row. The others may change."""
    not_empty: tuple[str, ...] = ()
    """Fields that no row may leave empty."""
    dated_by: tuple[str, ...] = ()
    """A row needs one of these dates. The first that it has places it in a period."""
    document: str = ""
    """The field that names the invoice, order or contract that a row belongs to."""

    @property
    def fields(self) -> list[Field]:
        return [column.field for column in self.columns]


# In the order in which they can refer to each other.
KINDS = {
    kind.name: kind
    for kind in (
        RecordKind("suppliers", tables.suppliers, columns.SUPPLIERS, not_empty=("name",)),
        RecordKind(
            "qualifications",
            tables.qualifications,
            columns.SUPPLIER_REFERENCE + columns.QUALIFICATIONS,
            identity=("name", "number", "issued", "expires"),
            not_empty=("name",),
            document="name",
        ),
        RecordKind(
            "contracts",
            tables.contracts,
            columns.SUPPLIER_REFERENCE + columns.CONTRACTS,
            identity=("folded_number",),
            not_empty=("number",),
            document="number",
        ),
        RecordKind(
            "breaches",
            tables.breaches,
            columns.SUPPLIER_REFERENCE + columns.BREACHES,
            identity=("contract", "day", "description"),
            dated_by=("date",),
            document="contract",
        ),
        RecordKind(
            "deliveries",
            tables.deliveries,
            columns.SUPPLIER_REFERENCE + columns.DELIVERIES,
            identity=("reference", "due", "amount"),
            dated_by=("due", "delivered"),
            document="reference",
        ),
        RecordKind(
            "invoices",
            tables.invoices,
            columns.SUPPLIER_REFERENCE + columns.INVOICES,
            identity=("number", "day", "amount"),
            not_empty=("amount",),
            dated_by=("issued", "due", "paid"),
            document="number",
        ),
        RecordKind(
            "approvals",
            tables.approvals,
            columns.SUPPLIER_REFERENCE + columns.APPROVALS,
            identity=("reference", "decision", "approver", "day"),
            not_empty=("reference", "decision"),
            document="reference",
        ),
    )
}
