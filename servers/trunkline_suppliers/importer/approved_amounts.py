"""Keeping the amount of approvals that name none.

Such an approval covers its document's total at the time, and not a later, higher one.
"""

from collections import defaultdict
from collections.abc import Container, Generator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import sqlalchemy as sa

from trunkline_suppliers.importer.kinds import RecordKind
from trunkline_suppliers.results import Sum
from trunkline_suppliers.rows import sum_by_currency
from trunkline_suppliers.tables import (
    DocumentKey,
    StoredRow,
    approvals,
    belongs_to_tenant,
    document_key,
)


def preserve_approved_amounts(
    conn: sa.Connection, kind: RecordKind, tenant: str
) -> AbstractContextManager[None]:
    """Return a context manager to put around an import."""
    if kind.name == "approvals":
        return _while_importing_approvals(conn, tenant)
    if kind.name in ("invoices", "contracts"):
        return _while_importing_documents(conn, kind, tenant)
    return nullcontext()


@contextmanager
def _while_importing_documents(
    conn: sa.Connection, kind: RecordKind, tenant: str
) -> Generator[None]:
    """If a document grows, changes currency or is removed, its approvals get its old total."""
    without_amount: defaultdict[DocumentKey, list[int]] = defaultdict(list)
    query = approvals.select().filter_by(decision="approved", amount=None)
    for row in conn.execute(query.where(belongs_to_tenant(approvals, tenant))):
        without_amount[row.supplier, document_key(row.reference)].append(row.key)
    before = _read_totals(conn, kind, tenant, without_amount) if without_amount else {}
    yield
    after = _read_totals(conn, kind, tenant, before) if before else {}
    for document, old in before.items():
        new = after.get(document)
        if not new or new.amount > old.amount or old.currency not in (None, new.currency):
            change = approvals.update().where(approvals.c.key.in_(without_amount[document]))
            conn.execute(change.values(amount=old.amount, currency=old.currency))


@contextmanager
def _while_importing_approvals(conn: sa.Connection, tenant: str) -> Generator[None]:
    """An approval that --replace removes and imports again keeps the amount that it was given."""
    row, of_tenant = approvals.c, belongs_to_tenant(approvals, tenant)
    query = sa.select(row.fingerprint, row.amount, row.currency).where(row.amount.is_not(None))
    before = {each.fingerprint: each for each in conn.execute(query.where(of_tenant))}
    yield
    without_amount = sa.select(row.fingerprint).where(
        row.amount.is_(None), row.file.is_not(None), of_tenant
    )
    for fingerprint in before.keys() & set(conn.scalars(without_amount)):
        old, change = before[fingerprint], approvals.update().filter_by(fingerprint=fingerprint)
        conn.execute(change.values(amount=old.amount, currency=old.currency))


def _read_totals(
    conn: sa.Connection, kind: RecordKind, tenant: str, wanted: Container[DocumentKey]
) -> dict[DocumentKey, Sum]:
    row, lines = kind.table.c, defaultdict[DocumentKey, list[StoredRow]](list)
    query = sa.select(row.supplier, row.number, row.amount, row.currency)
    for each in conn.execute(
        query.where(row.amount.is_not(None), belongs_to_tenant(kind.table, tenant))
    ):
        if (document := (each.supplier, document_key(each.number))) in wanted:
            lines[document].append(each)
    return {document: sum_by_currency(rows)[0] for document, rows in lines.items()}
