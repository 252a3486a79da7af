"""The store's tables, as queries see them. The migrations hold their constraints and indexes."""

import unicodedata
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from trunkline_common.database import UtcDateTime
from trunkline_suppliers.cell_words import NO_NUMBER

DECIMAL_PLACES = 4
MAX_AMOUNT = 10**13

StoredRow = sa.Row[*tuple[Any, ...]]
"""A row of any table, for code that handles several kinds of record. See also `rows.py`."""
DocumentKey = tuple[int, str]
"""A supplier's key and a document's number."""

_CENT = Decimal("0.01")
_metadata = sa.MetaData()


class Money(sa.TypeDecorator[Decimal]):
    """An amount, stored as whole ten-thousandths, because SQLite has no exact decimal type."""

    impl = sa.BigInteger
    cache_ok = True

    def process_bind_param(self, value: Decimal | None, dialect: sa.Dialect) -> int | None:
        return None if value is None else round(value * 10**DECIMAL_PLACES)

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> Decimal | None:
        if value is None:
            return None
        exact = Decimal(value).scaleb(-DECIMAL_PLACES)
        return exact.normalize() if value % 100 else exact.quantize(_CENT)


def fold(text: str) -> str:
    """The form in which names and numbers are compared: case, width and spacing do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def document_key(number: str | None) -> str:
    """A document's number as it is compared. A spreadsheet drops the zeros before plain digits."""
    if (folded := fold(number or "")) in NO_NUMBER:
        return ""
    return folded.lstrip("0") if folded.isdecimal() else folded


def as_dict(record: StoredRow) -> dict[str, Any]:
    return record._asdict()  # pyright: ignore[reportPrivateUsage]  # public, as on a named tuple


def _columns(type_: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, type_) for name in names]


def _record_table(kind: str, *columns: sa.Column[Any]) -> sa.Table:
    """`day` places a record in a period. `file` is null if the record was made through a tool."""
    return sa.Table(
        f"suppliers_{kind}",
        _metadata,
        sa.Column("key", sa.Integer, primary_key=True),
        sa.Column("supplier", sa.Integer, sa.ForeignKey(suppliers.c.key)),
        sa.Column("fingerprint", sa.BigInteger),
        sa.Column("file", sa.Text),
        sa.Column("line", sa.Integer),
        sa.Column("day", sa.Date),
        *columns,
    )


def _money_columns() -> list[sa.Column[Any]]:
    return [sa.Column("amount", Money), sa.Column("currency", sa.Text)]


suppliers = sa.Table(
    "suppliers_suppliers",
    _metadata,
    sa.Column("key", sa.Integer, primary_key=True),
    *_columns(sa.Text, "id", "folded_id", "tenant", "name", "alias", "country", "category"),
    *_columns(sa.Text, "bank_account", "status", "status_reason", "status_by", "status_asked_by"),
    # False if the id was generated, because no file gave the ERP's id.
    sa.Column("coded", sa.Boolean),
)
# `tracked` is true if the file had an expiry or payment column, so an empty cell has a meaning.
qualifications = _record_table(
    "qualifications",
    *_columns(sa.Text, "name", "number"),
    *_columns(sa.Date, "issued", "expires"),
    *_columns(sa.Boolean, "withdrawn", "tracked"),
)
deliveries = _record_table(
    "deliveries",
    sa.Column("reference", sa.Text),
    *_columns(sa.Date, "due", "delivered"),
    *_money_columns(),
)
invoices = _record_table(
    "invoices",
    *_columns(sa.Text, "number", "contract"),
    *_columns(sa.Date, "issued", "due", "paid"),
    sa.Column("tracked", sa.Boolean),
    # From a release that did not detect corrections. It may be a correction or a further line.
    sa.Column("unconfirmed", sa.Boolean),
    # The unpaid part of a partly paid invoice. Zero if it was paid on an unknown date.
    sa.Column("outstanding", Money),
    *_money_columns(),
)
contracts = _record_table(
    "contracts",
    *_columns(sa.Text, "number", "folded_number", "title", "terms"),
    *_columns(sa.Date, "starts", "ends"),
    sa.Column("breach_count", sa.BigInteger),
    *_money_columns(),
)
breaches = _record_table(
    "breaches", *_columns(sa.Text, "contract", "description"), sa.Column("major", sa.Boolean)
)
approvals = _record_table(
    "approvals",
    *_columns(sa.Text, "reference", "decision", "approver", "asked_by", "comment"),
    *_money_columns(),
)
# Deliveries summed by day at import, so that a query's cost does not grow with their number.
# `judged` counts those with a due date that have arrived, and `pending` those that have not.
delivery_days = sa.Table(
    "suppliers_delivery_days",
    _metadata,
    *_columns(sa.Integer, "supplier", "lines", "judged", "late", "pending"),
    sa.Column("day", sa.Date),
    *_money_columns(),
)
# The kinds of record that each tenant has imported.
coverage = sa.Table("suppliers_coverage", _metadata, *_columns(sa.Text, "tenant", "kind"))
# The days on which each file has invoices or deliveries. `only_supplier` is null if several have.
covered_days = sa.Table(
    "suppliers_covered_days",
    _metadata,
    *_columns(sa.Text, "tenant", "kind"),
    sa.Column("day", sa.Date),
    sa.Column("file", sa.Text),
    sa.Column("only_supplier", sa.Integer),
)
# The last day covered by the files that named a supplier. A row with no supplier holds the date
# range of one file that named several.
exports = sa.Table(
    "suppliers_exports",
    _metadata,
    *_columns(sa.Text, "tenant", "kind"),
    sa.Column("supplier", sa.Integer),
    *_columns(sa.Date, "first_day", "last_day"),
)
# Rows that a later import corrected or cancelled, so that an older export cannot bring them back.
superseded = sa.Table(
    "suppliers_superseded",
    _metadata,
    sa.Column("kind", sa.Text),
    sa.Column("fingerprint", sa.BigInteger),
    sa.Column("supplier", sa.Integer),
)
requests = sa.Table(
    "suppliers_requests",
    _metadata,
    *_columns(sa.Text, "id", "caller", "fingerprint", "receipt"),
    sa.Column("supplier", sa.Integer, sa.ForeignKey(suppliers.c.key)),
    sa.Column("made", UtcDateTime),
)
state = sa.Table("suppliers_state", _metadata, *_columns(sa.Text, "name", "value"))
# When each file was last imported.
imports = sa.Table(
    "suppliers_imports",
    _metadata,
    *_columns(sa.Text, "tenant", "kind", "file"),
    sa.Column("imported", UtcDateTime),
)
# Decisions that a name is not a listed party. One with no tenant applies to every tenant.
clearances = sa.Table(
    "suppliers_clearances",
    _metadata,
    sa.Column("key", sa.Integer, primary_key=True),
    *_columns(sa.Text, "tenant", "folded_name", "name", "entry", "list", "listed_name"),
    *_columns(sa.Text, "decided_by", "asked_by", "reason"),
    *_columns(sa.Text, "undone_by", "undo_asked_by", "undo_reason"),
    *_columns(UtcDateTime, "decided", "undone"),
)


def belongs_to_tenant(table: sa.Table, tenant: str) -> sa.ColumnElement[bool]:
    return table.c.supplier.in_(sa.select(suppliers.c.key).filter_by(tenant=tenant))
