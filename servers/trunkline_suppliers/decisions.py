"""Approving a payment, setting a supplier's status, and making any write run only once."""

import hashlib
import json
from collections.abc import Callable
from datetime import UTC, date, datetime
from typing import TypeVar
from uuid import uuid4

import sqlalchemy as sa
from pydantic import BaseModel

from trunkline_common.errors import Code, Failure
from trunkline_common.server_kit.caller import Caller
from trunkline_common.server_kit.request_ids import has_id, stored_id
from trunkline_suppliers import access, approvals, state, tables
from trunkline_suppliers.payable import PaymentRequest, find_payable_lines
from trunkline_suppliers.results import Approval, Status, StatusChange
from trunkline_suppliers.rows import SupplierRow
from trunkline_suppliers.tables import requests, suppliers
from trunkline_suppliers.thresholds import Thresholds

Receipt = TypeVar("Receipt", bound=BaseModel)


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
            raise Failure(
                Code.CONFLICT,
                f"request_id {request_id!r} was already used for another write. "
                "If this one is meant as well, give it a new request_id. Nothing was changed.",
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
    payment: PaymentRequest,
    comment: str | None,
    thresholds: Thresholds,
) -> Approval:
    lines, today = find_payable_lines(conn, caller, payment, thresholds), date.today()
    values = {"reference": lines[0].number, "decision": "approved", "comment": comment}
    values |= {"approver": caller.decided_by, "asked_by": caller.person}
    values |= {"amount": approvals.total_amount(lines), "currency": lines[0].currency}
    supplier = payment.supplier
    conn.execute(tables.approvals.insert().values(**values, supplier=supplier.key, day=today))
    return Approval.model_validate({**values, "supplier_id": supplier.id, "decided": today})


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
