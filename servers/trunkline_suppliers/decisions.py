"""Approving a payment, setting a supplier's status, and making any write run only once."""

import hashlib
import json
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import TypeVar
from uuid import uuid4

import sqlalchemy as sa
from pydantic import BaseModel

from trunkline_common.errors import Code, Failure
from trunkline_common.server_kit.caller import Caller
from trunkline_common.server_kit.request_ids import has_id, stored_id
from trunkline_suppliers import access, approvals, state, tables
from trunkline_suppliers.ledger import Ledger
from trunkline_suppliers.messages import format_sums
from trunkline_suppliers.results import Approval, Status, StatusChange
from trunkline_suppliers.rows import InvoiceRow, SupplierRow, sum_by_currency
from trunkline_suppliers.tables import document_key, requests, suppliers
from trunkline_suppliers.thresholds import Thresholds

Receipt = TypeVar("Receipt", bound=BaseModel)

_NOTHING_CHANGED = "Nothing was changed."


def write_once(
    conn: sa.Connection,
    caller: Caller,
    supplier: SupplierRow | None,
    request_id: str | None,
    content: list[str | None],
    receipt_type: type[Receipt],
    write: Callable[[], Receipt],
) -> Receipt:
    """Write, or return the earlier receipt if this request_id was used before.

    Every request is recorded, in the write's own transaction. The name of `receipt_type` is part of
    the stored fingerprint, so those classes must keep their names. Who approved the call is no part
    of it, because a host may send the same request again with another approver, or with none.
    """
    supplier_key = supplier.key if supplier else None
    request = json.dumps([caller.person, supplier_key, receipt_type.__name__, *content])
    fingerprint = hashlib.sha256(request.encode()).hexdigest()
    request_id = request_id or uuid4().hex
    same = has_id(requests, caller, request_id)
    if earlier := conn.execute(requests.select().where(same)).first():
        if earlier.fingerprint != fingerprint:
            raise _conflict(
                f"request_id {request_id!r} was already used for another write. "
                "If this one is meant as well, give it a new request_id"
            )
        return receipt_type.model_validate_json(earlier.receipt)
    receipt = write()
    values = {"id": stored_id(caller, request_id), "supplier": supplier_key}
    values |= {"fingerprint": fingerprint, "receipt": receipt.model_dump_json()}
    conn.execute(requests.insert().values(**values, caller=caller.person, made=datetime.now(UTC)))
    return receipt


def was_applied(conn: sa.Connection, caller: Caller, request_id: str) -> bool:
    query = sa.select(requests.c.id).outerjoin_from(requests, suppliers)
    is_visible = requests.c.supplier.is_(None) | sa.and_(
        True, *access.visibility_conditions(caller)
    )
    return bool(conn.scalar(query.where(has_id(requests, caller, request_id), is_visible)))


def approve(
    conn: sa.Connection,
    caller: Caller,
    supplier: SupplierRow,
    invoice: str,
    amount: Decimal,
    currency: str | None,
    comment: str | None,
    thresholds: Thresholds,
) -> Approval:
    """The amount must be the invoice's own.

    Otherwise a smaller one could bypass an approval limit.
    """
    supplier_filter, today = [suppliers.c.key == supplier.key], date.today()
    ledger = Ledger(conn, supplier_filter, date.max, thresholds)
    number = document_key(invoice)
    lines = [each for each in ledger.invoices if number and document_key(each.number) == number]
    if not lines:
        message = f"{supplier.name} has no invoice {invoice!r}. Find it with list_payments."
        raise Failure(Code.NO_DATA, message)
    matching = _find_payable_parts(lines, invoice, amount, currency)
    currency = matching[0][0].currency
    access.check_approval_limit(conn, caller, amount, currency)
    if supplier.status != "active":
        raise _conflict(f"{supplier.name} is {supplier.status}, so its payments are stopped")
    in_force = ledger.approvals.get((supplier.key, number), [])
    covered = approvals.find_covered_lines(in_force, lines)
    unpaid = next((part for part in matching if part[0].key not in covered), None)
    # If an invoice was corrected downwards after its approval, the new amount may be approved.
    whole = approvals.total_amount(lines)
    if not unpaid and any(row.amount is None or row.amount <= whole for row in in_force):
        raise _conflict(f"Invoice {invoice} is already approved")
    unpaid = unpaid or matching[0]
    for flag in ledger.flags_for(ledger.invoices):
        # Of two copies only the first may be approved, and not if the second was paid instead.
        if (flag.type, flag.level) != ("duplicate", "high") or not flag.original:
            continue
        is_paid = flag.invoice.paid is not None or flag.invoice.outstanding == 0
        paid_instead = is_paid and flag.original.number == lines[0].number
        if flag.invoice in unpaid or paid_instead:
            raise Failure(Code.CONFLICT, f"{flag.to_result('en').summary} {_NOTHING_CHANGED}")
    values = {"reference": lines[0].number, "decision": "approved"}
    values |= {"approver": caller.decided_by, "asked_by": caller.person}
    values |= {"amount": approvals.total_amount(unpaid), "currency": currency, "comment": comment}
    conn.execute(tables.approvals.insert().values(**values, supplier=supplier.key, day=today))
    return Approval.model_validate({**values, "supplier_id": supplier.id, "decided": today})


def _find_payable_parts(
    lines: list[InvoiceRow], invoice: str, amount: Decimal, currency: str | None
) -> list[list[InvoiceRow]]:
    """Return the unpaid parts of an invoice that total this amount. Usually there is one."""
    if all(line.paid for line in lines):
        raise _conflict(f"Invoice {invoice} was paid on {lines[-1].paid}")
    unpaid = [line for line in lines if not line.paid and line.outstanding != 0]
    if not unpaid:
        raise _conflict(f"Invoice {invoice} is paid")
    parts = approvals.split_into_parts(unpaid)
    stated = currency.upper() if currency else None
    matching = [
        p for p in parts if approvals.total_amount(p) == amount and p[0].currency in (stated, None)
    ]
    if not parts:
        raise _conflict(f"Nothing is owed on invoice {invoice}")
    if not matching:
        owed = " or ".join(format_sums(sum_by_currency(part), "en") for part in parts[:10])
        raise _conflict(f"Invoice {invoice} is for {owed}. Give that amount and currency")
    if not (whole := [part for part in matching if not any(line.outstanding for line in part)]):
        raise _conflict(f"Invoice {invoice} is paid in part, so its whole amount is not owed")
    return whole


def set_status(
    conn: sa.Connection, caller: Caller, supplier: SupplierRow, status: Status, reason: str
) -> StatusChange:
    change = suppliers.update().filter_by(key=supplier.key)
    people = {"status_by": caller.decided_by, "status_asked_by": caller.person}
    conn.execute(change.values(status=status, status_reason=reason, **people))
    state.mark_changed(conn, "decisions")
    return StatusChange(
        supplier_id=supplier.id,
        name=supplier.name,
        status=status,
        previous=supplier.status,
        reason=reason,
        by=caller.decided_by,
        asked_by=caller.person,
    )


def _conflict(why: str) -> Failure:
    return Failure(Code.CONFLICT, f"{why}. {_NOTHING_CHANGED}")
