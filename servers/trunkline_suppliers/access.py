"""What one caller may see and approve. To them, another tenant's suppliers do not exist."""

from decimal import Decimal, InvalidOperation
from typing import Any, cast

import sqlalchemy as sa

from trunkline_common.errors import Code, Failure
from trunkline_common.server_kit.caller import LOCAL, Caller
from trunkline_suppliers.results import Supplier
from trunkline_suppliers.tables import Record, fold, invoices, suppliers


def limits(caller: Caller) -> list[sa.ColumnElement[bool]]:
    """What a supplier must meet for this caller to see it. An empty `tenant` grants nothing."""
    if "tenant" not in caller.attributes:
        return []
    value = caller.attributes["tenant"]
    names = cast(list[Any], value) if isinstance(value, list) else [value]
    return [suppliers.c.tenant.in_([fold(str(name)) for name in names if name not in (None, "")])]


def supplier(conn: sa.Connection, caller: Caller, supplier_id: str) -> Record:
    query = suppliers.select().where(suppliers.c.folded_id == fold(supplier_id), *limits(caller))
    if record := conn.execute(query).first():
        return record
    message = f"No supplier has the id {supplier_id!r}. Find its id with find_supplier."
    raise Failure(Code.NO_DATA, message)


def shown(record: Record) -> Supplier:
    return Supplier.model_validate(record, from_attributes=True)


def require_limit(
    conn: sa.Connection, caller: Caller, amount: Decimal, currency: str | None
) -> None:
    """Only `local` approves without a limit. There are no exchange rates here."""
    if caller.name == LOCAL.name and "limit" not in caller.attributes:
        return
    try:
        within = amount <= Decimal(str(caller.attributes.get("limit")))
    except InvalidOperation:
        raise _denied(f"{caller.name} has no approval limit") from None
    stated = caller.attributes.get("limit_currency")
    if stated is not None and str(stated).upper() != currency:
        raise _denied(f"{caller.name} may approve only payments in {stated}")
    if stated is None and len(used := _currencies(conn, caller)) > 1:
        raise _denied(
            f"{caller.name}'s limit has no currency, and the invoices are in {', '.join(used)}. "
            "An administrator must set the attribute limit_currency"
        )
    if not within:
        raise _denied(f"{amount:f} is above {caller.name}'s limit of {caller.attributes['limit']}")


def _currencies(conn: sa.Connection, caller: Caller) -> list[str]:
    theirs = invoices.c.supplier.in_(sa.select(suppliers.c.key).where(*limits(caller)))
    used = sa.select(invoices.c.currency).where(theirs, invoices.c.currency.is_not(None))
    return sorted(conn.scalars(used.distinct()))


def _denied(why: str) -> Failure:
    return Failure(Code.PERMISSION_DENIED, f"{why}. Do not retry or split it; tell the user.")
