"""Suppliers, their records, and what was decided about them."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "suppliers_suppliers",
        sa.Column("key", sa.Integer, primary_key=True),
        sa.Column("folded_id", sa.Text, nullable=False, unique=True),
        *_required(sa.Text, "id", "tenant", "name", "status"),
        *_required(sa.Boolean, "coded"),
        *_optional(sa.Text, "alias", "country", "category", "bank_account"),
        *_optional(sa.Text, "status_reason", "status_by"),
    )
    _records(
        "qualifications",
        *_required(sa.Text, "name"),
        *_optional(sa.Text, "number"),
        *_optional(sa.Date, "issued", "expires"),
        *_optional(sa.Boolean, "withdrawn"),
        *_required(sa.Boolean, "tracked"),
    )
    _records(
        "deliveries",
        *_optional(sa.Text, "reference", "currency"),
        *_optional(sa.Date, "due", "delivered"),
        *_optional(sa.BigInteger, "amount"),
    )
    _records(
        "invoices",
        *_optional(sa.Text, "number", "contract", "currency"),
        *_optional(sa.Date, "issued", "due", "paid"),
        *_required(sa.BigInteger, "amount"),
        *_required(sa.Boolean, "tracked"),
    )
    _records(
        "contracts",
        *_required(sa.Text, "number", "folded_number"),
        *_optional(sa.Text, "title", "terms", "currency"),
        *_optional(sa.Date, "starts", "ends"),
        *_optional(sa.BigInteger, "amount", "breach_count"),
    )
    op.create_index("suppliers_contracts_by_number", "suppliers_contracts", ["folded_number"])
    _records(
        "breaches",
        *_optional(sa.Text, "contract", "description"),
        *_optional(sa.Boolean, "major"),
    )
    _records(
        "approvals",
        *_required(sa.Text, "reference", "decision"),
        *_optional(sa.Text, "approver", "comment", "currency"),
        *_optional(sa.BigInteger, "amount"),
    )
    op.create_table(
        "suppliers_delivery_days",
        *_required(sa.Integer, "supplier", "lines", "judged", "late", "pending"),
        *_required(sa.Date, "day"),
        *_optional(sa.Text, "currency"),
        *_optional(sa.BigInteger, "amount"),
    )
    op.create_index("suppliers_days_by_supplier", "suppliers_delivery_days", ["supplier", "day"])
    op.create_table(
        "suppliers_coverage",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, primary_key=True),
        *_optional(sa.Date, "last_day"),
    )
    op.create_table(
        "suppliers_requests",
        sa.Column("id", sa.Text, primary_key=True),
        _supplier(),
        *_required(sa.Text, "caller", "fingerprint", "receipt"),
        *_required(sa.DateTime, "made"),
    )


def _records(kind: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        f"suppliers_{kind}",
        sa.Column("key", sa.Integer, primary_key=True),
        _supplier(),
        sa.Column("fingerprint", sa.BigInteger, unique=True),
        sa.Column("file", sa.Text),
        sa.Column("line", sa.Integer),
        sa.Column("day", sa.Date),
        *columns,
    )
    op.create_index(f"suppliers_{kind}_by_supplier", f"suppliers_{kind}", ["supplier", "day"])


def _supplier() -> sa.Column[int]:
    return sa.Column(
        "supplier", sa.Integer, sa.ForeignKey("suppliers_suppliers.key"), nullable=False
    )


def _required(type_: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, type_, nullable=False) for name in names]


def _optional(type_: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, type_) for name in names]
