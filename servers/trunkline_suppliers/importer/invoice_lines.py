"""Files with a row for each line or payment of an invoice, and the invoice's total on every row."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from trunkline_common.tables import Row, Table
from trunkline_common.tables.columns import places_in

# Net lines come to less than their invoice, by at most this factor for tax.
_MAX_GROSS_TO_NET = Decimal("1.3")
_MONEY = re.compile(r"amount|amt|total|value|\bnet\b|betrag|金额|合计", re.IGNORECASE)
_TAX = re.compile(r"^(line |total )?(tax|vat|gst|mwst|steuer)|税额", re.IGNORECASE)
_INVOICE_FIELDS = ("supplier", "supplier_id", "number", "issued", "amount")


class _InvoiceLine(NamedTuple):
    number: int
    paid: date
    is_part: bool
    """Its `line_amount` is not the invoice's amount."""
    amounts: tuple[Decimal, ...]
    """Those in the money columns that no field has."""


def find_repeated_totals(
    table: Table,
    value_at: Callable[[Row, int], Decimal],
    paid_on: Callable[[Row], date | None],
) -> set[int]:
    """Return the lines to skip. Of each invoice's rows, the one that was paid last is kept."""
    used = places_in(table.columns)
    positions = [
        position
        for position, header in enumerate(table.header)
        if position not in used and _MONEY.search(header) and not _TAX.search(header)
    ]
    if not positions and "line_amount" not in table.columns:
        return set()
    counts = Counter(_invoice_hash(row) for row in table if row.get("number"))
    if counts.total() == len(counts):
        return set()
    invoices: defaultdict[int, list[_InvoiceLine]] = defaultdict(list)
    totals: dict[int, Decimal] = {}
    for row in table:
        if counts[invoice := _invoice_hash(row)] > 1:
            totals[invoice] = abs(value_at(row, table.columns["amount"][0]))
            is_part = "line_amount" in row.columns and row.get("line_amount") != row.get("amount")
            amounts = tuple(value_at(row, position) for position in positions)
            invoices[invoice].append(
                _InvoiceLine(row.line, paid_on(row) or date.min, is_part, amounts)
            )
    repeats: set[int] = set()
    for invoice, lines in invoices.items():
        columns = zip(*(line.amounts for line in lines), strict=True)
        is_stated = any(line.is_part for line in lines)
        if is_stated or any(_are_parts_of(totals[invoice], column) for column in columns):
            kept = max(lines, key=lambda line: line.paid)
            repeats.update(line.number for line in lines if line is not kept)
    return repeats


def _invoice_hash(row: Row) -> int:
    return hash(tuple(map(row.get, _INVOICE_FIELDS)))


def _are_parts_of(total: Decimal, values: Sequence[Decimal]) -> bool:
    """Equal rows of an invoice may come near its amount by chance, so they must add up exactly."""
    added = abs(sum(values, Decimal(0)))
    if len(set(values)) == 1:
        return added == total > 0
    return added <= total <= added * _MAX_GROSS_TO_NET
