"""The two writes: approving a payment, and setting a supplier's status. Each runs once."""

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
from trunkline_suppliers import access, approvals, tables
from trunkline_suppliers.ledger import Ledger
from trunkline_suppliers.results import Approval, Status, StatusChange, sums
from trunkline_suppliers.tables import Record, document_key, requests, suppliers
from trunkline_suppliers.thresholds import Thresholds
from trunkline_suppliers.wording import amounts

Receipt = TypeVar("Receipt", bound=BaseModel)


def once(
    conn: sa.Connection,
    caller: Caller,
    supplier: Record,
    request_id: str | None,
    content: list[str | None],
    receipt_type: type[Receipt],
    write: Callable[[], Receipt],
) -> Receipt:
    """Write, or answer as before. Every write is recorded, in its own transaction."""
    asked = json.dumps([caller.name, supplier.key, receipt_type.__name__, *content])
    fingerprint = hashlib.sha256(asked.encode()).hexdigest()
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
    values = {"id": stored_id(caller, request_id), "supplier": supplier.key, "caller": caller.name}
    values |= {"fingerprint": fingerprint, "receipt": receipt.model_dump_json()}
    conn.execute(requests.insert().values(**values, made=datetime.now(UTC)))
    return receipt


def was_applied(conn: sa.Connection, caller: Caller, request_id: str) -> bool:
    query = sa.select(requests.c.id).join_from(requests, suppliers)
    same = has_id(requests, caller, request_id)
    return bool(conn.scalar(query.where(same, *access.limits(caller))))


def approve(
    conn: sa.Connection,
    caller: Caller,
    supplier: Record,
    invoice: str,
    amount: Decimal,
    currency: str | None,
    comment: str | None,
    thresholds: Thresholds,
) -> Approval:
    """The amount must be the invoice's own, or a smaller one could slip past a rule."""
    whose, today = [suppliers.c.key == supplier.key], date.today()
    ledger = Ledger(conn, whose, date.max, thresholds)
    number = document_key(invoice)
    lines = [each for each in ledger.invoices if number and document_key(each.number) == number]
    if not lines:
        message = f"{supplier.name} has no invoice {invoice!r}. Find it with list_payments."
        raise Failure(Code.NO_DATA, message)
    fitting = _parts_for(lines, invoice, amount, currency)
    currency = fitting[0][0].currency
    access.require_limit(conn, caller, amount, currency)
    if supplier.status != "active":
        raise _conflict(f"{supplier.name} is {supplier.status}, so its payments are stopped")
    standing = ledger.approvals.get((supplier.key, number), [])
    covered = approvals.covered_lines(standing, lines)
    unpaid = next((part for part in fitting if part[0].key not in covered), None)
    # An approval of more than a corrected invoice comes to may be followed by the exact one.
    whole = approvals.total(lines)
    if not unpaid and any(row.amount is None or row.amount <= whole for row in standing):
        raise _conflict(f"Invoice {invoice} is already approved")
    unpaid = unpaid or fitting[0]
    for flag in ledger.flags_of(ledger.invoices):
        # Of two copies only the first may be approved, and not if the second was paid instead.
        is_paid = flag.invoice.paid or flag.invoice.outstanding == 0
        paid_instead = is_paid and flag.numbers.get("original") == lines[0].number
        if (flag.type, flag.level) == ("duplicate", "high") and (
            flag.invoice in unpaid or paid_instead
        ):
            raise _conflict(flag.shown("en").summary.removesuffix("."))
    values = {"reference": lines[0].number, "decision": "approved", "approver": caller.name}
    values |= {"amount": approvals.total(unpaid), "currency": currency, "comment": comment}
    conn.execute(tables.approvals.insert().values(**values, supplier=supplier.key, day=today))
    return Approval.model_validate({**values, "supplier_id": supplier.id, "decided": today})


def _parts_for(
    lines: list[Record], invoice: str, amount: Decimal, currency: str | None
) -> list[list[Record]]:
    """The unpaid invoices under one number that come to this amount. Most often there is one."""
    if all(line.paid for line in lines):
        raise _conflict(f"Invoice {invoice} was paid on {lines[-1].paid}")
    unpaid = [line for line in lines if not line.paid and line.outstanding != 0]
    if not unpaid:
        raise _conflict(f"Invoice {invoice} is paid")
    parts = approvals.parts(unpaid)
    stated = currency.upper() if currency else None
    fitting = [p for p in parts if approvals.total(p) == amount and p[0].currency in (stated, None)]
    if not parts:
        raise _conflict(f"Nothing is owed on invoice {invoice}")
    if not fitting:
        owed = " or ".join(amounts(sums(part), "en") for part in parts[:10])
        raise _conflict(f"Invoice {invoice} is for {owed}. Give that amount and currency")
    if not (whole := [part for part in fitting if not any(line.outstanding for line in part)]):
        raise _conflict(f"Invoice {invoice} is paid in part, so its whole amount is not owed")
    return whole


def set_status(
    conn: sa.Connection, caller: Caller, supplier: Record, status: Status, reason: str
) -> StatusChange:
    change = suppliers.update().filter_by(key=supplier.key)
    conn.execute(change.values(status=status, status_reason=reason, status_by=caller.name))
    return StatusChange(
        supplier_id=supplier.id,
        name=supplier.name,
        status=status,
        previous=supplier.status,
        reason=reason,
    )


def _conflict(why: str) -> Failure:
    return Failure(Code.CONFLICT, f"{why}. Nothing was changed.")
