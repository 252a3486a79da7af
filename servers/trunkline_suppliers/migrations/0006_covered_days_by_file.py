"""List the covered days for each file, and note the days that only one supplier covers."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.execute("DELETE FROM suppliers_covered_days")
    op.add_column("suppliers_covered_days", sa.Column("file", sa.Text))
    op.add_column("suppliers_covered_days", sa.Column("only_supplier", sa.Integer))
    for kind, happened in (("invoices", "day"), ("deliveries", "delivered")):
        op.execute(
            f"""INSERT INTO suppliers_covered_days (tenant, kind, day, file, only_supplier)
            SELECT tenant, '{kind}', day, file,
                CASE WHEN MIN(supplier) = MAX(supplier) THEN MIN(supplier) END
            FROM suppliers_{kind} r JOIN suppliers_suppliers s ON s.key = r.supplier
            WHERE {happened} IS NOT NULL GROUP BY tenant, day, file"""
        )
