"""Who approved which invoice or contract."""

from collections.abc import Iterable
from datetime import date

import sqlalchemy as sa

from trunkline_suppliers.results import Approval
from trunkline_suppliers.tables import Record, approvals, as_dict, fold, suppliers


def of(
    conn: sa.Connection,
    whose: Iterable[sa.ColumnElement[bool]],
    reference: str | None = None,
    as_of: date = date.max,
) -> list[Record]:
    """Newest first. Those with no date count as the oldest."""
    query = sa.select(approvals, suppliers.c.id).join_from(approvals, suppliers).where(*whose)
    query = query.where(approvals.c.day.is_(None) | (approvals.c.day <= as_of))
    rows = conn.execute(query.order_by(approvals.c.day.desc().nulls_last(), approvals.c.key.desc()))
    return [row for row in rows if reference is None or fold(row.reference) == fold(reference)]


def approved(newest_first: list[Record]) -> set[tuple[int, str]]:
    """The supplier and number of each document whose last decision is yes."""
    last = {(row.supplier, fold(row.reference)): row.decision for row in reversed(newest_first)}
    return {document for document, decision in last.items() if decision == "approved"}


def shown(row: Record) -> Approval:
    return Approval.model_validate({**as_dict(row), "supplier_id": row.id, "decided": row.day})
