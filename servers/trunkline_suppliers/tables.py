"""The store's tables, as queries see them. The migrations hold their constraints and indexes."""

import unicodedata
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from trunkline_common.database import UtcDateTime

PLACES = 4
MAX_AMOUNT = 10**13

Record = sa.Row[*tuple[Any, ...]]
DocumentKey = tuple[int, str]
"""A supplier's key and a document's number."""

_NO_NUMBER = ("-", "--", "—", "/", "n/a", "na", "none", "null", "tbd", "无")
_CENT = Decimal("0.01")
_metadata = sa.MetaData()


class Money(sa.TypeDecorator[Decimal]):
    """Whole ten-thousandths, which every database adds exactly. SQLite has no decimal type."""

    impl = sa.BigInteger
    cache_ok = True

    def process_bind_param(self, value: Decimal | None, dialect: sa.Dialect) -> int | None:
        return None if value is None else round(value * 10**PLACES)

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> Decimal | None:
        if value is None:
            return None
        exact = Decimal(value).scaleb(-PLACES)
        return exact.normalize() if value % 100 else exact.quantize(_CENT)


def fold(text: str) -> str:
    """The form in which names and numbers are compared: case, width and spacing do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def document_key(number: str | None) -> str:
    """A document's number as it is compared. A spreadsheet drops the zeros before plain digits."""
    if (folded := fold(number or "")) in _NO_NUMBER:
        return ""
    return folded.lstrip("0") if folded.isdecimal() else folded


def as_dict(record: Record) -> dict[str, Any]:
    return record._asdict()  # pyright: ignore[reportPrivateUsage]  # public, as on a named tuple


def _columns(type_: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, type_) for name in names]


def _records(kind: str, *columns: sa.Column[Any]) -> sa.Table:
    """`day` is the date that places a record in a period. `file` is null if it was made here."""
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


def _money() -> list[sa.Column[Any]]:
    return [sa.Column("amount", Money), sa.Column("currency", sa.Text)]


suppliers = sa.Table(
    "suppliers_suppliers",
    _metadata,
    sa.Column("key", sa.Integer, primary_key=True),
    *_columns(sa.Text, "id", "folded_id", "tenant", "name", "alias", "country", "category"),
    *_columns(sa.Text, "bank_account", "status", "status_reason", "status_by"),
    # False while the id is one that we made up for want of the ERP's.
    sa.Column("coded", sa.Boolean),
)
# `tracked` says that the file had a column for expiry or payment, so an empty cell means something.
qualifications = _records(
    "qualifications",
    *_columns(sa.Text, "name", "number"),
    *_columns(sa.Date, "issued", "expires"),
    *_columns(sa.Boolean, "withdrawn", "tracked"),
)
deliveries = _records(
    "deliveries",
    sa.Column("reference", sa.Text),
    *_columns(sa.Date, "due", "delivered"),
    *_money(),
)
invoices = _records(
    "invoices",
    *_columns(sa.Text, "number", "contract"),
    *_columns(sa.Date, "issued", "due", "paid"),
    sa.Column("tracked", sa.Boolean),
    # Stored before corrections were told from further lines, so it may be either.
    sa.Column("unconfirmed", sa.Boolean),
    # What is left of an invoice that is paid in part. Zero if it is paid, on a day that is unknown.
    sa.Column("outstanding", Money),
    *_money(),
)
contracts = _records(
    "contracts",
    *_columns(sa.Text, "number", "folded_number", "title", "terms"),
    *_columns(sa.Date, "starts", "ends"),
    sa.Column("breach_count", sa.BigInteger),
    *_money(),
)
breaches = _records(
    "breaches", *_columns(sa.Text, "contract", "description"), sa.Column("major", sa.Boolean)
)
approvals = _records(
    "approvals", *_columns(sa.Text, "reference", "decision", "approver", "comment"), *_money()
)
# Deliveries summed by day at import, so that a query costs the same however many there are.
delivery_days = sa.Table(
    "suppliers_delivery_days",
    _metadata,
    *_columns(sa.Integer, "supplier", "lines", "judged", "late", "pending"),
    sa.Column("day", sa.Date),
    *_money(),
)
# The kinds of record that each tenant has imported.
coverage = sa.Table("suppliers_coverage", _metadata, *_columns(sa.Text, "tenant", "kind"))
# The days that have invoices or deliveries.
covered_days = sa.Table(
    "suppliers_covered_days",
    _metadata,
    *_columns(sa.Text, "tenant", "kind"),
    sa.Column("day", sa.Date),
)
# How far the files that named a supplier reach. With no supplier, a file that named several.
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


def of_tenant(table: sa.Table, tenant: str) -> sa.ColumnElement[bool]:
    return table.c.supplier.in_(sa.select(suppliers.c.key).filter_by(tenant=tenant))
