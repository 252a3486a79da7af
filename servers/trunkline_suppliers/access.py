"""What a caller may see and approve. Another tenant's suppliers appear not to exist."""

from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Any, cast

import sqlalchemy as sa

from trunkline_common.errors import Code, Failure
from trunkline_common.server_kit.caller import LOCAL, Caller
from trunkline_suppliers.messages import format_message
from trunkline_suppliers.results import Language, Supplier
from trunkline_suppliers.rows import SupplierRow, fetch_rows
from trunkline_suppliers.tables import fold, invoices, suppliers


def visible_tenants(caller: Caller) -> frozenset[str] | None:
    """None if the caller sees every tenant. An empty `tenant` grants nothing."""
    if "tenant" not in caller.attributes:
        return None
    value = caller.attributes["tenant"]
    names = cast(list[Any], value) if isinstance(value, list) else [value]
    return frozenset(fold(str(name)) for name in names if name not in (None, ""))


def visibility_conditions(caller: Caller) -> list[sa.ColumnElement[bool]]:
    """The conditions for a supplier to be visible to the caller."""
    tenants = visible_tenants(caller)
    return [] if tenants is None else [suppliers.c.tenant.in_(sorted(tenants))]


def read_suppliers(conn: sa.Connection, caller: Caller) -> list[SupplierRow]:
    """Every supplier that the caller may see, by name. Both databases give the same order."""
    rows = fetch_rows(conn, SupplierRow, suppliers.select().where(*visibility_conditions(caller)))
    return sorted(rows, key=lambda row: (row.name.casefold(), row.id))


def read_suppliers_named(
    conn: sa.Connection, caller: Caller, names: Sequence[str]
) -> dict[str, SupplierRow]:
    """The suppliers that have an alias, by each of their two names that is among `names`."""
    is_named = suppliers.c.name.in_(names) | suppliers.c.alias.in_(names)
    query = suppliers.select().where(is_named, *visibility_conditions(caller))
    rows = fetch_rows(conn, SupplierRow, query)
    return {name: row for row in rows if row.alias for name in (row.name, row.alias)}


def get_supplier(
    conn: sa.Connection, caller: Caller, supplier_id: str, language: Language = "en"
) -> SupplierRow:
    query = suppliers.select().where(suppliers.c.folded_id == fold(supplier_id))
    if found := fetch_rows(conn, SupplierRow, query.where(*visibility_conditions(caller))):
        return found[0]
    message = format_message(language, "refused.no_supplier", id=supplier_id)
    raise Failure(Code.NO_DATA, message, fields=["supplier_id"])


def to_result(supplier: SupplierRow) -> Supplier:
    return Supplier.model_validate(supplier._asdict())


def check_approval_limit(
    conn: sa.Connection, caller: Caller, amount: Decimal, currency: str | None
) -> None:
    """Only `local` approves without a limit. There are no exchange rates here."""
    if caller.name == LOCAL.name and "limit" not in caller.attributes:
        return
    try:
        is_within_limit = amount <= Decimal(str(caller.attributes.get("limit")))
    except InvalidOperation:
        raise _denied(f"{caller.name} has no approval limit") from None
    limit_currency = caller.attributes.get("limit_currency")
    if limit_currency is not None and str(limit_currency).upper() != currency:
        raise _denied(f"{caller.name} may approve only payments in {limit_currency}")
    if limit_currency is None and len(used := _visible_currencies(conn, caller)) > 1:
        raise _denied(
            f"{caller.name}'s limit has no currency, and the invoices are in {', '.join(used)}. "
            "An administrator must set the attribute limit_currency"
        )
    if not is_within_limit:
        raise _denied(f"{amount:f} is above {caller.name}'s limit of {caller.attributes['limit']}")


def check_may_clear_matches(caller: Caller) -> None:
    """Those who approve payments should not also lift the warnings on them, unless chosen to."""
    allowed = caller.attributes.get("clear_matches", caller.name == LOCAL.name)
    if allowed is not True or visible_tenants(caller) == frozenset():
        raise Failure(
            Code.PERMISSION_DENIED,
            f"{caller.name} may not clear matches. That needs the attribute clear_matches: true. "
            "Do not retry; tell the user.",
        )


def _visible_currencies(conn: sa.Connection, caller: Caller) -> list[str]:
    is_visible = invoices.c.supplier.in_(
        sa.select(suppliers.c.key).where(*visibility_conditions(caller))
    )
    used = sa.select(invoices.c.currency).where(is_visible, invoices.c.currency.is_not(None))
    return sorted(conn.scalars(used.distinct()))


def _denied(why: str) -> Failure:
    return Failure(Code.PERMISSION_DENIED, f"{why}. Do not retry or split it; tell the user.")
