"""An approval that names no amount covers what its document came to, not what it is changed to."""

from collections import defaultdict
from collections.abc import Container, Generator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import sqlalchemy as sa

from trunkline_suppliers.importing.kinds import Kind
from trunkline_suppliers.results import Sum, sums
from trunkline_suppliers.tables import DocumentKey, Record, approvals, document_key, of_tenant


def keeping_approved_amounts(
    conn: sa.Connection, kind: Kind, tenant: str
) -> AbstractContextManager[None]:
    """Put around an import."""
    if kind.name == "approvals":
        return _through_new_approvals(conn, tenant)
    if kind.name in ("invoices", "contracts"):
        return _through_new_documents(conn, kind, tenant)
    return nullcontext()


@contextmanager
def _through_new_documents(conn: sa.Connection, kind: Kind, tenant: str) -> Generator[None]:
    """Where a document grows, changes its currency or goes, such approvals get its old total."""
    unpriced: defaultdict[DocumentKey, list[int]] = defaultdict(list)
    query = approvals.select().filter_by(decision="approved", amount=None)
    for row in conn.execute(query.where(of_tenant(approvals, tenant))):
        unpriced[row.supplier, document_key(row.reference)].append(row.key)
    before = _totals(conn, kind, tenant, unpriced) if unpriced else {}
    yield
    after = _totals(conn, kind, tenant, before) if before else {}
    for document, old in before.items():
        new = after.get(document)
        if not new or new.amount > old.amount or old.currency not in (None, new.currency):
            change = approvals.update().where(approvals.c.key.in_(unpriced[document]))
            conn.execute(change.values(amount=old.amount, currency=old.currency))


@contextmanager
def _through_new_approvals(conn: sa.Connection, tenant: str) -> Generator[None]:
    """An approval that --replace removes and brings again keeps the amount that it was given."""
    row, theirs = approvals.c, of_tenant(approvals, tenant)
    query = sa.select(row.fingerprint, row.amount, row.currency).where(row.amount.is_not(None))
    before = {each.fingerprint: each for each in conn.execute(query.where(theirs))}
    yield
    unpriced = sa.select(row.fingerprint).where(row.amount.is_(None), row.file.is_not(None), theirs)
    for fingerprint in before.keys() & set(conn.scalars(unpriced)):
        old, change = before[fingerprint], approvals.update().filter_by(fingerprint=fingerprint)
        conn.execute(change.values(amount=old.amount, currency=old.currency))


def _totals(
    conn: sa.Connection, kind: Kind, tenant: str, wanted: Container[DocumentKey]
) -> dict[DocumentKey, Sum]:
    row, lines = kind.table.c, defaultdict[DocumentKey, list[Record]](list)
    query = sa.select(row.supplier, row.number, row.amount, row.currency)
    for each in conn.execute(query.where(row.amount.is_not(None), of_tenant(kind.table, tenant))):
        if (document := (each.supplier, document_key(each.number))) in wanted:
            lines[document].append(each)
    return {document: sums(rows)[0] for document, rows in lines.items()}
