"""Add superseded rows, unpaid balances and covered days, and clear ERPs' placeholder dates."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_DATES = {
    "invoices": ("paid", "due", "issued"),
    "deliveries": ("delivered", "due"),
    "contracts": ("starts", "ends"),
    "qualifications": ("issued", "expires"),
}
_PLACED_BY = {"invoices": "COALESCE(issued, due, paid)", "deliveries": "COALESCE(due, delivered)"}


def upgrade() -> None:
    op.create_table(
        "suppliers_superseded",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("fingerprint", sa.BigInteger, primary_key=True),
        sa.Column("supplier", sa.Integer, sa.ForeignKey("suppliers_suppliers.key"), nullable=False),
    )
    op.add_column("suppliers_invoices", sa.Column("outstanding", sa.BigInteger))
    _mark_unconfirmed_invoices()
    _clear_empty_dates()
    _sum_deliveries()
    _list_covered_days()
    op.drop_column("suppliers_coverage", "last_day")


def _mark_unconfirmed_invoices() -> None:
    """Rows of one number and day from different imports may be an invoice and its correction.

    The rows of one import have one file, and their keys are no further apart than their lines.
    """
    flag = sa.Column("unconfirmed", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("suppliers_invoices", flag)
    op.execute(
        """UPDATE suppliers_invoices SET unconfirmed = TRUE
        WHERE amount > 0 AND (supplier, number, day) IN (
            SELECT supplier, number, day FROM suppliers_invoices WHERE amount > 0
            GROUP BY supplier, number, day
            HAVING COUNT(DISTINCT file) > 1 OR COUNT(DISTINCT line) < COUNT(*)
                OR MAX(key) - MIN(key) > MAX(line) - MIN(line))"""
    )


def _clear_empty_dates() -> None:
    for kind, names in _DATES.items():
        for name in names:
            empty = f"{name} < '1902-01-01' OR {name} IN ('1904-01-01', '1969-12-31', '1970-01-01')"
            if name in ("paid", "delivered"):
                empty += f" OR {name} >= '2100-01-01'"
            op.execute(f"UPDATE suppliers_{kind} SET {name} = NULL WHERE {empty}")
    for kind, day in _PLACED_BY.items():
        op.execute(f"UPDATE suppliers_{kind} SET day = {day} WHERE day <> {day}")


def _sum_deliveries() -> None:
    op.execute("DELETE FROM suppliers_delivery_days")
    op.execute(
        """INSERT INTO suppliers_delivery_days
            (supplier, day, currency, lines, judged, late, pending, amount)
        SELECT supplier, day, currency, COUNT(*),
            COUNT(*) FILTER (WHERE due IS NOT NULL AND delivered IS NOT NULL),
            COUNT(*) FILTER (WHERE delivered > due),
            COUNT(*) FILTER (WHERE delivered IS NULL AND due IS NOT NULL), SUM(amount)
        FROM suppliers_deliveries GROUP BY supplier, day, currency"""
    )


def _list_covered_days() -> None:
    _create("covered_days", sa.Column("day", sa.Date, nullable=False))
    span = (sa.Column(name, sa.Date) for name in ("first_day", "last_day"))
    _create("exports", sa.Column("supplier", sa.Integer), *span)
    for kind, happened in (("invoices", "day"), ("deliveries", "delivered")):
        rows = f"""(SELECT tenant, file, supplier, day, {happened} AS happened
            FROM suppliers_{kind} r JOIN suppliers_suppliers s ON s.key = r.supplier
            WHERE {happened} IS NOT NULL) r"""
        files = f"""(SELECT tenant, file, COUNT(DISTINCT supplier) AS named, MIN(day) AS first_day,
            CASE WHEN MAX(day) < MAX(happened) THEN MAX(day) ELSE MAX(happened) END AS last_day
            FROM {rows} GROUP BY tenant, file) f"""
        op.execute(
            f"""INSERT INTO suppliers_covered_days (tenant, kind, day)
            SELECT DISTINCT tenant, '{kind}', day FROM {rows}"""
        )
        op.execute(
            f"""INSERT INTO suppliers_exports (tenant, kind, first_day, last_day)
            SELECT DISTINCT tenant, '{kind}', first_day, last_day FROM {files} WHERE named > 1"""
        )
        op.execute(
            f"""INSERT INTO suppliers_exports (tenant, kind, supplier, last_day)
            SELECT r.tenant, '{kind}', supplier, MAX(last_day)
            FROM {rows} JOIN {files} ON f.tenant = r.tenant AND f.file = r.file
            GROUP BY r.tenant, supplier"""
        )


def _create(name: str, *columns: sa.Column[Any]) -> None:
    owner = [sa.Column(each, sa.Text, nullable=False) for each in ("tenant", "kind")]
    op.create_table(f"suppliers_{name}", *owner, *columns)
    indexed = ["tenant", "kind", columns[0].name]
    op.create_index(f"suppliers_{name}_in_order", f"suppliers_{name}", indexed)
