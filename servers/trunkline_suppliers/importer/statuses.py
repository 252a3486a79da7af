"""What a row's status columns say: that it is cancelled, or that its invoice is paid."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal

from trunkline_common.tables import Row, Table
from trunkline_suppliers.cell_words import YES
from trunkline_suppliers.importer.options import ColumnValues

_MAX_CHARS = 60
_MAX_LISTED = 10


def _status_pattern(words: str) -> re.Pattern[str]:
    """The words must start the status, or follow its code, so "Not cancelled" does not match."""
    return re.compile(rf"(\w{{1,2}}\s*[-:.]\s*|\d+\s*|(invoice|order|po) )?({words})\b", re.I)


_CANCELLED = _status_pattern(
    r"void(ed)?|cancell?ed|cancel$|deleted|superseded|replaced|storniert|annulée?"
    r"|(发票|单据|订单)?已?(作[废廢]|取消|删除)(发票|单据|订单)?"
)
_REJECTED = _status_pattern(
    r"rejected|declined|denied|abgelehnt|(已|审[批核])?(驳回|拒绝|[不未]通过)"
)
_REVERSED = _status_pattern(r"reversed|已?冲销")
_PAID = _status_pattern(
    r"(fully )?(paid|settled)( in full)?$|bezahlt|(已|全部)(付[款清]?|支付|结清)"
)
_PARTLY_PAID = _status_pattern(
    r"part(ly|ially)?[ -]paid|partial|teilweise bezahlt|部分已?(付款?|支付)"
)


def is_cancelled(row: Row) -> bool:
    flag = row.get("cancelled")
    return flag.casefold() in YES or bool(_CANCELLED.match(flag)) or _has_status(row, _CANCELLED)


class InvoiceStatuses:
    """Reads the statuses of one file of invoices."""

    def __init__(self, table: Table, amount_of: Callable[[Row], Decimal]) -> None:
        """`amount_of` gives a row's amount, which is below zero for a credit."""
        self._amount_of = amount_of
        rows = table if "status" in table.columns else ()
        amounts = ((row, amount_of(row)) for row in rows if _has_status(row, _REVERSED))
        self._reversed = Counter((*_supplier(row), amount) for row, amount in amounts if amount > 0)
        self._counted: set[str] = set()
        self._paid_with_no_date = 0

    def apply(self, row: Row, values: ColumnValues, balance: Decimal | None) -> None:
        """Sets `cancelled` and what is known of the payment. `balance` is what is still owed."""
        # An invoice that was paid although it was rejected must still be listed.
        is_rejected = _has_status(row, _REJECTED) and not values["paid"]
        if values["cancelled"] or values["cancelled_on"] or is_rejected or self._is_reversed(row):
            values["cancelled"] = True
            return
        if len(self._counted) <= _MAX_LISTED:
            self._counted.update(text.strip()[:_MAX_CHARS] for text in row.all("status"))
        if (amount := values["amount"]) is None or amount <= 0:
            return
        if balance and balance < amount:
            values["outstanding"], values["paid"] = balance, None
        elif _has_status(row, _PARTLY_PAID, "status", "payment_status"):
            values["outstanding"], values["paid"] = amount, None
        elif not values["paid"] and (
            balance == 0 or _has_status(row, _PAID, "status", "payment_status")
        ):
            values["outstanding"], values["tracked"] = Decimal(0), False
            self._paid_with_no_date += 1

    def remarks(self) -> Iterator[str]:
        if self._counted:
            names = ", ".join(map(repr, sorted(self._counted)[:_MAX_LISTED]))
            more = ", and others" if len(self._counted) > _MAX_LISTED else ""
            yield f"Invoices with these statuses were counted: {names}{more}."
        if self._paid_with_no_date:
            yield (
                f"Paid invoices with no date of payment: {self._paid_with_no_date:,}. They "
                "cannot be approved, and are left out of the check for overdue ones."
            )

    def _is_reversed(self, row: Row) -> bool:
        """True for a reversed invoice, and for the credit that reverses it."""
        if not self._reversed:
            return False
        if (amount := self._amount_of(row)) > 0:
            return _has_status(row, _REVERSED)
        if self._reversed[invoice := (*_supplier(row), -amount)]:
            self._reversed[invoice] -= 1
            return True
        return False


def _has_status(row: Row, words: re.Pattern[str], *fields: str) -> bool:
    texts = (text for field in fields or ["status"] for text in row.all(field))
    return any(words.match(text.strip()[:_MAX_CHARS]) for text in texts)


def _supplier(row: Row) -> tuple[str, str]:
    return row.get("supplier"), row.get("supplier_id")
