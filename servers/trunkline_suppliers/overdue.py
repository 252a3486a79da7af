"""The invoices that were unpaid and past due on one day."""

from collections.abc import Sequence
from datetime import date, timedelta

import sqlalchemy as sa

from trunkline_suppliers.messages import format_message, format_sums, join_sentences
from trunkline_suppliers.pages import paginate
from trunkline_suppliers.results import Language, Overdue, OverdueInvoice
from trunkline_suppliers.rows import InvoiceRow, fetch_rows, select_with_supplier, sum_by_currency
from trunkline_suppliers.tables import invoices, suppliers

Conditions = Sequence[sa.ColumnElement[bool]]

_row = invoices.c


def is_owed(as_of: date) -> sa.ColumnElement[bool]:
    """An invoice, and not a credit note, that existed on that day."""
    return sa.and_(_row.day <= as_of, _row.amount > 0)


def can_be_judged(as_of: date) -> sa.ColumnElement[bool]:
    return sa.and_(_row.tracked, _row.due.is_not(None) | (_row.paid <= as_of))


def read_overdue(conn: sa.Connection, supplier_filter: Conditions, as_of: date) -> list[InvoiceRow]:
    """The longest overdue first. These are the invoices that `Ledger` flags as overdue."""
    unpaid = (_row.tracked, _row.due < as_of, _row.paid.is_(None) | (_row.paid > as_of))
    query = select_with_supplier(invoices).where(*supplier_filter, is_owed(as_of), *unpaid)
    return fetch_rows(conn, InvoiceRow, query.order_by(_row.due, _row.key))


def list_overdue(
    conn: sa.Connection,
    supplier_filter: Conditions,
    as_of: date,
    min_days: int,
    has_sample: bool,
    language: Language,
    limit: int,
    cursor: str | None,
) -> Overdue:
    last_due = as_of - timedelta(min_days)
    rows = [r for r in read_overdue(conn, supplier_filter, as_of) if r.due and r.due <= last_due]
    owed = is_owed(as_of)
    query = sa.select(
        sa.func.count().filter(owed),
        sa.func.count().filter(owed, can_be_judged(as_of)),
        sa.func.count().filter(owed, _row.due.is_not(None)),
        sa.func.min(_row.day),
        sa.func.max(_row.day),
    )
    query = query.join_from(invoices, suppliers).where(*supplier_filter, _row.amount > 0)
    count, checked, with_due_date, first, last = conn.execute(query).one()
    if not with_due_date:
        checked = 0
    if rows:
        key = "found"
    elif checked:
        key = "clear"
    elif not count:
        key = "too_early" if first else "no_invoices"
    else:
        key = "no_payments" if with_due_date else "no_due_dates"
    total = sum_by_currency(rows, unpaid=True)
    values = {
        "as_of": as_of,
        "count": len(rows),
        "amounts": format_sums(total, language),
        "checked": checked,
        "unchecked": count - checked,
        "first": first,
        "last": last,
        "by": format_message(language, "overdue.by", days=min_days) if min_days > 1 else "",
    }
    sentences = [format_message(language, f"overdue.{key}", **values)]
    if 0 < checked < count:
        sentences.append(format_message(language, "overdue.unchecked", **values))
    if key == "clear" and last < as_of:
        sentences.append(format_message(language, "overdue.newest", **values))
    page, next_cursor = paginate(rows, limit, cursor)
    return Overdue(
        as_of=as_of,
        summary=join_sentences(sentences, language),
        count=len(rows),
        total=total,
        checked=checked,
        unchecked=count - checked,
        sample=has_sample,
        invoices=[_to_result(row, as_of) for row in page],
        next_cursor=next_cursor,
    )


def _to_result(row: InvoiceRow, as_of: date) -> OverdueInvoice:
    return OverdueInvoice.model_validate(
        {
            **row._asdict(),
            "invoice": row.number,
            "supplier": row.supplier_name,
            "amount": row.outstanding or row.amount,
            "days_overdue": (as_of - (row.due or as_of)).days,
        }
    )
